"""Finds a kernel's C++ in the file that holds it, so that messages name that file."""

from __future__ import annotations

import ast
import bisect
import contextlib
import functools
import itertools
import linecache
import os
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

from unigpu._compiler.text import line_directive


class Origin(NamedTuple):
    """The user's line that made a kernel."""

    file: str
    line: int

    def directive_for(self, code: str, role: str) -> str:
        """The `#line` to put before `code`. If no file holds that text, as when the program built
        it from parts, messages call it by its `role`."""
        if lines := _literals("".join(linecache.getlines(self.file))).get(code):
            line = next((line for line in lines if line >= self.line), lines[-1])
            return _directive(self.file, line)
        if role == "code" and (path := _file_with(code, Path(self.file).parent)):
            return _directive(path)
        return line_directive(f"<{role} at line {self.line} of {Path(self.file).name}>")


def caller() -> Origin:
    """The nearest line outside the stand-in."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("unigpu.cupy."):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


def _directive(path: str | Path, line: int = 1) -> str:
    """The path is relative, or the cache would follow the file and recompile after any edit.

    The compiler records it under the working folder. So the text names that folder too, or another
    checkout would get this one's paths from the cache.
    """
    return line_directive(f"<in {Path.cwd()}>") + line_directive(os.path.relpath(path), line)


@functools.lru_cache(maxsize=8)
def _literals(python: str) -> dict[object, list[int]]:
    """The lines where each string literal starts. One whose line breaks differ from the file's, as
    with an escaped newline, is left out, since line numbers inside it would be wrong."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has given them once.
            tree = ast.parse(python)
    except (SyntaxError, ValueError):  # The file has changed since it ran.
        return {}
    found: dict[object, list[int]] = {}
    lines = python.split("\n")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            first = node.lineno + lines[node.lineno - 1].endswith(('"""\\', "'''\\"))
            if first + node.value.count("\n") == node.end_lineno:
                bisect.insort(found.setdefault(node.value, []), first)
    return found


def _file_with(code: str, folder: Path) -> Path | None:
    """A source file with just this text, in the folder or directly below it."""
    data = code.encode(errors="replace")
    with contextlib.suppress(OSError):
        for path in itertools.chain(folder.glob("*.cu*"), folder.glob("*/*.cu*")):
            if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
                return path
    return None
