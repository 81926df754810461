"""Turns what went wrong in the engine's work into one exception, less what the rules allow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from unigpu import _allowing
from unigpu._allowing import Line, Rule
from unigpu.backend.errors import CheckError, Finding, KernelError
from unigpu.cpu import symbols, texts

# As in native/failure.hpp.
_PLACE = "\x01"
_NAME = re.compile("\x02(.*?)\x02")
_MOST_SHOWN = 20


class Place(NamedTuple):
    """An instruction. `code` is empty if it lies in no image."""

    code: bytes
    offset: int


class Failure(NamedTuple):
    """`Failure` of native/failure.hpp."""

    message: str
    kernel: str
    cause: int
    ends_work: bool
    places: Sequence[Place]
    first_chain: int


class _Site(NamedTuple):
    code: bytes
    lines: list[Line]
    """The line itself, and then those of the calls that led there."""


class _Located(NamedTuple):
    failure: Failure
    sites: list[_Site]

    @property
    def kind(self) -> str | None:
        """None for a fault."""
        return _allowing.KINDS[self.failure.cause - 1] if self.failure.cause else None

    @property
    def own_lines(self) -> list[Line]:
        return [site.lines[0] for site in self.sites if site.lines]

    @property
    def rule(self) -> Rule:
        return _allowing.narrowest_rule(self.kind or "", next(iter(self.own_lines), None))

    def is_allowed(self, rules: Sequence[Rule]) -> bool:
        lines = [line for site in self.sites for line in site.lines]
        return any(rule.allows(self.kind or "", lines) for rule in rules)


def error_of(failures: Sequence[Failure]) -> KernelError | None:
    """None if each is allowed, or turns out to be no finding."""
    rules = _allowing.current_rules() if any(failure.cause for failure in failures) else ()
    distinct: dict[object, _Located] = {}
    fault = None
    for located in _locate(failures):
        if located.kind is None:
            fault = _text(located)
            break  # What came later may follow from it.
        if located.failure.ends_work or not located.is_allowed(rules):
            where = frozenset(tuple(site.lines) for site in located.sites)
            key = (located.kind, located.failure.kernel, where, located.failure.ends_work)
            distinct.setdefault(key, located)
        else:
            _allowing.allowed[str(located.rule)] += 1
    if not distinct:
        return None if fault is None else KernelError(fault)

    findings = tuple(map(_finding, distinct.values()))
    for located, finding in zip(distinct.values(), findings, strict=True):
        _allowing.raised[str(located.rule)] = finding.message
    parts = [finding.message for finding in findings[:_MOST_SHOWN]]
    if len(findings) > _MOST_SHOWN:
        parts.append(f"The error's `findings` has {len(findings) - _MOST_SHOWN} more.")
    error = CheckError("\n\n".join([*parts, *filter(None, [fault])]))
    error.findings = findings
    return error


def _locate(failures: Sequence[Failure]) -> list[_Located]:
    offsets: dict[bytes, set[int]] = {}
    for failure in failures:
        for code, offset in failure.places:
            offsets.setdefault(code, set()).add(offset)
    lines = {code: symbols.source_lines(code, tuple(sorted(of))) for code, of in offsets.items()}

    located = []
    for failure in failures:
        split, places = failure.first_chain, failure.places
        chains = [places[:split], places[split:]] if split else [[place] for place in places]
        sites = []
        for chain in chains:
            every = [line for code, offset in chain for line in lines[code][offset]]
            # An instruction of a device function of ours counts as its caller's.
            users = [line for line in every if not symbols.is_ours(line)]
            sites.append(_Site(chain[0].code, users or every))
        if not split or sites[0] != sites[1]:
            located.append(_Located(failure, sites))
    return located


def _text(located: _Located) -> str:
    first, *rest = located.failure.message.split(_PLACE)
    for site, text in zip(located.sites, rest, strict=False):
        shown = site.lines if located.failure.first_chain else site.lines[:1]
        places = ", called from ".join(f"{file}:{number}" for file, number in shown)
        first += f" at {places}{text}" if places else text
    return _NAME.sub(lambda match: symbols.demangle(match[1]), first)


def _finding(located: _Located) -> Finding:
    quoted = {
        line: texts.text_of(site.code, line) for site in located.sites for line in site.lines[:3]
    }
    rows = [
        f"  {PurePath(file).name}:{number} | {text}"
        for (file, number), text in quoted.items()
        if text
    ]
    if located.failure.ends_work:
        advice = "The launch could not go on after this, so no rule can allow it."
    else:
        advice = f"If this is harmless, allow it with {_allowing.VARIABLE}='{located.rule}'"
    file, line = next(iter(located.own_lines), (None, None))
    return Finding(
        kind=located.kind or "",
        kernel=symbols.demangle(located.failure.kernel) or None,
        file=file,
        line=line,
        message="\n".join([_text(located), *rows, f"  {advice}"]),
    )
