"""Two strided operands of one shape, brought to their fewest axes in their best order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from unigpu._operators.descriptor import LAYOUT_STRUCT, LAYOUT_VERSION, MAX_RANK, Family
from unigpu._runtime.arrays.array import Array

PACK_BYTES = 16
SECTOR_BYTES = 32
CACHE_LINE = 128


class Axis(NamedTuple):
    extent: int
    destination: int
    source: int


class Layout(NamedTuple):
    """Strides and offsets count bytes. The offsets are from each array's `ptr`."""

    axes: tuple[Axis, ...]
    destination_offset: int = 0
    source_offset: int = 0

    @classmethod
    def of(cls, shape: Sequence[int], destination: Sequence[int], source: Sequence[int]) -> Layout:
        return cls(tuple(map(Axis, shape, destination, source)))

    @property
    def size(self) -> int:
        return math.prod([axis.extent for axis in self.axes])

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
        axes, to, start = [], self.destination_offset, self.source_offset
        field = 1 if leader == "destination" else 2
        for axis in self.axes:
            extent, destination, source = axis
            if extent != 1 and axis[field] < 0:
                to, start = to + (extent - 1) * destination, start + (extent - 1) * source
                axes.append(Axis(extent, -destination, -source))
            elif extent != 1:
                axes.append(axis)
        axes.sort(key=lambda axis: axis[field] or math.inf)
        merged = axes[:1] or [Axis(1, 0, 0)]
        for axis in axes[1:]:
            extent, destination, source = merged[-1]
            if axis.destination == extent * destination and axis.source == extent * source:
                merged[-1] = Axis(extent * axis.extent, destination, source)
            else:
                merged.append(axis)
        return Layout(tuple(merged), to, start)

    def first_addresses(self, destination: Array, source: Array) -> tuple[int, int]:
        return destination.ptr + self.destination_offset, source.ptr + self.source_offset

    def aligned_like(self, first: tuple[int, int]) -> tuple[int, int]:
        """For each operand, a number that is only as aligned as all of its elements are."""
        _, destination, source = zip(*self.axes, strict=True)
        return math.gcd(first[0], *destination), math.gcd(first[1], *source)

    def alignment(self, first: tuple[int, int], itemsizes: tuple[int, int]) -> int:
        """The kernels' `Alignment`: `PACK_BYTES`, or less if some element is misaligned."""
        destination, source = self.aligned_like(first)
        return element_alignment((itemsizes[0], [destination]), (itemsizes[1], [source]))

    def for_one_launch(self, rank: int = MAX_RANK) -> tuple[Layout, tuple[Axis, ...]]:
        """What one launch of a kernel of this rank covers, and the axes that are left over."""
        axes = self.axes
        if rank == 1:
            axes = tuple(sorted(axes, key=lambda axis: -axis.extent))
        return self._replace(axes=axes[:rank]), axes[rank:]

    def with_source_axis_second(self) -> Layout:
        """Moves the source's fastest axis to place 1, if that is faster than axis 0."""
        first, *others = self.axes
        faster = [axis for axis in others if 0 < abs(axis.source) < abs(first.source)]
        if not faster:
            return self
        fastest = min(faster, key=lambda axis: abs(axis.source))
        others.remove(fastest)
        layout = self._replace(axes=(first, fastest, *others))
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
            self.size,
            *(value for column in columns for value in column),
        )


def layout_of(destination: Array, source_strides: tuple[int, ...]) -> Layout:
    """For an element-wise update, which follows the destination's order."""
    layout = Layout.of(destination.shape, destination.strides, source_strides)
    return layout.merged("destination").with_source_axis_second()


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


def power_of_two_within(limit: int) -> int:
    return 1 << max(limit, 1).bit_length() - 1
