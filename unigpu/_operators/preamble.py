"""Places a user's preamble inside a namespace."""

from __future__ import annotations

import re

_DIRECTIVE = re.compile(r"\s*#\s*(include|else|elif|endif)\b")


def including_outside(scope: str, preamble: str) -> str:
    """Closes the namespace `scope` before each `#include` of the preamble, and reopens it after,
    so that headers are read at global scope. Line numbers are kept."""
    lines, shifted = [], False
    for number, line in enumerate(preamble.split("\n"), 1):
        directive = _DIRECTIVE.match(line)
        if directive and directive[1] == "include":
            lines += ["}", f"#line {number}", line, f"namespace {scope} {{"]
            shifted = True
        else:
            lines.append(line)
        # After a conditional too, since the branch that was skipped may hold the last `#line`.
        if directive and shifted and not line.rstrip().endswith("\\"):
            lines.append(f"#line {number + 1}")
    return "\n".join(lines)
