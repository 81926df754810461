"""Plans kernels/scan.h and segments.h. A job's first axis is the one that is folded along."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import ClassVar

from unigpu._algorithms import boxes
from unigpu._algorithms.boxes import (
    BANKS_BYTES,
    CORNERS,
    DESTINATION,
    SOURCE,
    Box,
    WantedAxes,
    divisor,
)
from unigpu._algorithms.folding import Job
from unigpu._algorithms.layout import (
    CACHE_LINE,
    PACK_BYTES,
    divide_up,
    lanes_in_pack,
    power_of_two_within,
)
from unigpu._algorithms.lines import Lines, share_out
from unigpu._algorithms.offsets import Offsets
from unigpu._algorithms.plan import (
    INT32,
    INT64,
    SCRATCH,
    SCRATCH_BYTES,
    THREADS,
    Address,
    Launch,
    leading,
)
from unigpu._operators.code import instance
from unigpu._runtime.code.kernel import Kernel

# What follows the lines in `PrefixPlan`, and the offsets in `SegmentsPlan`.
_PREFIXES, _SEGMENTS = struct.Struct("=8xq4i"), struct.Struct("=iI4i")
_CLEAR = "unigpu::detail::reduction::clear_kernel"

# The board of kernels/prefixes.h: a tree in scratch memory, in which splits post their totals.
_BRANCH_BITS, _FIRST_NODE_BYTES = 2, 128
# A tree has a third as many nodes above its leaves as it has leaves.
_LEAVES_BYTES = (SCRATCH_BYTES - 4096) * 3 // 4
_SHORTEST_LINE = 8
_WIDEST_RUN_BYTES = 4 * CACHE_LINE
# With fewer groups than this for each multiprocessor, groups are split.
_GROUPS_PER_MULTIPROCESSOR = 6


class _Prefixes:
    """The plan for kernels/prefixes.h: a box, and the room in which each of its lines is handed
    the fold of all earlier elements."""

    threads: ClassVar[int]
    most_steps: ClassVar[int | None] = None
    """The most elements of a line that one thread can take, if there is a limit."""
    boxes_per_split: ClassVar[int] = 1

    def __init__(self, job: Job, volume: int) -> None:
        self._job = job
        self._enough_groups = (
            job.device.properties.multiprocessor_count * _GROUPS_PER_MULTIPROCESSOR
        )
        self._value_bytes = 8 * divide_up(job.total_bytes, 4)  # on the board
        self._shares_sectors = False
        self.box = box = Box(job.layout, job.itemsizes, job.addresses)
        self._choose_sides(volume)
        self._lines = lines = Lines(box, 0)
        depth = max(1, min(self.threads // lines.count, lines.length // 4))
        self._steps = divide_up(lines.length, depth)
        if self._steps < lines.length:
            self._steps |= 1  # With an odd distance, neighbouring threads read different banks.
        self._depth = divide_up(lines.length, self._steps)

        counts = box.counts()
        groups, splits = math.prod(counts[1:]), 1
        if groups < self._enough_groups or self._shares_sectors:
            each = min(self.boxes_per_split, math.prod(counts) // boxes.resident_blocks(job.device))
            room = _LEAVES_BYTES // (groups * lines.count * self._value_bytes)
            splits = max(1, min(counts[0] // max(each, 1), room))
        self._sharing = share_out(job.device, groups, counts[0], splits)

        self._height = divide_up((self._sharing.splits - 1).bit_length(), _BRANCH_BITS)
        # No less than the size of a `Partial`.
        partial_bytes = 8 if job.total_bytes <= 4 else divide_up(job.total_bytes, 8) * 8 + 8
        has_totals = self._depth > 1 or counts[0] > 1 or self.most_steps is not None
        self._row_bytes = lines.count * partial_bytes * has_totals
        self._totals, self._carries, self._earlier = (
            box.reserve(rows * self._row_bytes) for rows in (self._depth, 1, self._height)
        )

        box.lay_out(SOURCE, ends_run=lines.run_end(job.itemsizes[SOURCE]), modulus=PACK_BYTES)

    def _choose_sides(self, volume: int) -> None:
        """A box gets at most one line for each thread, unless the axis is short enough to fit."""
        box, threads, most_steps = self.box, self.threads, self.most_steps
        order, extent = box.order(SOURCE), box.extents[0]
        if most_steps is None and extent <= max(volume // threads, 1):
            box.resize(0, extent)
            box.grow(volume, WantedAxes(order), WantedAxes(box.order(DESTINATION)))
            return
        if most_steps is not None:
            volume = min(volume, threads * most_steps)
        wanted = volume // extent
        if order[0] == 0:
            order = box.order(DESTINATION)
            if order[0] != 0 and box.strides[DESTINATION][0]:
                wanted = max(wanted, math.isqrt(volume))
        else:
            wanted = min(max(wanted, self._width(volume)), volume // min(extent, _SHORTEST_LINE))
        box.grow(max(1, min(wanted, threads)), WantedAxes([a for a in order if a]), WantedAxes([]))

        depth, most = threads // box.volume, volume // box.volume
        if most_steps is not None:
            most = min(most, depth * most_steps)
        # If the number of lines is no power of two, bank conflicts are avoided only where each
        # level takes one step more than a whole number of turns round the banks.
        period = max(1, BANKS_BYTES // self._job.itemsizes[SOURCE])
        if box.volume.bit_count() > 1 and depth >= 8 and depth * (period + 1) <= most < extent:
            box.resize(0, depth * ((most // depth - 1) // period * period + 1))
        else:
            box.cut(0, max(most, 1))

    def _width(self, volume: int) -> int:
        """How many lines to take, where they lie side by side in memory."""
        job, strides = self._job, self.box.strides
        size, lines = job.itemsizes[SOURCE], job.layout.size // self.box.extents[0]
        run_bytes = min(max(lines // self._enough_groups * size, CACHE_LINE), _WIDEST_RUN_BYTES)
        width = power_of_two_within(run_bytes // size)
        starts = math.gcd(*job.addresses, strides[DESTINATION][0], strides[SOURCE][0])
        # Short misaligned runs share sectors with the neighbouring box, which must then run at the
        # same time to find them in the cache. So each box gets a block of its own, and is made as
        # wide as it can be while the board still has room for the totals of all boxes.
        self._shares_sectors = (
            starts % 64 != 0 and width * size < _WIDEST_RUN_BYTES and width < lines
        )
        if self._shares_sectors:
            height = divide_up(job.layout.size * self._value_bytes * 9 // 8, _LEAVES_BYTES)
            width = max(width, min(volume // height // 8 * 8, _WIDEST_RUN_BYTES // size))
        return width

    def _launches(
        self, kernels: Sequence[Kernel], tail: bytes = b"", last: Sequence[bytes] = ()
    ) -> tuple[list[Launch], int]:
        """`tail` is appended to the `PrefixPlan`, and begins with an `OffsetsPlan`. `last` are the
        kernel's parameters after the operator's data."""
        job, box, sharing = self._job, self.box, self._sharing
        order = range(len(box.sides))
        packed, _ = self._lines.pack(order, sharing, self._depth, self._totals, job.device)
        addresses, launches, scratch_bytes = leading(0, 1), [], 0
        nodes = sharing.splits + sharing.splits // ((1 << _BRANCH_BITS) - 1)
        if sharing.splits > 1:
            addresses.append(Address(SCRATCH, len(packed)))
            node_bytes = self._lines.count * self._value_bytes
            scratch_bytes = _FIRST_NODE_BYTES + sharing.groups * nodes * node_bytes
            words = [INT64.pack(0), INT64.pack(scratch_bytes // 8)]
            blocks = divide_up(scratch_bytes // 8, 4 * THREADS)
            launches.append(Launch(kernels[1], words, leading(SCRATCH), blocks))
        packed += _PREFIXES.pack(nodes, self._height, self._steps, self._carries, self._earlier)
        if tail:
            addresses += Offsets.addresses(len(packed), 0)
        parameters = [packed + tail, job.code.data, *last]
        grid = sharing.blocks, self.threads
        launches.append(Launch(kernels[0], parameters, addresses, *grid, box.shared_bytes))
        return launches, scratch_bytes


class _Scan(_Prefixes):
    threads = 256

    def __init__(self, job: Job, volume: int, is_in_place: bool) -> None:
        super().__init__(job, volume)
        box, size = self.box, job.itemsizes[DESTINATION]
        image = box.lay_out(
            DESTINATION,
            lanes=lanes_in_pack(job.alignment, size),
            ends_run=self._lines.run_end(size),
            modulus=PACK_BYTES,
            is_held=not is_in_place,
        )
        if is_in_place:
            box.images[DESTINATION] = image._replace(start=box.images[SOURCE].start)

    def launches(self, is_inclusive: bytes) -> tuple[list[Launch], int]:
        job, sharing = self._job, self._sharing
        name = instance("scan_kernel", *job.arguments, job.alignment)
        waits = sharing.splits > 1 and sharing.boxes_per_block == 1
        # A block prefetches the input of the block whose number is this much higher.
        ahead = INT32.pack(job.device.properties.multiprocessor_count * waits)
        return self._launches(job.compile("scan.h", name, _CLEAR), last=[is_inclusive, ahead])


class _Segments(_Prefixes):
    # Each split searches the offsets once, which takes as long as several boxes.
    threads, most_steps, boxes_per_split = 128, 63, 8

    def __init__(self, job: Job, volume: int, is_in_place: bool) -> None:
        super().__init__(job, volume)
        box, pitch = self.box, job.total_bytes
        if is_in_place:
            box.pitches[DESTINATION][:] = box.pitches[SOURCE]
        else:
            for axis in box.order(SOURCE):
                box.pitches[DESTINATION][axis], pitch = pitch, pitch * box.sides[axis]
            box.images[DESTINATION] = boxes.Image(box.reserve(pitch))
        places = map(box.reserve, (8 * self._depth, 16 * CORNERS, self._row_bytes))
        self._tail = _SEGMENTS.pack(*divisor(self._steps), *places, is_in_place)

    def launches(self, offsets: Offsets) -> tuple[list[Launch], int]:
        job = self._job
        name = instance("segments_kernel", *job.arguments, offsets.type, job.alignment)
        return self._launches(job.compile("segments.h", name, _CLEAR), offsets.pack() + self._tail)


def scan(job: Job, is_inclusive: bytes) -> tuple[list[Launch], int]:
    """The launches, and their bytes of scratch."""
    size = job.itemsizes[DESTINATION]
    # If both are laid out alike, each result can overwrite its value in shared memory.
    is_in_place = (
        size == job.itemsizes[SOURCE]
        and job.addresses[0] % PACK_BYTES == job.addresses[1] % PACK_BYTES
        and all(axis.destination == axis.source for axis in job.layout.axes)
    )
    held = job.itemsizes[SOURCE] + size * (not is_in_place)
    volume = int(boxes.usual_shared_bytes(job.device) * 1.85) // held  # for half as many blocks
    plan = boxes.fit_to_shared_memory(
        job.device, volume, lambda volume: _Scan(job, volume, is_in_place)
    )
    return plan.launches(is_inclusive)


def segments(job: Job, offsets: Offsets) -> tuple[list[Launch], int]:
    is_in_place = job.total_bytes == job.itemsizes[SOURCE] and all(
        axis.source or axis.extent == 1 for axis in job.layout.axes
    )
    held = job.itemsizes[SOURCE] + job.total_bytes * (not is_in_place)
    volume = int(boxes.usual_shared_bytes(job.device) * 1.05) // held
    plan = boxes.fit_to_shared_memory(
        job.device, volume, lambda volume: _Segments(job, volume, is_in_place)
    )
    return plan.launches(offsets)
