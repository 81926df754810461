"""scan and reduce_segments: the folds that keep the order along one axis."""

from __future__ import annotations

from typing import Any

from unigpu._algorithms import loops, scan_boxes, scan_loops
from unigpu._algorithms.folding import Folding, Job, checked_axis
from unigpu._algorithms.layout import Axis, Layout, element_alignment
from unigpu._algorithms.offsets import Offsets
from unigpu._algorithms.operands import require_flag
from unigpu._algorithms.plan import LaunchPlan
from unigpu._operators.cpp_types import scalar_type
from unigpu._operators.descriptor import MAX_RANK
from unigpu._runtime.arrays.array import Array

_LARGEST_IN_A_BOX = 128


def _along(axis: int, result: Array, values: Array) -> Layout:
    """That axis first, as it is, and then the others, merged."""
    axes = list(Layout.of(values.shape, result.strides, values.strides).axes)
    first = axes.pop(axis)
    others = Layout(tuple(axes)).merged("source")
    return others._replace(axes=(first, *others.axes))


def _for_one_launch(job: Job) -> tuple[Job, tuple[Axis, ...]]:
    """What one launch covers, and the axes that are left over."""
    layout, outer = job.layout.for_one_launch(1 + MAX_RANK)
    if outer:
        job = job._replace(layout=layout, addresses=Layout(outer).aligned_like(job.addresses))
    return job, outer


def _in_loops(job: Job) -> bool:
    return loops.is_host(job.device) or job.total_bytes > _LARGEST_IN_A_BOX or not job.layout.size


class Scanner(Folding):
    """Its settings are the axis, whether it is inclusive, and the axis's type, which keeps `True`
    and `1.0` from finding the plan for axis 1."""

    name = "scan"
    works_in_place = True

    def _axis(self, settings: Any, values: Array) -> int:
        refusal = f"{self._label}: axis must be an int, not {settings[0]!r}"
        return checked_axis(settings[0], values.ndim, refusal)

    def _result_shape(self, settings: Any, *read: Array) -> tuple[int, ...]:
        self._axis(settings, read[0])
        require_flag(settings[1], "inclusive")
        return read[0].shape

    def _plan(self, settings: Any, result: Array, *read: Array) -> LaunchPlan:
        (values,) = read
        layout = _along(self._axis(settings, values), result, values)
        job, outer = _for_one_launch(self._job(layout, result, values))
        method = scan_loops if _in_loops(job) else scan_boxes
        launches, scratch_bytes = method.scan(job, bytes([bool(settings[1])]))
        return LaunchPlan(launches, scratch_bytes, outer=outer, shape=result.shape)


class SegmentReducer(Folding):
    name = "reduce_segments"

    def _result_shape(self, settings: Any, *read: Array) -> tuple[int, ...]:
        values, offsets = read
        if values.ndim == 0:
            raise ValueError(f"{self._label}: x has shape (); it must have at least one dimension")
        if offsets.size == 0:
            raise ValueError(
                f"{self._label}: offsets is empty; it must have one more entry than there are "
                "segments"
            )
        return (offsets.size - 1, *values.shape[1:])

    def _plan(self, settings: Any, result: Array, *read: Array) -> LaunchPlan:
        values, offsets = read
        job, outer = _for_one_launch(self._job(_along(0, result, values), result, values))
        first, *others = job.layout.axes
        alignment = element_alignment((offsets.dtype.itemsize, [offsets.ptr, *offsets.strides]))
        job = job._replace(alignment=min(job.alignment, alignment))
        given = Offsets(scalar_type(offsets.dtype), offsets.strides[0], offsets.size, first)
        if _in_loops(job):
            launches, scratch_bytes = scan_loops.segments(job, given)
        else:
            layout = job.layout._replace(axes=(first._replace(destination=0), *others))
            launches, scratch_bytes = scan_boxes.segments(job._replace(layout=layout), given)
        return LaunchPlan(launches, scratch_bytes, outer=outer, shape=result.shape)
