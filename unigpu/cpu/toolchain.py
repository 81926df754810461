"""Finds and runs the host's C++ compiler."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from unigpu._lazy import importing
from unigpu.backend.errors import CompileError, UnavailableError

_FIX = "Install g++ or clang++, or name one in CXX. Saved binaries load without a compiler"

# Through these, files that are not in the cache's key could be included.
_INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")


class Toolchain(NamedTuple):
    command: tuple[str, ...]
    version: str
    clang_major: int
    """Zero for GCC."""

    @property
    def is_clang(self) -> bool:
        return self.clang_major > 0

    def run(self, arguments: Sequence[str], failure: str) -> str:
        """Returns the log, or raises a `CompileError` that starts with `failure`."""
        status, log = run_program([*self.command, *arguments])
        if status != 0:
            raise CompileError(f"{failure}:\n{log or f'the compiler ended with {status}'}", log)
        return log


def run_program(command: Sequence[str]) -> tuple[int, str]:
    """The exit status and all the output."""
    with importing():
        import subprocess

    environment = {
        name: text for name, text in os.environ.items() if name not in _INCLUDE_VARIABLES
    }
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment | {"LC_ALL": "C"},
            check=False,
        )
    except OSError as error:
        raise UnavailableError(f"cannot run {command[0]}: {error.strerror}") from error
    return done.returncode, done.stdout.decode(errors="replace")


def find() -> Toolchain:
    """The compiler that CXX names if it is a GCC or a Clang, else g++, else clang++."""
    return _find(os.environ.get("CXX", "").strip(), os.environ.get("PATH"))


def is_installed() -> bool:
    try:
        find()
    except UnavailableError:
        return False
    return True


@functools.cache
def _find(chosen: str, search_path: str | None) -> Toolchain:
    with importing():
        import shutil

    for candidate in filter(None, (chosen, "g++", "clang++")):
        # CXX may be a path with spaces in it, or a launcher and its arguments.
        program, *arguments = [candidate] if os.access(candidate, os.X_OK) else candidate.split()
        path = shutil.which(program, path=search_path)
        if path is None and candidate == chosen:
            raise UnavailableError(f"CXX is {chosen!r}, which is not a program. {_FIX}")
        if path is None:
            continue
        status, text = run_program([path, *arguments, "--version"])
        clang = re.search(r"clang version (\d+)", text)
        if status == 0 and (clang or "Free Software Foundation" in text):
            return Toolchain(
                (path, *arguments), text.splitlines()[0], int(clang[1]) if clang else 0
            )
    raise UnavailableError(f"no C++ compiler was found. {_FIX}")
