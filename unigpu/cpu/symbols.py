"""Names kernels and source lines in an error message, with the tools that come with a compiler."""

from __future__ import annotations

import os
import re
import shutil

from unigpu.backend.errors import UnavailableError
from unigpu.cpu.toolchain import run_program

MARK = "\x02"
"""Stands on both sides of a mangled name in the engine's messages."""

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


def source_line(code: bytes, offset: int) -> str | None:
    """`file:line` for an instruction of an ELF file, if it has line information.

    An instruction of an inlined device function of ours counts as its caller's.
    """
    if b".debug_line" not in code:
        return None
    try:
        with os.fdopen(os.memfd_create("unigpu-image"), "wb") as file:
            file.write(code)
            file.flush()
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            frames = _output(("addr2line", "llvm-addr2line"), "-i", "-e", path, hex(offset))
    except OSError:
        return None
    lines = [match for frame in frames if (match := _LINE.fullmatch(frame))]
    line = next((match for match in lines if not _OWN_FILE.search(match[1])), None)
    line = line or next(iter(lines), None)
    # The tool puts a folder even before a name such as "<source>".
    return line and f"{re.sub(r'^.*/(?=<)', '', line[1])}:{line[2]}"


def demangle_marked(message: str) -> str:
    """The message with each marked symbol as its C++ name, without the parameters."""
    parts = message.split(MARK)
    for index in range(1, len(parts), 2):
        if parts[index].startswith("_Z"):
            names = _output(("c++filt", "llvm-cxxfilt"), "-p", parts[index])
            parts[index] = names[0] if names else parts[index]
    return "".join(parts)
