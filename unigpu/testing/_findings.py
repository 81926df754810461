"""The checker's findings in a test: those that it raised, and those that it caught."""

from __future__ import annotations

from collections.abc import Container, Iterable

import pytest

from unigpu import _allowing
from unigpu.backend.errors import CheckError, PortabilityWarning
from unigpu.testing._explanations import CAUGHT

_FURTHER = f"Also {CheckError.__name__}: "
"""How a wait that has several errors notes the later ones on the first."""


def findings_in(errors: Iterable[BaseException | None]) -> list[str]:
    """Looks at causes and in groups too, since a library may wrap what it catches."""
    pending = list(errors)
    seen = set()
    found = []
    for error in pending:
        if error is None or id(error) in seen:
            continue
        seen.add(id(error))
        if isinstance(error, CheckError):
            found += [finding.message for finding in error.findings] or [str(error)]
        for note in map(str, getattr(error, "__notes__", ())):
            if note.startswith(_FURTHER):
                found += note.removeprefix(_FURTHER).split("\n\n")
        pending += [error.__cause__, error.__context__]
        if isinstance(error, BaseExceptionGroup):
            pending += error.exceptions
    return list(dict.fromkeys(found))


def warn_of_caught(item: pytest.Item, shown: Container[str]) -> None:
    """Warns of each finding that was raised since the last call, unless it is among those `shown`.

    Code that was written for CuPy cannot be expecting a `CheckError`. But it may catch every
    exception, and then fall back on NumPy or skip its tests.
    """
    messages = [_allowing.raised.pop(rule) for rule in list(_allowing.raised)]
    if caught := [message for message in messages if message not in shown]:
        item.warn(PortabilityWarning("\n".join([CAUGHT, *caught])))
