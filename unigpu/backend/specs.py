"""The spelling of devices (`hip:1`, `cpu+check`) and of compile targets (`cuda:sm_90`)."""

from __future__ import annotations

import re
from typing import NamedTuple

MAX_SPEC_LENGTH = 1024

_BACKEND = r"([a-z][a-z0-9_-]*)"
# An option begins with a letter, which tells it from the sign that ends an AMD feature (`xnack+`).
_OPTIONS = r"((?:\+[a-z][a-z0-9_]*)*)"
_SPEC = _BACKEND + r"(?::([0-9]+))?" + _OPTIONS
_TARGET = _BACKEND + r"(?::([a-z0-9_.-]+(?::[a-z0-9_]+[+-]?)*))?" + _OPTIONS


class Spec(NamedTuple):
    """One entry of a device spec. With no `device_index` it matches all the backend's devices."""

    backend: str
    device_index: int | None
    options: frozenset[str]

    def __str__(self) -> str:
        index = "" if self.device_index is None else str(self.device_index)
        return _spell(self.backend, index, self.options)


class Target(NamedTuple):
    """What a compiler makes code for. `architecture` may be empty."""

    backend: str
    architecture: str
    options: frozenset[str]

    def __str__(self) -> str:
        return _spell(self.backend, self.architecture, self.options)


def is_backend_name(text: str) -> bool:
    """Whether a spec can spell it."""
    return re.fullmatch(_BACKEND, text) is not None


def parse_spec(text: str) -> tuple[Spec, ...]:
    """Reads a comma list of `BACKEND[:INDEX][+OPTION...]`, or raises `ValueError`."""
    specs = []
    for entry in _normalise(text, "device spec").split(","):
        match = re.fullmatch(_SPEC, entry)
        if match is None:
            raise ValueError(
                f"{text!r} is not a device spec. Write BACKEND[:INDEX][+OPTION...], "
                "such as 'cuda', 'hip:1' or 'cpu+check', or a comma list of those."
            )
        backend, index, options = match.groups()
        specs.append(Spec(backend, None if index is None else int(index), _option_set(options)))
    return tuple(specs)


def parse_target(text: str) -> Target:
    """Reads `BACKEND[:ARCHITECTURE][+OPTION...]`, or raises `ValueError`."""
    match = re.fullmatch(_TARGET, _normalise(text, "target"))
    if match is None:
        raise ValueError(
            f"{text!r} is not a target. Write BACKEND[:ARCHITECTURE][+OPTION...], "
            "such as 'cuda:sm_90', 'hip:gfx90a' or 'cpu'."
        )
    backend, architecture, options = match.groups()
    return Target(backend, architecture or "", _option_set(options))


def _normalise(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a {what} must be a str, not {type(text).__name__}")
    if len(text) > MAX_SPEC_LENGTH:
        raise ValueError(f"a {what} has at most {MAX_SPEC_LENGTH} characters, not {len(text)}")
    return "".join(text.split()).lower()


def _option_set(text: str) -> frozenset[str]:
    return frozenset(text.split("+")[1:])


def _spell(backend: str, qualifier: str, options: frozenset[str]) -> str:
    return "+".join([f"{backend}:{qualifier}" if qualifier else backend, *sorted(options)])
