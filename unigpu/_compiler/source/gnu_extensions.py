"""Respells the GNU extensions that nvcc takes and NVRTC does not. Macros such as `max` use them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from unigpu._compiler.source.declarations import group_end

USED = re.compile(r"\(\s*+\{|\b_*typeof_*\s*\(|\b__(const|volatile|signed)__\b")
_LEAVES = re.compile(r"\b(?:return|break|continue|goto)\b")
_IS_NO_VALUE = re.compile(r"\s*(?:$|\{|(?:if|else|for|while|do|switch)\b)")


def edits(code: str) -> Iterator[tuple[int, int, str]]:
    """Makes `({ a; b; })` a lambda that is called at once, and `typeof` a `decltype`."""
    position = 0
    while match := USED.search(code, position):
        position = match.end()
        if match[1]:
            yield match.start(), position, match[1]
            continue
        start, end = position - 1, group_end(code, position - 1)
        if code[start] == "(":
            if _repeats_as_initialiser(code, start, end):
                yield match.start(), end, "auto"  # A lambda must not stand in a `decltype`.
                position = end
            else:
                yield match.start(), start, "::unigpu::detail::type_of<decltype"
                yield end - 1, end, ")>"
            continue
        body = code[start + 1 : end - 1].rstrip()
        # Other braces are an initialiser. A jump could not leave a lambda.
        if body.endswith(";") and not _LEAVES.search(body):
            yield start, start + 1, "[&] {"
            last = start + 1 + _start_of_last_statement(body)
            if not _IS_NO_VALUE.match(code, last, end - 1):
                yield last, last, " return "
            yield end - 1, end, "}()"


def _repeats_as_initialiser(code: str, start: int, end: int) -> bool:
    """As in `typeof(a) x = (a);`."""
    declared = re.compile(r"\s*\w+\s*=\s*(?=\()").match(code, end)
    value = code[declared.end() : group_end(code, declared.end()) + 1] if declared else ""
    return "".join(value.split()) == "".join(code[start:end].split()) + ";"


def _start_of_last_statement(body: str) -> int:
    start = position = 0
    while sign := re.compile(r"[;({]").search(body, position, len(body) - 1):
        position = sign.end() if sign[0] == ";" else group_end(body, sign.start())
        ends_block = sign[0] == "{" and _IS_NO_VALUE.match(body, start)
        if sign[0] == ";" or ends_block:
            start = position
    return start
