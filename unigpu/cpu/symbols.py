"""Names kernels and source lines in an error message, with the tools that come with a compiler."""

from __future__ import annotations

import functools
import os
import re
import shutil

from unigpu._allowing import Line
from unigpu.backend.errors import UnavailableError
from unigpu.cpu.toolchain import run_program

_OWN_FILE = re.compile(r"(^|[/<])unigpu/(cpu/|include/|.*\.h>?$)")
_LINE = re.compile(r"(.+):([1-9]\d*)(?: \(discriminator \d+\))?")


def _output(names: tuple[str, ...], *arguments: str) -> list[str]:
    """The lines that the first installed program prints; none if there is none or it fails."""
    program = next(filter(None, map(shutil.which, names)), None)
    try:
        status, text = run_program([program, *arguments]) if program else (1, "")
    except UnavailableError:
        return []
    return text.splitlines() if status == 0 else []


@functools.lru_cache(maxsize=32)
def source_lines(code: bytes, offsets: tuple[int, ...]) -> dict[int, list[Line]]:
    """For instructions of an ELF file: the line, and then those of the calls that were inlined.

    The lists are empty if the file has no line information.
    """
    found: dict[int, list[Line]] = {offset: [] for offset in offsets}
    if b".debug_line" not in code:
        return found
    try:
        with os.fdopen(os.memfd_create("unigpu-image"), "wb") as file:
            file.write(code)
            file.flush()
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            arguments = ("-a", "-i", "-e", path, *map(hex, offsets))
            output = _output(("addr2line", "llvm-addr2line"), *arguments)
    except OSError:
        return found
    lines: list[Line] = []
    for text in output:
        if match := _LINE.fullmatch(text):
            # The tool puts a folder even before a name such as "<source>".
            lines.append(Line(re.sub(r"^.*/(?=<)", "", match[1]), int(match[2])))
        elif text.startswith("0x"):
            lines = found[int(text, 16)]
    return found


def is_ours(line: Line) -> bool:
    return bool(_OWN_FILE.search(line.file))


@functools.lru_cache(maxsize=256)
def demangle(symbol: str) -> str:
    """The C++ name, without the parameters."""
    names = _output(("c++filt", "llvm-cxxfilt"), "-p", symbol) if symbol.startswith("_Z") else []
    return names[0] if names else symbol
