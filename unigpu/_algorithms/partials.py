"""The partial results of a reduce that takes two passes."""

from __future__ import annotations

from unigpu._algorithms.folding import Job
from unigpu._algorithms.layout import Axis, Layout
from unigpu._algorithms.plan import SCRATCH_BYTES


class Partials:
    """The folded axes are cut into splits, whose results lie densely, one split after the other.

    The job's first `kept` axes are kept, and its others folded.
    """

    def __init__(self, job: Job, kept: int) -> None:
        self._job, self.kept = job, kept
        self._strides = [job.total_bytes]
        for axis in job.layout.axes[:kept]:
            self._strides.append(self._strides[-1] * axis.extent)
        self.split_bytes = self._strides.pop()
        self.results = self.split_bytes // job.total_bytes
        self.most_splits = max(1, max(SCRATCH_BYTES, job.input_bytes // 100) // self.split_bytes)

    def first_layout(self) -> Layout:
        """From the input into the first split."""
        layout = self._job.layout
        kept = [
            Axis(a.extent, s, a.source) for a, s in zip(layout.axes, self._strides, strict=False)
        ]
        return Layout((*kept, *layout.axes[self.kept :]), 0, layout.source_offset)

    def second_job(self, splits: int) -> Job:
        """From all splits into the result."""
        job = self._job
        kept = [a._replace(source=s) for a, s in zip(job.layout.axes, self._strides, strict=False)]
        return job._replace(
            layout=Layout(
                (*kept, Axis(splits, 0, self.split_bytes)), job.layout.destination_offset
            ),
            types=(job.types[0], f"{job.code.name}::Rhs"),
            itemsizes=(job.itemsizes[0], job.total_bytes),
        )
