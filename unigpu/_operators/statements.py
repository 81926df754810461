"""What can be told from the text of a user's C++."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FIELD = r"(?P<field>(?:\.\w+)*)"
_COMPOUND = re.compile(rf"lhs{_FIELD}(?P<how>[+*&|^])=rhs(?P=field)")
_EXTREME = re.compile(rf"lhs{_FIELD}=f?(?P<how>min|max)f?\(lhs(?P=field),rhs(?P=field)\)")
_DIRECTIVE = re.compile(r"\s*#\s*(include|else|elif|endif)\b")


def is_plainly_a_fold(apply: str, identity: NDArray[Any]) -> bool:
    """Whether each statement merges a field with the same one of `rhs`, from a true identity.

    Other code may be no fold, as `lhs += rhs * rhs;` is not.
    """
    seen = set()
    for statement in filter(None, "".join(apply.split()).split(";")):
        match = _COMPOUND.fullmatch(statement) or _EXTREME.fullmatch(statement)
        if match is None or match["field"] in seen:
            return False
        seen.add(match["field"])
        number = identity
        for name in match["field"].split(".")[1:]:
            if name not in (number.dtype.names or ()):
                return False
            number = number[name]
        if number.dtype.names is not None or number.ndim or not _starts(match["how"], number):
            return False
    return True


def _starts(how: str, identity: NDArray[Any]) -> bool:
    """Whether a total may start from `identity`."""
    dtype, whole = identity.dtype, identity.dtype.kind in "iu"
    if how in ("min", "max"):
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if whole else (-np.inf, np.inf)
        return bool(identity == (high if how == "min" else low))
    if how == "*":  # A product of floats leaves the range sooner than the running value does.
        return whole and bool(identity == 1)
    if how == "&":
        return dtype.kind in "biu" and not ~identity
    return not identity


def including_outside(scope: str, preamble: str) -> str:
    """The preamble, which lies in the namespace `scope`, leaving that for each `#include`."""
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
