"""Two strided operands of one shape, brought to their fewest axes in their best order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from unigpu._operators.descriptor import LAYOUT_STRUCT, LAYOUT_VERSION, MAX_RANK, Family

PACK_BYTES = 16

# The places of the two addresses in LAYOUT_STRUCT.
DESTINATION_FIELD, SOURCE_FIELD = 8, 16


class Axis(NamedTuple):
    extent: int
    destination: int
    source: int


@dataclass(frozen=True)
class Layout:
    """Strides and offsets count bytes. The offsets are from each array's `ptr`."""

    axes: tuple[Axis, ...]
    destination_offset: int = 0
    source_offset: int = 0

    @classmethod
    def of(cls, shape: Sequence[int], destination: Sequence[int], source: Sequence[int]) -> Layout:
        return cls(tuple(map(Axis, shape, destination, source)))

    @property
    def count(self) -> int:
        return math.prod(axis.extent for axis in self.axes)

    @property
    def family(self) -> Family:
        if len(self.axes) == 1:
            return "basic"
        first, second = self.axes[:2]
        return "transpose" if 0 < abs(second.source) < abs(first.source) else "advanced"

    def flipped(self, index: int) -> Layout:
        """The same pairs of elements, with one axis walked backwards."""
        extent, destination, source = self.axes[index]
        return Layout(
            (*self.axes[:index], Axis(extent, -destination, -source), *self.axes[index + 1 :]),
            self.destination_offset + (extent - 1) * destination,
            self.source_offset + (extent - 1) * source,
        )

    def merged(self, leader: Literal["destination", "source"]) -> Layout:
        """At least one axis, ordered by the leader's strides, with broadcast ones last."""
        layout = replace(self, axes=tuple(axis for axis in self.axes if axis.extent != 1))
        for index, axis in enumerate(layout.axes):
            if getattr(axis, leader) < 0:
                layout = layout.flipped(index)
        axes: list[Axis] = []
        for axis in sorted(layout.axes, key=lambda axis: getattr(axis, leader) or math.inf):
            last = axes[-1] if axes else None
            if last and axis[1:] == (last.extent * last.destination, last.extent * last.source):
                axes[-1] = last._replace(extent=last.extent * axis.extent)
            else:
                axes.append(axis)
        return replace(layout, axes=tuple(axes) or (Axis(1, 0, 0),))

    def with_source_axis_second(self) -> Layout:
        """Moves the source's fastest axis to place 1, if that is faster than axis 0."""
        first, *others = self.axes
        faster = [axis for axis in others if 0 < abs(axis.source) < abs(first.source)]
        if not faster:
            return self
        fastest = min(faster, key=lambda axis: abs(axis.source))
        others.remove(fastest)
        layout = replace(self, axes=(first, fastest, *others))
        return layout.flipped(1) if fastest.source < 0 else layout

    def pack(self) -> bytes:
        """The C++ struct, with offsets in place of the addresses."""
        padding = [Axis(0, 0, 0)] * (MAX_RANK - len(self.axes))
        columns = zip(*self.axes, *padding, strict=True)
        return LAYOUT_STRUCT.pack(
            LAYOUT_VERSION,
            len(self.axes),
            self.destination_offset,
            self.source_offset,
            self.count,
            *(value for column in columns for value in column),
        )


def common_alignment(values: Iterable[int]) -> int:
    """The largest power of two, up to a pack's size, that divides all the values."""
    return math.gcd(PACK_BYTES, *values)


def element_alignment(*operands: tuple[int, Iterable[int]]) -> int:
    """The kernels' `Alignment` for operands given as an item size, and address and strides."""
    alignment = PACK_BYTES
    for itemsize, values in operands:
        found = common_alignment(values)
        if found < common_alignment([itemsize]):
            alignment = min(alignment, found)
    return alignment


def lanes_in_pack(alignment: int, *itemsizes: int) -> int:
    """How many elements of each of these sizes a thread can move in one access."""
    if alignment < PACK_BYTES or any(size.bit_count() != 1 for size in itemsizes):
        return 1
    return max(1, PACK_BYTES // max(itemsizes))


def divide_up(count: int, step: int) -> int:
    return -(-count // step)
