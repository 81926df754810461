"""Turns source, however it was saved, into clean text with Unix line ends."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

MAX_SOURCE_BYTES = 32 << 20
"""For a program and all of the user's files that it includes."""

# What messages call the parts of a program that come from no file.
TEXT_NAME = "<source>"
DEFINES_NAME = "<defines>"
REDUCTIONS_NAME = "<reductions>"

# A byte that is not UTF-8 stands for its Latin-1 character. Pasted code has no-break spaces.
_PLAIN = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_PLAIN |= {0xA0: 0x20, 0xDCA0: 0x20}
_IMAGE_MAGICS = (b"\x7fELF", b"\x89UNIGPU", b"\x50\xed\x55\xba", b"__CLANG_OFFLOAD_BUNDLE__")
_FILE_NAME = r"(?i)[^\n;{}#]*\.(cu|cuh|hip|c|cc|cpp|cxx|h|hpp|inc|inl|ptx|cubin|fatbin)"


def require_within_limit(nbytes: int, name: str) -> None:
    if nbytes > MAX_SOURCE_BYTES:
        raise ValueError(
            f"{name} takes the source past the limit of {MAX_SOURCE_BYTES >> 20} MiB. "
            "Pass large tables to the kernel as arrays."
        )


def read_bytes(path: str | Path) -> bytes:
    """Raises `OSError` if the file cannot be read, and `ValueError` if it is too large."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123  A warm start reads many.
        # A pipe's size is zero, and asking for the whole limit at once would allocate it.
        data = file.read(min(os.fstat(file.fileno()).st_size, MAX_SOURCE_BYTES) + 1)
        while len(data) <= MAX_SOURCE_BYTES and (more := file.read(max(len(data), 4096))):
            data += more
    require_within_limit(len(data), str(path))
    return data


def decode(data: bytes, name: str) -> str:
    """Clean text from UTF-8, UTF-16, UTF-32 or Latin-1. Raises `ValueError` if it is not source."""
    if data.startswith(_IMAGE_MAGICS):
        raise ValueError(f"{name} is compiled code, not source. Give it to Device.load().")
    try:
        return clean(data.decode(json.detect_encoding(data), "surrogateescape"), name)
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is damaged ({error}). Save it as UTF-8.") from None


def clean(text: str, name: str) -> str:
    """Raises `ValueError` for a NUL, at which NVRTC would stop reading and report success."""
    require_within_limit(len(text), name)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():  # Files that were joined have a byte-order mark in the middle.
        text = text.replace("\ufeff", "").translate(_PLAIN).encode(errors="replace").decode()
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"{name} has a NUL character in line {line}. In a Python string, write C++'s \\0 "
            "as \\\\0 or use a raw string."
        )
    return text.rstrip("\x1a")  # The end-of-file mark of DOS.


def header(text: str, name: str) -> str:
    """As `clean`, but a fault matters only if the header is really included."""
    try:
        return clean(text, name)
    except ValueError as error:
        return error_directive(error)


def error_directive(error: Exception) -> str:
    return f"#error {str(error)!a}"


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


def line_directive(name: str, line: int = 1) -> str:
    """A line after which the compiler's messages speak of the file `name`."""
    # NVRTC copies the name into its PTX without escapes.
    plain = "".join(c if c.isprintable() and c not in '"\\' else "?" for c in name)
    return f'#line {line} "{plain}"\n'
