"""Finds a kernel's C++ in the Python file that holds it, so that messages name that file."""

from __future__ import annotations

import ast
import bisect
import functools
import linecache
import os
import sys
import warnings
from typing import NamedTuple

from unigpu._compiler.text import line_directive


class Origin(NamedTuple):
    """The user's line that made a kernel."""

    file: str
    line: int

    def directive_for(self, code: str, otherwise: str) -> str:
        """The `#line` to put before `code`. Text that is no plain literal is called `otherwise`."""
        lines = _literals("".join(linecache.getlines(self.file))).get(code)
        if not lines:
            return line_directive(otherwise)
        # The cache follows a file that is named in full, and would recompile after any edit of it.
        name = os.path.relpath(self.file)
        return line_directive(name, next((n for n in lines if n >= self.line), lines[-1]))


def caller() -> tuple[Origin, int]:
    """The nearest line outside the stand-in, and its `stacklevel` for the function that asks."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("unigpu.cupy."):
        level, frame = level + 1, frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno), level


@functools.lru_cache(maxsize=8)
def _literals(python: str) -> dict[object, list[int]]:
    """The lines where each string starts, of those whose lines are the file's own."""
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
