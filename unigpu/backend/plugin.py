"""The object that an entry point in the group `unigpu.backends` names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol

from unigpu.backend.compiler import Compiler
from unigpu.backend.driver import Driver

PROTOCOL_VERSION = 1


@dataclass(frozen=True)
class Probe:
    """Whether a backend can be used on this machine, and if not, why."""

    state: Literal["available", "absent", "broken"]
    """Absent: no device is visible. Broken: there is one, but its software is missing or fails."""
    reason: str = ""
    """What is missing and how to get it. An available backend may name a missing compiler."""
    _: KW_ONLY
    device_count: int = 0
    capabilities: frozenset[str] = frozenset()
    libraries: Mapping[str, str] = field(default_factory=dict)
    """The path of each library or program in use, by name."""
    versions: Mapping[str, str] = field(default_factory=dict)


class Backend(Protocol):
    """A plugin. Importing it loads no vendor library."""

    protocol_version: int
    """The `PROTOCOL_VERSION` that it was written against."""
    options: frozenset[str]
    """What may follow a `+` in a device spec or a target."""

    def probe(self) -> Probe:
        """Looks for devices without opening one."""

    def compiler(self, architecture: str, options: frozenset[str]) -> Compiler:
        """`architecture` is what follows the target's first colon, or empty.

        Needs no driver, and no toolchain until the compiler is used.
        """

    def open(self, index: int, options: frozenset[str]) -> Driver:
        """Called once in a process for each index and set of options."""
