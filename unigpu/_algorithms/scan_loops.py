"""Plans the kernels of kernels/loop_scan.h. A job's first axis is the one that is folded along."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from unigpu._algorithms import loops
from unigpu._algorithms.elementwise import LAYOUT_ADDRESSES
from unigpu._algorithms.folding import Job
from unigpu._algorithms.layout import Axis, divide_up
from unigpu._algorithms.plan import REPORT, SCRATCH, SCRATCH_BYTES, Address, Launch
from unigpu._operators.code import instance

# `OffsetsPlan`, and what follows the layout in `LoopPlan`.
_OFFSETS, _LOOP_TAIL = struct.Struct("=16x4q"), struct.Struct("=8x4q2i")
_STRIP_BYTES = 4096


class Offsets(NamedTuple):
    """Those of reduce_segments, which are its plans' third operand."""

    type: str
    stride: int
    size: int
    axis: Axis

    def pack(self) -> bytes:
        return _OFFSETS.pack(self.stride, self.size, self.axis.extent, self.axis.destination)

    @staticmethod
    def addresses(offset: int, parameter: int) -> list[Address]:
        return [Address(2, offset, parameter), Address(REPORT, offset + 8, parameter)]


def _plan(
    job: Job, template: str, types: Sequence[str], last: bytes, addresses: Sequence[Address]
) -> tuple[list[Launch], int]:
    """`last` is the kernel's last parameter."""
    device, (axis, *others) = job.device, job.layout.axes
    lines = job.layout._replace(axes=tuple(others))
    most = loops.power_of_two_within(_STRIP_BYTES * loops.is_host(device) // job.total_bytes)
    name = instance(template, *job.arguments, *types, job.alignment, most)
    (kernel,) = job.compile("loop_scan.h", name)

    is_across = 0 < abs(others[0].source) < abs(axis.source)
    width = min(most, others[0].extent) if is_across else 1
    workers = min(loops.workers(device, job.input_bytes), divide_up(lines.size, width))
    split_bytes = lines.size * job.total_bytes
    wanted = min(loops.splits_wanted(device, job.input_bytes, workers), math.isqrt(axis.extent))
    splits = max(1, min(wanted, SCRATCH_BYTES // split_bytes, loops.MOST_SPLITS))
    steps = divide_up(axis.extent, splits) or 1
    splits = divide_up(axis.extent, steps) or 1

    head = lines.pack()
    addresses = [*LAYOUT_ADDRESSES, *addresses, *[Address(SCRATCH, len(head))] * (splits > 1)]

    def launch(rows: int, *, writes_partials: bool) -> Launch:
        parameters = [head + _LOOP_TAIL.pack(*axis, steps, width, writes_partials), job.code.data]
        grid = loops.grid(device, workers)
        return Launch(kernel, [*parameters, last], addresses, *grid, grid_rows=rows)

    first = [launch(splits - 1, writes_partials=True)] if splits > 1 else []
    return [*first, launch(splits, writes_partials=False)], (splits - 1) * split_bytes


def scan(job: Job, is_inclusive: bytes) -> tuple[list[Launch], int]:
    """The launches, and their bytes of scratch."""
    return _plan(job, "loop_scan_kernel", [], is_inclusive, [])


def segments(job: Job, offsets: Offsets) -> tuple[list[Launch], int]:
    addresses = offsets.addresses(0, 2)
    return _plan(job, "loop_segments_kernel", [offsets.type], offsets.pack(), addresses)
