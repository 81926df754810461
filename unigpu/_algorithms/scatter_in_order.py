"""Plans the deterministic scatter: kernels/sort.h and scatter_in_order.h."""

from __future__ import annotations

import struct

from unigpu._algorithms import boxes, loops
from unigpu._algorithms.layout import divide_up
from unigpu._algorithms.plan import INT32, REPORT, SCRATCH, Address, Launch, LaunchPlan, leading
from unigpu._algorithms.scatter_job import Job
from unigpu._operators.code import instance

# What follows the `ScatterPlan` in `SortPlan`.
_SORT = struct.Struct("=4q6i")
_DIVISOR = struct.Struct("=iI")
_ENTRY_BYTES, _DIGIT_BITS = 8, 8
# Longer inputs go in batches, one after the other. That keeps the order, and bounds the scratch.
_MOST_POSITION_BITS = 26
_STRETCH = 2048  # updates in a block
_LARGEST_SORTED = 2048
_SUM_COUNTS = "unigpu::detail::reduction::sum_counts_kernel"


def _in_turn(job: Job) -> LaunchPlan:
    """Each thread owns some bins, and goes through all the indices."""
    name = instance("scatter_in_turn_kernel", job.update, *job.inputs)
    (kernel,) = job.compile("scatter_rows.h", name)
    workers = min(loops.splits_wanted(job.device, 16 * job.values.size, 4), job.bins.shape[0])
    parameters = [job.pack(count=job.indices.size), job.apply.data, job.row.pack()]
    grid = loops.grid(job.device, max(workers, 1))
    return LaunchPlan([Launch(kernel, parameters, leading(0, 1, 2, REPORT), *grid)])


def plan_in_order(job: Job) -> LaunchPlan:
    device, size = job.device, job.apply.rhs.itemsize
    if loops.is_host(device) or size > _LARGEST_SORTED:
        return _in_turn(job)
    index, value = job.inputs
    count_digits, sum_counts, move_entries, apply_runs = job.compile(
        "scatter_in_order.h",
        instance("count_digits_kernel", index, job.alignment),
        _SUM_COUNTS,
        instance("move_entries_kernel", index, job.alignment),
        instance("apply_runs_kernel", job.update, value),
    )
    bin_bits = max(job.bins.shape[0] - 1, 1).bit_length()
    position_bits = min(_MOST_POSITION_BITS, 63 - bin_bits)
    passes = divide_up(bin_bits, _DIGIT_BITS)
    digit_bits = divide_up(bin_bits, passes)
    batch, limits = min(job.indices.size, 1 << position_bits), device.properties
    blocks = divide_up(batch, _STRETCH)
    counts = min(passes, 2) * batch * _ENTRY_BYTES
    totals = counts + (4 * blocks << digit_bits)

    row = job.row
    width = min(row.size, max(1, 256 // size))
    height = max(
        1, min(boxes.usual_shared_bytes(device) // (_ENTRY_BYTES + width * size), _STRETCH // width)
    )
    shared_bytes = (height + 1) * _ENTRY_BYTES + height * width * size
    shape = [row.pack(), INT32.pack(height), _DIVISOR.pack(*boxes.divisor(width))]
    columns = min(divide_up(row.size, width), loops.MOST_SPLITS)

    launches = []
    for first in range(0, job.indices.size, batch):
        count = min(batch, job.indices.size - first)
        head = job.pack(first=first, count=count, per_block=_STRETCH)
        addresses = leading(0, 1, 2, REPORT) + [
            Address(SCRATCH, len(head) + 8 * k) for k in range(4)
        ]
        for number in range(passes + 1):
            buffers = [(number + k) % 2 * batch * _ENTRY_BYTES for k in (1, 0)]
            shift = position_bits + number * digit_bits
            sizes = position_bits, shift, digit_bits, number == 0, blocks, 0
            plan = head + _SORT.pack(*buffers, counts, totals, *sizes)
            if number < passes:
                launch = Launch(count_digits, [plan], addresses, blocks, limits.warp_size)
                launches += [
                    launch,
                    launch._replace(kernel=sum_counts, blocks=1 << digit_bits),
                    launch._replace(kernel=move_entries, shared_bytes=_STRETCH * _ENTRY_BYTES),
                ]
        parameters = [plan, job.apply.data, *shape]
        launch = Launch(apply_runs, parameters, addresses, divide_up(count, height))
        launches.append(launch._replace(shared_bytes=shared_bytes, grid_rows=columns))
    return LaunchPlan(launches, totals + 4 * ((1 << _DIGIT_BITS) + 1))
