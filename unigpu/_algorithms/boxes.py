"""Plans the boxes of kernels/box.h: their sides, and the operands' images in shared memory."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from unigpu._algorithms.layout import CACHE_LINE, PACK_BYTES, SECTOR_BYTES, Layout, divide_up
from unigpu._algorithms.plan import THREADS, most_blocks
from unigpu._runtime.device import Device

DESTINATION, SOURCE = 0, 1
MOST_AXES = 16
CORNERS = 32
"""`kCorners`: how many boxes' positions a block works out at once."""
BANKS_BYTES = 128
"""Addresses in shared memory that are this far apart lie in the same bank."""

_HEAD = struct.Struct("=3q2i")
_IMAGE = struct.Struct("=6iq2iiIiIiIiI16s")
_AXIS = struct.Struct("=4qiI4i")
_CORNER_BYTES, _ROW_BYTES = 32, 16
_BANKS, _FEW_CONFLICTS = BANKS_BYTES // 4, 3
_STATIC_BYTES = 512  # of shared memory, which a vendor's barriers may take
_MOST_VOLUME = 1 << 15  # so that a coordinate fits 15 bits
_MOST_SHARED_BYTES = 56 << 10  # so that a place in an image fits 16 bits


class _HasBox(Protocol):
    @property
    def box(self) -> Box: ...


Shape = TypeVar("Shape", bound=_HasBox)


@functools.lru_cache(maxsize=4096)
def divisor(value: int) -> tuple[int, int]:
    """The fields of a `Divisor`."""
    return value, divide_up(1 << 31, value or 1)


