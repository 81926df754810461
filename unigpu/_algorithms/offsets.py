"""The offsets of reduce_segments, as kernels/offsets.h takes them."""

from __future__ import annotations

import struct
from typing import NamedTuple

from unigpu._algorithms.layout import Axis
from unigpu._algorithms.plan import REPORT, Address

_PLAN = struct.Struct("=16x4q")  # `OffsetsPlan`, which starts with two addresses


class Offsets(NamedTuple):
    """Their array is a plan's third operand."""

    type: str
    stride: int
    size: int
    axis: Axis
    """The one that they cut into segments."""

    def pack(self) -> bytes:
        return _PLAN.pack(self.stride, self.size, self.axis.extent, self.axis.destination)

    @staticmethod
    def addresses(offset: int, parameter: int) -> list[Address]:
        """For what `pack` gave, placed at this offset in this parameter."""
        return [Address(2, offset, parameter), Address(REPORT, offset + 8, parameter)]
