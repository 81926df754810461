"""Plans the lines of kernels/lines.h, which reduce, scan and reduce_segments work along."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unigpu._algorithms.boxes import BANKS_BYTES, SOURCE, Box, divisor, pieces_per_block
from unigpu._algorithms.layout import divide_up
from unigpu._runtime.device import Device

# What follows the box in `LinePlan`.
_LINES = struct.Struct("=3q2iiIiIiI2i16s")


class Sharing(NamedTuple):
    boxes_per_group: int
    splits: int
    groups: int
    boxes_per_block: int
    blocks: int


def share_out(device: Device, groups: int, boxes_per_group: int, splits: int) -> Sharing:
    """Deals the boxes out to blocks, with each group cut into about `splits` parts."""
    each = divide_up(boxes_per_group, splits)
    splits = divide_up(boxes_per_group, each)
    if splits > 1:
        return Sharing(boxes_per_group, splits, groups, each, groups * splits)
    whole = pieces_per_block(device, groups)
    return Sharing(boxes_per_group, 1, groups, whole * boxes_per_group, divide_up(groups, whole))


class Lines:
    """The lines of a box along one of its axes."""

    def __init__(self, box: Box, axis: int) -> None:
        self.box, self.axis = box, axis
        sides, order = box.sides, box.order(SOURCE)
        self.axes = [a for a in order if a != axis and sides[a] > 1]
        self.length, self.count = sides[axis], box.volume // sides[axis]
        self.faster = math.prod([sides[a] for a in order[: order.index(axis)]])

    def run_end(self, itemsize: int) -> int | None:
        """The axis, if neighbouring lines would start in the same bank. Ending the runs there lets
        padding be put between them."""
        faster = self.faster * itemsize
        is_even = self.length * faster % (BANKS_BYTES // 2) == 0
        return self.axis if is_even and faster < BANKS_BYTES else None

    def pack(
        self, order: Sequence[int], sharing: Sharing, depth: int, totals: int, device: Device
    ) -> tuple[bytes, Callable[[Sequence[int]], bytes]]:
        """As `Box.pack`, for the `LinePlan`. The axes of a group come first in the order."""
        packed, listed = self.box.pack(order, device)
        packed += _LINES.pack(
            *sharing[:4],
            order.index(self.axis),
            *divisor(self.count),
            *divisor(self.faster),
            *divisor(depth),
            totals,
            self.count * depth,
            listed(self.axes),
        )
        return packed, listed
