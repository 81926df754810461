"""Plans kernels/scan.h and segments.h. A job's first axis is the one that is folded along."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from unigpu._algorithms import boxes
from unigpu._algorithms.boxes import CORNERS, DESTINATION, SOURCE, Box, K, Wish, divisor
from unigpu._algorithms.folding import Job
from unigpu._algorithms.layout import PACK_BYTES, divide_up, lanes_in_pack
from unigpu._algorithms.lines import Lines, share_out
from unigpu._algorithms.plan import SCRATCH, SCRATCH_BYTES, THREADS, Address, Launch, leading
from unigpu._algorithms.scan_loops import Offsets
from unigpu._operators.code import instance
from unigpu._runtime.code.kernel import Kernel

# What follows the lines in `PrefixPlan`, and the offsets in `SegmentsPlan`.
_PREFIXES, _SEGMENTS = struct.Struct("=8xq4i"), struct.Struct("=iI4i")
_WORD = struct.Struct("=q")
_SHORTEST_LINE = 8
_MOST_STEPS_WITH_ENDS = 63


class _Prefixes:
    """A box, and how its lines get what comes before them."""

    def __init__(self, job: Job, volume: int, most_steps: int | None = None) -> None:
        self._job, self.threads = job, 128 if most_steps else K.get("D", {}).get("TH", 256)
        self.box = box = Box(job.layout, job.itemsizes, job.addresses)
        self._shape(volume, most_steps)
        self.lines = lines = Lines(box, 0)
        depth = max(1, min(self.threads // lines.count, lines.length // 4))
        self.steps = divide_up(lines.length, depth)
        if self.steps < lines.length:
            self.steps |= 1  # Levels side by side then read different banks.
        self.depth = divide_up(lines.length, self.steps)

        counts, limits = box.counts(), job.device.properties
        groups, self._node_bytes = math.prod(counts[1:]), lines.count * 8 * divide_up(job.total_bytes, 4)
        splits = 1
        if groups < limits.multiprocessor_count * K.get("groups", 3) or self._is_narrow:
            room = (SCRATCH_BYTES - 4096) * 3 // 4 // (groups * self._node_bytes)
            each = min(8 if most_steps else 1, math.prod(counts) // boxes.resident_blocks(job.device))
            splits = max(1, min(counts[0] // max(each, 1), room))
        self._sharing = share_out(job.device, groups, counts[0], splits, K.get("each", 1))
        self._groups = groups

        # No less than the size of a `Partial`.
        self.partial_bytes = 2 * 4 if job.total_bytes <= 4 else divide_up(job.total_bytes, 8) * 8 + 8
        self._bits = 2
        self._height = divide_up((self._sharing.splits - 1).bit_length(), self._bits)
        has_totals = self.depth > 1 or counts[0] > 1 or most_steps is not None
        row_bytes = lines.count * self.partial_bytes * has_totals
        self._totals, self._carries = box.reserve(self.depth * row_bytes), box.reserve(row_bytes)
        self._earlier = box.reserve(self._height * row_bytes)

    def _shape(self, volume: int, most_steps: int | None) -> None:
        """Unless the lines are whole and short, there are no more of them than threads."""
        box, threads = self.box, self.threads
        self._is_narrow = False
        order, extent = box.order(SOURCE), box.extents[0]
        if most_steps is None and extent <= max(volume // threads, 1):
            box.resize(0, extent)
            box.grow(volume, Wish(order), Wish(box.order(DESTINATION)))
            return
        if most_steps is not None:
            volume = min(volume, threads * most_steps)
        if order[0] == 0:
            wanted = volume // extent
            order = box.order(DESTINATION)
            if order[0] != 0 and box.strides[DESTINATION][0]:
                wanted = max(wanted, math.isqrt(volume))
        else:
            # Runs that start anywhere must be long, or else neighbours be done at the same time.
            size, lines = self._job.itemsizes[SOURCE], self._job.layout.size // extent
            enough = self._job.device.properties.multiprocessor_count * K.get("groups", 3)
            wanted = min(max(lines // enough * size, K.get("wide", 128)), K.get("widest", 512)) // size
            wanted = 1 << max(wanted, 1).bit_length() - 1
            starts = math.gcd(*self._job.addresses, box.strides[0][0], box.strides[1][0])
            self._is_narrow = starts % 64 != 0 and wanted * size < K.get("narrow", 512) and wanted < lines
            if self._is_narrow and K.get("fit", 1):
                tallest = divide_up(self._job.layout.size * 8 * divide_up(self._job.total_bytes, 4) * 3 // 2, SCRATCH_BYTES)
                wanted = max(wanted, min(volume // tallest // 8 * 8, 512 // size))
            wanted = max(volume // extent, wanted)
            wanted = min(wanted, volume // min(extent, _SHORTEST_LINE))
        box.grow(max(1, min(wanted, threads)), Wish([a for a in order if a]), Wish([]))
        most = volume // box.volume
        if most_steps is not None:
            most = min(most, threads // box.volume * most_steps)
        depth, period = threads // box.volume, max(1, 128 // self._job.itemsizes[SOURCE])
        if K.get("steps", 1) and box.volume.bit_count() > 1 and depth >= 8 and most < extent and most // depth > period:
            box.resize(0, depth * ((most // depth - 1) // period * period + 1))
        else:
            box.cut(0, max(most, 1))

    def lay_out_source(self) -> None:
        self.box.lay_out(SOURCE, ends_run=self.lines.run_end(self._job.itemsizes[SOURCE]))

    def launches(
        self, kernels: Sequence[Kernel], tail: bytes, last: Sequence[bytes], has_offsets: bool
    ) -> tuple[list[Launch], int]:
        """`tail` follows the `PrefixPlan` in the first parameter, and `last` the data."""
        job, box, sharing = self._job, self.box, self._sharing
        order = range(len(box.sides))
        packed, _ = self.lines.pack(order, sharing, self.depth, self._totals, job.device)
        addresses, launches, scratch_bytes = leading(0, 1), [], 0
        nodes = sharing.splits + sharing.splits // ((1 << self._bits) - 1)
        if sharing.splits > 1:
            addresses.append(Address(SCRATCH, len(packed)))
            scratch_bytes = 128 + self._groups * nodes * self._node_bytes
            words = [_WORD.pack(0), _WORD.pack(scratch_bytes // 8)]
            blocks = divide_up(scratch_bytes // 8, 4 * THREADS)
            launches.append(Launch(kernels[1], words, leading(SCRATCH), blocks))
        packed += _PREFIXES.pack(nodes, self._height, self.steps, self._carries, self._earlier)
        if has_offsets:
            addresses += Offsets.addresses(len(packed), 0)
        parameters = [packed + tail, job.code.data, *last]
        grid = sharing.blocks, self.threads
        launches.append(Launch(kernels[0], parameters, addresses, *grid, box.shared_bytes))
        return launches, scratch_bytes


_CLEAR = "unigpu::detail::reduction::clear_kernel"


def scan(job: Job, is_inclusive: bytes) -> tuple[list[Launch], int]:
    """The launches, and their bytes of scratch."""
    kernels = job.compile("scan.h", instance("scan_kernel", *job.arguments, job.alignment), _CLEAR)
    size = job.itemsizes[DESTINATION]
    # Then each result can take its value's place in shared memory.
    is_alike = (
        size == job.itemsizes[SOURCE]
        and job.addresses[0] % 32 == job.addresses[1] % 32
        and all(axis.destination == axis.source for axis in job.layout.axes)
    )

    def plan(volume: int) -> _Prefixes:
        prefixes = _Prefixes(job, volume)
        box, lanes = prefixes.box, lanes_in_pack(job.alignment, size)
        prefixes.lay_out_source()
        ends_run = prefixes.lines.run_end(size)
        image = box.lay_out(DESTINATION, lanes=lanes, ends_run=ends_run, is_held=not is_alike)
        if is_alike:
            box.images[DESTINATION] = image._replace(start=box.images[SOURCE].start)
        return prefixes

    held = job.itemsizes[SOURCE] + size * (not is_alike)
    volume = int(boxes.usual_shared_bytes(job.device) * K.get("fill", 1.5)) // held
    prefixes = boxes.fitted(job.device, volume, plan)
    ahead = K.get("ahead", 132) * (prefixes._sharing.splits > 1 and prefixes._sharing.boxes_per_block == 1)
    return prefixes.launches(kernels, b"", [is_inclusive, struct.pack("=i", ahead)], False)


def segments(job: Job, offsets: Offsets) -> tuple[list[Launch], int]:
    name = instance("segments_kernel", *job.arguments, offsets.type, job.alignment)
    kernels = job.compile("segments.h", name, _CLEAR)
    size = job.total_bytes
    is_in_place = size == job.itemsizes[SOURCE] and all(
        axis.source or axis.extent == 1 for axis in job.layout.axes
    )

    def plan(volume: int) -> _Prefixes:
        prefixes = _Prefixes(job, volume, _MOST_STEPS_WITH_ENDS)
        box = prefixes.box
        prefixes.lay_out_source()
        if is_in_place:
            box.pitches[DESTINATION][:] = box.pitches[SOURCE]
        else:
            pitch = size
            for axis in box.order(SOURCE):
                box.pitches[DESTINATION][axis], pitch = pitch, pitch * box.sides[axis]
            box.images[DESTINATION] = boxes.Image(box.reserve(pitch))
        places = [
            box.reserve(nbytes)
            for nbytes in (8 * prefixes.depth, 16 * CORNERS, prefixes.lines.count * prefixes.partial_bytes)
        ]
        prefixes.tail = _SEGMENTS.pack(*divisor(prefixes.steps), *places, is_in_place)
        return prefixes

    held = job.itemsizes[SOURCE] + size * (not is_in_place)
    volume = int(boxes.usual_shared_bytes(job.device) * K.get("fill", 1.05)) // held
    prefixes = boxes.fitted(job.device, volume, plan)
    return prefixes.launches(kernels, offsets.pack() + prefixes.tail, [], True)
