"""Picks the checker's findings out of what a test raised."""

from __future__ import annotations

from collections.abc import Iterable

from unigpu.backend.errors import CheckError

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
