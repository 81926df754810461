"""Turns source, however it was saved, into clean text with Unix line ends."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

MAX_SOURCE_BYTES = 32 << 20
"""For a program and all of the user's files that it includes."""

# What messages call the parts of a program that come from no file.
TEXT_NAME = "<source>"
DEFINES_NAME = "<defines>"
REDUCTIONS_NAME = "<reductions>"

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_IMAGE_MAGICS = (b"\x7fELF", b"\x89UNIGPU", b"\x50\xed\x55\xba", b"__CLANG_OFFLOAD_BUNDLE__")
_FILE_NAME = r"(?i)[^\n;{}#]*\.(cu|cuh|hip|c|cc|cpp|cxx|h|hpp|inc|inl|ptx|cubin|fatbin)"


def require_within_limit(nbytes: int, name: str) -> None:
    if nbytes > MAX_SOURCE_BYTES:
        raise ValueError(
            f"{name} takes the source past the limit of {MAX_SOURCE_BYTES >> 20} MiB. "
            "Pass large tables to the kernel as arrays."
        )


def read_file(path: Path) -> str:
    """Raises `OSError` if the file cannot be read, and `ValueError` if it is not source."""
    with path.open("rb") as file:
        # A pipe's size is zero, and asking for the whole limit at once would allocate it.
        data = file.read(min(os.fstat(file.fileno()).st_size, MAX_SOURCE_BYTES) + 1)
        while len(data) <= MAX_SOURCE_BYTES and (more := file.read(max(len(data), 4096))):
            data += more
    require_within_limit(len(data), str(path))
    if data.startswith(_IMAGE_MAGICS):
        raise ValueError(f"{path} is compiled code, not source. Give it to Device.load().")
    return clean(_decode(data, path), str(path))


def clean(text: str, name: str) -> str:
    """Raises `ValueError` for a NUL, at which NVRTC would stop reading and report success."""
    require_within_limit(len(text), name)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        # Joined files have a mark in the middle, and pasted code has no-break spaces.
        text = text.replace("\ufeff", "").replace("\xa0", " ").encode(errors="replace").decode()
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"{name} has a NUL character in line {line}. In a Python string, write C++'s \\0 "
            "as \\\\0 or use a raw string."
        )
    return text.rstrip("\x1a")  # The end-of-file mark of DOS.


def refuse_file_name(source: str) -> None:
    """A `str` is always source text, so one that looks like a file's name is a mistake."""
    name = source.strip()
    if len(name) > 4096 or name.startswith(("//", "/*")) or re.search(r"[\n;{}#]", name):
        return
    if re.fullmatch(_FILE_NAME, name) or os.path.isfile(name):  # noqa: PTH113  It never raises.
        raise ValueError(
            f"{name!r} looks like a file name, but a str is compiled as source text. "
            f"Pass pathlib.Path({name!r})."
        )


def line_directive(name: str) -> str:
    """A line after which the compiler's messages speak of the file `name`."""
    # NVRTC copies the name into its PTX without escapes.
    plain = "".join(c if c.isprintable() and c not in '"\\' else "?" for c in name)
    return f'#line 1 "{plain}"\n'


def _decode(data: bytes, path: Path) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    start = data[:1024]
    if encoding is None and start.count(0) * 4 > len(start):  # UTF-16 without its mark.
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is not None:
            raise ValueError(
                f"{path} is not valid {encoding} ({error}). Save it as UTF-8."
            ) from None
        return data.removeprefix(codecs.BOM_UTF8).decode("latin-1")
