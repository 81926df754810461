"""What can be told from the text of a user's C++."""

from __future__ import annotations

import re

from unigpu._reduction.cpp_types import DType

_FIELD = r"(?P<field>(?:\.\w+)*)"
_COMPOUND = re.compile(rf"lhs{_FIELD}[+*&|^]=rhs(?P=field)")
_EXTREME = re.compile(rf"lhs{_FIELD}=f?(?:min|max)f?\(lhs(?P=field),rhs(?P=field)\)")
_DIRECTIVE = re.compile(r"\s*#\s*(include|else|elif|endif)\b")


def is_plainly_a_fold(apply: str, dtype: DType) -> bool:
    """Whether each statement merges a field of its own with the same field of `rhs`.

    Other code may be no fold, as `lhs += rhs * rhs;` is not. A product of floats is one, but
    leaves the range sooner than the running value does.
    """
    seen = set()
    for statement in filter(None, "".join(apply.split()).split(";")):
        match = _COMPOUND.fullmatch(statement) or _EXTREME.fullmatch(statement)
        if match is None or match["field"] in seen:
            return False
        seen.add(match["field"])
        number = dtype
        for name in match["field"].split(".")[1:]:
            if name not in (number.names or ()):
                return False
            number = number[name]
        if number.names is not None or ("*" in statement and number.kind not in "biu"):
            return False
    return True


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
