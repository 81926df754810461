"""The rules that allow a checker's findings, and a record of those allowed and those raised."""

from __future__ import annotations

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

VARIABLE = "UNIGPU_CHECK_ALLOW"
# In the order of `Cause` in cpu/native/failure.hpp.
KINDS = (
    *("bounds", "alignment", "uninitialised", "race", "barrier"),
    *("mask", "shift", "stream", "export", "limit"),
)

_RULE = re.compile(r"(\w+)(?:@([^,]+?)(?::([0-9]+))?)?")

allowed: Counter[str] = Counter()
"""How often each finding was allowed in this process, by the narrowest rule for it."""

raised: dict[str, str] = {}
"""The message of each finding that was not allowed, by the narrowest rule for it."""


class Line(NamedTuple):
    file: str
    number: int


class Rule(NamedTuple):
    kind: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return self.kind + f"@{self.file}" * bool(self.file) + f":{self.line}" * bool(self.line)

    def allows(self, kind: str, lines: Iterable[Line]) -> bool:
        if kind != self.kind or self.file is None:
            return kind == self.kind
        ending = "/" + self.file.removeprefix("./").lstrip("/")
        return any(
            f"/{file}".endswith(ending) and self.line in (None, number) for file, number in lines
        )


def narrowest_rule(kind: str, line: Line | None) -> Rule:
    """It holds in any checkout, so it names a folder only where the file's name says nothing."""
    if line is None:
        return Rule(kind)
    path = PurePath(line.file)
    file = PurePath(path.parent.name, path.name) if path.name == "__init__.py" else path.name
    return Rule(kind, str(file), line.number)


@functools.lru_cache(maxsize=64)
def parse_rules(text: str, origin: str = VARIABLE) -> tuple[Rule, ...]:
    """For a comma list. Raises `ValueError`."""
    rules = []
    for word in filter(None, map(str.strip, text.split(","))):
        match = _RULE.fullmatch(word)
        if match is None or match[1] not in KINDS:
            raise ValueError(
                f"{origin}: {word!r} is no rule. Write KIND, KIND@FILE or KIND@FILE:LINE, where "
                f"KIND is one of {', '.join(KINDS)}"
            )
        rules.append(Rule(match[1], match[2], int(match[3]) if match[3] else None))
    return tuple(rules)


def current_rules() -> tuple[Rule, ...]:
    return parse_rules(os.environ.get(VARIABLE, ""))
