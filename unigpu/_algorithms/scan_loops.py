"""Plans the kernels of kernels/loop_scan.h. A job's first axis is the one that is folded along."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from unigpu._algorithms import loops
from unigpu._algorithms.folding import Job
from unigpu._algorithms.layout import divide_up, power_of_two_within
from unigpu._algorithms.offsets import Offsets
from unigpu._algorithms.plan import SCRATCH, SCRATCH_BYTES, Address, Launch, in_layout
from unigpu._operators.code import instance

# What follows the layout in `LoopPlan`.
_LOOP_TAIL = struct.Struct("=8x4q2i")
_STRIP_BYTES = 4096


def _plan(
    job: Job, template: str, types: Sequence[str], last: bytes, addresses: Sequence[Address]
) -> tuple[list[Launch], int]:
    """`last` is the kernel's last parameter."""
    device, (axis, *others) = job.device, job.layout.axes
    lines = job.layout._replace(axes=tuple(others))
    most = power_of_two_within(_STRIP_BYTES * loops.is_host(device) // job.total_bytes)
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
    addresses = [*in_layout(0, 1), *addresses, *[Address(SCRATCH, len(head))] * (splits > 1)]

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
