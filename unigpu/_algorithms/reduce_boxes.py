"""Plans kernels/reduce.h. A job's first `kept` axes are kept, and its others folded."""

from __future__ import annotations

import math
import struct

from unigpu._algorithms import boxes
from unigpu._algorithms.boxes import DESTINATION, SOURCE, Box, WantedAxes
from unigpu._algorithms.folding import Job
from unigpu._algorithms.layout import divide_up, power_of_two_within
from unigpu._algorithms.lines import Lines, share_out
from unigpu._algorithms.partials import Partials
from unigpu._algorithms.plan import SCRATCH, THREADS, Launch, in_layout, leading
from unigpu._operators.code import instance
from unigpu._runtime.code.kernel import Kernel

# What follows the lines in `ReducePlan`, and the layout in `DirectPlan`.
_TAIL, _DIRECT = struct.Struct("=q6i16s16s"), struct.Struct("=q4i")

# A longer chain of additions into one float loses accuracy that NumPy's pairwise sum keeps.
_LONGEST_CHAIN = 2048
# Locating a line and storing its total cost a thread as much as folding this many elements.
_SHORTEST_LINE = 16
# A block goes through about this many boxes in the time that a second launch costs.
_BOXES_WORTH_A_LAUNCH = 3
# In that time `direct_kernel`, which uses no boxes, goes through this many elements.
_MOST_DIRECT = 1 << 17
# Several waves of blocks leave less of the device idle at the end of a launch. But each split
# writes partial results, so it should have this many bytes of input for each byte of those.
_WAVES, _INPUT_PER_PARTIAL = 4, 256


class _Shape:
    """A box, and how its threads share it."""

    def __init__(self, job: Job, kept: int, volume: int) -> None:
        self.box = box = Box(job.layout, job.itemsizes, job.addresses)
        order, extents = box.order(SOURCE), box.extents
        folded = range(kept, len(extents))
        axis = max(folded, key=lambda a: min(extents[a], _SHORTEST_LINE))
        values = math.prod(extents[kept:])
        is_short = values * THREADS <= volume
        if is_short:
            for a in folded:
                box.resize(a, extents[a])
        box.grow(volume, WantedAxes(order, 3), WantedAxes([axis]))
        self.lines = lines = Lines(box, axis)
        box.lay_out(SOURCE, ends_run=lines.run_end(job.itemsizes[SOURCE]))
        self.results = math.prod(box.sides[:kept])
        self.kept_axes = [a for a in lines.axes if a < kept]
        self.other_axes = [a for a in lines.axes if a >= kept]
        self.depth, self.totals, self.combs = 1, 0, 0
        # With many short folds, a thread takes a comb: several results that lie `teeth` apart.
        if is_short and self.results >= 2 * THREADS:
            combed = max(self.kept_axes, key=box.sides.__getitem__)
            teeth = divide_up(box.sides[combed], 8 if job.total_bytes <= 16 else 1)
            box.combed, self.combs = (combed, teeth), self.results // box.sides[combed] * teeth
            self.kept_axes[self.kept_axes.index(combed)] = -1
            return
        self.depth = max(1, min(THREADS // lines.count, lines.length // 4))
        self.totals = box.reserve(lines.count * self.depth * job.total_bytes)
        pitch = 1
        for a in self.kept_axes + self.other_axes:
            box.pitches[DESTINATION][a], pitch = pitch, pitch * box.sides[a]


def _direct(kernel: Kernel, job: Job, source: int, threads: int) -> Launch:
    """For one folded axis. A block takes few results, so that every multiprocessor gets work."""
    *axes, folded = job.layout.axes
    kept = job.layout._replace(axes=tuple(axes))
    results, room = kept.size, boxes.usual_shared_bytes(job.device) // job.total_bytes
    threads = min(threads, power_of_two_within(room))
    width = results // (2 * job.device.properties.multiprocessor_count)
    width = min(power_of_two_within(max(width, 4 * threads // folded.extent)), threads)
    plan = kept.pack() + _DIRECT.pack(folded.source, folded.extent, width, source == SCRATCH, 0)
    addresses = in_layout(0, source)
    grid = divide_up(results, width), threads
    return Launch(kernel, [plan, job.code.data], addresses, *grid, threads * job.total_bytes)


def reduce(job: Job, kept: int) -> tuple[list[Launch], int]:
    """The launches, and their bytes of scratch."""
    device = job.device
    names = [
        instance(f"{name}_kernel", *job.arguments, job.alignment) for name in ("reduce", "direct")
    ]
    in_boxes, direct = job.compile("reduce.h", *names)
    volume = boxes.usual_shared_bytes(device) * 3 // 2 // job.itemsizes[SOURCE]
    shape = boxes.fit_to_shared_memory(device, volume, lambda volume: _Shape(job, kept, volume))
    box, partials = shape.box, Partials(job, kept)
    counts = box.counts()
    groups, per_group = math.prod(counts[:kept]), math.prod(counts[kept:])
    splits = 1
    if per_group > _BOXES_WORTH_A_LAUNCH:
        resident = boxes.resident_blocks(device)
        cheap = job.input_bytes // (_INPUT_PER_PARTIAL * partials.split_bytes)
        splits = min(divide_up(resident * _WAVES, groups), per_group // 2)
        splits = max(min(splits, cheap), min(divide_up(resident, groups), per_group))
        splits = min(max(splits, divide_up(per_group, _LONGEST_CHAIN)), partials.most_splits)
    sharing = share_out(device, groups, per_group, splits)

    is_split = sharing.splits > 1
    if is_split and job.layout.size <= _MOST_DIRECT and len(counts) == kept + 1:
        return [_direct(direct, job, 1, min(1024, device.properties.max_threads_per_block))], 0
    if is_split:
        box.layout = partials.first_layout()
    order = [*range(kept, len(counts)), *range(kept)]
    packed, listed = shape.lines.pack(order, sharing, shape.depth, shape.totals, device)
    combed, teeth = box.combed or (0, 0)
    lines_per_result = shape.lines.count // shape.results
    sizes = shape.results, shape.combs, order.index(combed), teeth, lines_per_result
    lists = listed(shape.kept_axes), listed(shape.other_axes)
    parameters = [packed + _TAIL.pack(partials.split_bytes, *sizes, 0, *lists), job.code.data]
    addresses = leading(SCRATCH if is_split else 0, 1)
    launch = Launch(in_boxes, parameters, addresses, sharing.blocks, THREADS, box.shared_bytes)
    if not is_split:
        return [launch], 0
    second = _direct(direct, partials.second_job(sharing.splits), SCRATCH, THREADS)
    return [launch, second], sharing.splits * partials.split_bytes
