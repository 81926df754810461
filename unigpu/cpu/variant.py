"""The cpu devices: what their options mean, and their limits."""

from __future__ import annotations

from typing import NamedTuple

OPTIONS = frozenset({"check", "warp64"})

# These two are mirrored in native/block.hpp. They are an H100's, the largest of either vendor's.
MAX_THREADS_PER_BLOCK = 1024
MAX_SHARED_BYTES = 227 << 10


class Variant(NamedTuple):
    """One combination of options."""

    check: bool
    warp_size: int

    @classmethod
    def from_options(cls, options: frozenset[str]) -> Variant:
        return cls("check" in options, 64 if "warp64" in options else 32)

    @property
    def target(self) -> str:
        return "cpu" + "+check" * self.check + "+warp64" * (self.warp_size == 64)

    def capabilities(self, *, has_compiler: bool) -> frozenset[str]:
        names = {"managed_memory", "pin", "ipc", "peer_access"}
        if has_compiler:
            names |= {"compile", "linking"}
        if self.check:
            names.add("check")
        if self.target == "cpu":
            names.add("host_loops")
        return frozenset(names)
