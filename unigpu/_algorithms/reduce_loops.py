"""Plans kernels/loop_reduce.h. A job's first `kept` axes are kept, and its others folded."""

from __future__ import annotations

import math
import struct

from unigpu._algorithms import loops
from unigpu._algorithms.folding import Job
from unigpu._algorithms.layout import Layout, divide_up, power_of_two_within
from unigpu._algorithms.partials import Partials
from unigpu._algorithms.plan import SCRATCH, Launch, in_layout
from unigpu._operators.code import instance
from unigpu._runtime.code.kernel import Kernel

# What follows the layouts in `LoopReducePlan`.
_TAIL = struct.Struct("=3q4i")
# The size of the kernel's `Cascade` of totals, which must fit a thread's stack.
_LEVELS = 6
_LEVEL_BYTES = 8192


def _most_totals(job: Job) -> int:
    """How many a thread keeps side by side."""
    return power_of_two_within(_LEVEL_BYTES * loops.is_host(job.device) // job.total_bytes)


def _kernel_name(job: Job) -> str:
    levels = _LEVELS if loops.is_host(job.device) and job.total_bytes <= _LEVEL_BYTES else 1
    return instance("loop_reduce_kernel", *job.arguments, job.alignment, _most_totals(job), levels)


class _Pass:
    def __init__(self, job: Job, partials: Partials, most_splits: int) -> None:
        self._job, self._partials = job, partials
        device, most, steps = job.device, _most_totals(job), job.layout.size // partials.results
        across, along = job.layout.axes[0], job.layout.axes[partials.kept]
        self._is_along = (abs(along.source) or math.inf) <= (abs(across.source) or math.inf)
        # The inner loop follows the axis with the smaller stride, unless that is too short to
        # vectorise well and the other is not.
        inner, outer = (along, across) if self._is_along else (across, along)
        if inner.extent < 16 <= outer.extent:
            self._is_along = not self._is_along
        depth = min(most, 256, power_of_two_within(along.extent // 4))
        self._width, self._depth = (1, depth) if self._is_along else (min(most, across.extent), 1)

        strips = divide_up(partials.results, self._width)
        self._workers = min(loops.workers(device, job.input_bytes), strips)
        splits = min(loops.splits_wanted(device, job.input_bytes, self._workers), math.isqrt(steps))
        splits = max(splits, divide_up(steps, self._depth * 4 ** (_LEVELS + 1)))
        splits = min(splits, most_splits, loops.MOST_SPLITS)
        self._steps_per_split = divide_up(steps, splits * self._depth) * self._depth
        self.splits = divide_up(steps, self._steps_per_split)

    def launch(self, kernel: Kernel, layout: Layout, destination: int, source: int) -> Launch:
        job, partials = self._job, self._partials
        kept, folded = layout.axes[: partials.kept], layout.axes[partials.kept :]
        packed = layout._replace(axes=kept).pack() + Layout(folded).pack()
        sizes = self._width, self._depth, self._is_along, 0
        packed += _TAIL.pack(self.splits, self._steps_per_split, partials.split_bytes, *sizes)
        addresses = in_layout(destination, source)
        grid = loops.grid(job.device, self._workers)
        return Launch(kernel, [packed, job.code.data], addresses, *grid, grid_rows=self.splits)


def reduce(job: Job, kept: int) -> tuple[list[Launch], int]:
    """The launches, and their bytes of scratch."""
    partials = Partials(job, kept)
    first = _Pass(job, partials, partials.most_splits)
    second = partials.second_job(first.splits)
    # Both are compiled at once, so that no other shape needs another compile.
    kernels = job.compile("loop_reduce.h", *dict.fromkeys(map(_kernel_name, (job, second))))
    if first.splits == 1:
        return [first.launch(kernels[0], job.layout, 0, 1)], 0
    launches = [
        first.launch(kernels[0], partials.first_layout(), SCRATCH, 1),
        _Pass(second, partials, 1).launch(kernels[-1], second.layout, 0, SCRATCH),
    ]
    return launches, first.splits * partials.split_bytes