def usual_shared_bytes(device: Device) -> int:
    """What a block may take and still leave room for a full set of them on a multiprocessor."""
    limits = device.properties
    blocks = max(1, limits.max_threads_per_multiprocessor // THREADS)
    return min(max(limits.max_shared_bytes // blocks, 16 << 10), 32 << 10)


def resident_blocks(device: Device) -> int:
    limits = device.properties
    return limits.multiprocessor_count * max(1, limits.max_threads_per_multiprocessor // THREADS)


def pieces_per_block(device: Device, count: int) -> int:
    """One, unless `count` is more than a grid has blocks. Neighbouring pieces share cache lines,
    so they are best done at the same time, by different blocks."""
    return divide_up(count, most_blocks(device, THREADS))


def fit_to_shared_memory(device: Device, volume: int, shape: Callable[[int], Shape]) -> Shape:
    """Calls `shape` with `volume` elements, and then with fewer until its box fits."""
    room = min(device.properties.max_shared_bytes // 2 - _STATIC_BYTES, _MOST_SHARED_BYTES)
    volume = max(1, min(volume, _MOST_VOLUME))
    while True:
        result = shape(volume)
        box = result.box
        if box.shared_bytes <= room or volume == 1:
            return result
        volume = max(1, min(volume, box.volume) * room // box.shared_bytes * 7 // 8)


class WantedAxes(NamedTuple):
    """The axes that a box should cover for one purpose, such as long runs of the source.

    Each is to be covered whole before the next is begun. Where two purposes compete, the lengths
    that they get are in proportion to their weights.
    """

    axes: list[int]
    weight: int = 1


class Image(NamedTuple):
    """As `Image` of kernels/box.h, which describes the fields."""

    start: int = 0
    table: int = 0
    is_dense: bool = False
    row_count: int = 0
    swizzle: int = 0
    modulus: int = PACK_BYTES
    step: int = 0
    run: Sequence[int] = ()
    inner: int = 1
    moves: int = 1
    pieces: Sequence[int] = (0, 0, 0)
    rows: Sequence[int] = ()


def _pieces(length: int, last: int, lanes: int, granule: int) -> list[int]:
    """The most packs, fours and single elements in a run of this length, or of the `last` box's,
    that starts at a multiple of `granule` elements."""

    def beside(wider: int, width: int) -> int:
        left = max(length % wider, last % wider) + wider * (granule < wider)
        return min(length, left, 2 * (wider - width)) // width

    return [length // lanes, beside(lanes, 4) if lanes > 4 else 0, beside(min(lanes, 4), 1)]


class Box:
    """`addresses` are those of the first elements, of which only the alignment matters."""

    def __init__(self, layout: Layout, itemsizes: Sequence[int], addresses: Sequence[int]) -> None:
        self.layout, self._itemsizes, self._addresses = layout, itemsizes, addresses
        self.extents, *self.strides = zip(*layout.axes, strict=True)
        rank = len(self.extents)
        self._orders = [
            sorted(range(rank), key=[abs(stride) or math.inf for stride in strides].__getitem__)
            for strides in self.strides
        ]
        self.sides = [1] * rank
        self.volume = 1
        self.pitches = [0] * rank, [0] * rank
        self.spreads = [0] * rank
        self.images = [Image(), Image()]
        self.combed: tuple[int, int] | None = None
        """The axis and the teeth of a reduce's combs. In a list of axes, -1 means this axis with
        `teeth` for its side."""
        self.shared_bytes = CORNERS * _CORNER_BYTES

    def order(self, operand: int) -> list[int]:
        """The axes from the operand's fastest on, with those last along which it is broadcast."""
        return self._orders[operand]

    def grow(self, volume: int, first: WantedAxes, second: WantedAxes) -> None:
        """Doubles sides until the box has `volume` elements, each time for whichever of `first`
        and `second` has the least so far for its weight."""
        extents, sides, used = self.extents, self.sides, self.volume
        a, b = first.axes[::-1], second.axes[::-1]
        reach_a, reach_b = second.weight, first.weight
        while True:
            while a and sides[a[-1]] == extents[a[-1]]:
                reach_a *= sides[a.pop()]
            while b and sides[b[-1]] == extents[b[-1]]:
                reach_b *= sides[b.pop()]
            if not (a or b):
                break
            is_first = not b or (a and reach_a * sides[a[-1]] <= reach_b * sides[b[-1]])
            axis = a[-1] if is_first else b[-1]
            side = sides[axis]
            others = used // side
            longer = 2 * side if 2 * side < extents[axis] else extents[axis]
            if longer * others > volume:
                longer = volume // others
                if longer <= side:
                    break
            sides[axis], used = longer, longer * others
        self.volume = used
        for axis in dict.fromkeys(a[-1:] + b[-1:]):
            if sides[axis] > 1:
                self.cut(axis, volume * sides[axis] // self.volume)

    def cut(self, axis: int, most: int) -> None:
        """Sets a side that cuts the axis into nearly equal parts of at most `most` steps, which
        end at cache lines if possible."""
        extent, granule = self.extents[axis], 1
        if most < extent:
            common = math.gcd(CACHE_LINE, self.strides[0][axis], self.strides[1][axis])
            granule = min(CACHE_LINE // common, 1 << (most >> 3).bit_length())
        parts = divide_up(extent, most // granule * granule)
        self.resize(axis, divide_up(extent, parts * granule) * granule)

    def resize(self, axis: int, side: int) -> None:
        self.volume = self.volume // self.sides[axis] * side
        self.sides[axis] = side

    def reserve(self, nbytes: int) -> int:
        """Gives the place of that much shared memory."""
        start = self.shared_bytes
        self.shared_bytes += divide_up(nbytes, PACK_BYTES) * PACK_BYTES
        return start

    def lay_out(
        self,
        operand: int,
        *,
        lanes: int = 1,
        most_inner: int = _MOST_VOLUME,
        ends_run: int | None = None,
        spread: tuple[int, int] | None = None,
        modulus: int = SECTOR_BYTES,
        is_held: bool = True,
    ) -> Image:
        """Plans an operand's rows, and its image if it `is_held` in shared memory.

        It is written in packs of `lanes`. A run ends at the axis `ends_run`, or before its inner
        axes pass `most_inner` elements. `spread` is an axis, and how many steps apart neighbouring
        threads read it: padding is put there if they would read the same bank.

        The image keeps each address's remainder by `modulus`. With a sector's size no sector is
        fetched twice. With a pack's, padding is finer and avoids more bank conflicts.
        """
        strides, sides, pitches = self.strides[operand], self.sides, self.pitches[operand]
        size, extents = self._itemsizes[operand], self.extents
        axes = [a for a in self.order(operand) if sides[a] > 1]
        if operand == SOURCE:
            axes = [a for a in axes if strides[a]]
        step = strides[axes[0]] if axes else size
        run: list[int] = []
        inner = length = 1
        for a in axes:
            if strides[a] != step * length or length > most_inner:
                break
            run.append(a)
            pitches[a], inner, length = length * size, length, length * sides[a]
            if sides[a] < extents[a] or a == ends_run:
                break
        rows, is_dense, span = axes[len(run) :], step == size, length * size

        if run and run[-1] == ends_run:
            modulus = PACK_BYTES

        # Every run starts at a multiple of this.
        granule = math.gcd(modulus, self._addresses[operand])
        for a, stride in enumerate(strides):
            if a not in run or sides[a] < extents[a]:
                granule = math.gcd(granule, stride * sides[a] if a in run else stride)
        moves = length
        if is_dense:
            moves = divide_up(span + modulus - granule, modulus) * modulus // PACK_BYTES

        row_count = 1
        for a in rows:
            # The gap keeps two rows out of one 16-byte chunk, and puts the next in other banks.
            span += PACK_BYTES - 1 if is_dense and (granule < PACK_BYTES or row_count == 1) else 0
            pitch = span + (strides[a] - span) % modulus if is_dense else span
            pitches[a], span = pitch, pitch * (sides[a] - 1) + span
            if is_dense and spread and a == spread[0] and pitch * spread[1] % (2 * modulus) == 0:
                self.spreads[a] = modulus
                span += sides[a] // spread[1] * modulus
            row_count *= sides[a]

        pieces = [0, 0, length]
        if is_dense and lanes > 1:
            last = inner * (extents[run[-1]] % sides[run[-1]]) if run else 0
            pieces = _pieces(length, last, lanes, granule // size)
        table = self.reserve(row_count * _ROW_BYTES)
        self.shared_bytes += -self.shared_bytes % BANKS_BYTES
        start = self.reserve(divide_up(span + modulus, BANKS_BYTES) * BANKS_BYTES) if is_held else 0
        image = self.images[operand] = Image(
            start, table, is_dense, row_count, 0, modulus, step, run, inner, moves, pieces, rows
        )
        return image

    def swizzle_source(self, lanes: int) -> None:
        """Chooses how `swizzled` of kernels/box.h shuffles the source's image, so that a warp that
        writes packs of `lanes` meets the fewest bank conflicts. If there are few, it does not."""
        written = self.images[DESTINATION]
        packs, length = written.pieces[0], self.volume // written.row_count
        if not packs or not self.images[SOURCE].is_dense:
            return
        # Simulating half a warp is enough to compare the choices.
        threads = range(min(_BANKS // 2, packs * written.row_count))
        indices = [t // packs * length + t % packs * lanes for t in threads]
        places, inner = [0] * len(indices), 1
        for a in (*written.run, *written.rows):
            if indices[-1] < inner:
                break
            side, pitch, spread = self.sides[a], self.pitches[SOURCE][a], self.spreads[a]
            for t, index in enumerate(indices):
                step = index // inner % side
                places[t] += step * pitch + step // lanes * spread
            inner *= side
        words = {place >> 2 for place in places}

        def banks(shift: int) -> int:
            mask = 0x1C if shift else 0
            return len({(word ^ word >> shift & mask) % _BANKS for word in words})

        if banks(0) * _FEW_CONFLICTS < len(words):
            best = max((0, 3, 4, 5, 6), key=banks)
            self.images[SOURCE] = self.images[SOURCE]._replace(swizzle=best)

    def counts(self) -> list[int]:
        """How many boxes lie along each axis."""
        return list(map(divide_up, self.extents, self.sides))

    def pack(
        self, order: Sequence[int], device: Device
    ) -> tuple[bytes, Callable[[Sequence[int]], bytes]]:
        """The `BoxPlan`, with offsets in place of addresses, whose boxes follow each other along
        the axes in `order`. Also a function that packs an `AxisList` in that plan's numbering."""
        counts, sides, number = self.counts(), self.sides, [*order, None, -1].index

        def listed(axes: Sequence[int]) -> bytes:
            return bytes([len(axes), *map(number, axes)])

        layout = self.layout
        # The checker would take the bytes beside a run for a race, or for being uninitialised.
        may_read_past = not device.supports("check")
        offsets = layout.destination_offset, layout.source_offset
        parts = [_HEAD.pack(*offsets, math.prod(counts), len(order), may_read_past)]
        for image in self.images:
            last_axis = number(image.run[-1]) if image.run else len(order)
            parts.append(
                _IMAGE.pack(
                    *image[:7],
                    last_axis,
                    image.inner,
                    *divisor(image.moves),
                    *[field for count in image.pieces for field in divisor(count)],
                    listed(image.rows),
                )
            )
        cuts, (combed, teeth), comb = [1 << 16, 1], self.combed or (None, 0), _ONE_STEP
        for a in order:
            cut = cuts.pop() if (sides[a] > 1 and counts[a] > 1) or a == combed else 0
            head = *layout.axes[a], counts[a]
            tail = self.pitches[0][a], self.pitches[1][a], cut, self.spreads[a]
            parts.append(_AXIS.pack(*head, *divisor(sides[a]), *tail))
            if a == combed:
                comb = _AXIS.pack(*head, *divisor(teeth), *tail)
        parts += [_ONE_STEP, comb, bytes(_AXIS.size * (MOST_AXES - len(order)))]
        return b"".join(parts), listed


# An axis of length 1, packed after the real ones. An image whose runs are single elements names it
# as their last axis.
_ONE_STEP = _AXIS.pack(1, 0, 0, 1, *divisor(1), 0, 0, 0, 0)
