"""Folding an array along some of its axes, in one pass or two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from unigpu._algorithms import loops, reduce_boxes, reduce_loops
from unigpu._algorithms.folding import Folding, checked_axis
from unigpu._algorithms.layout import Axis, Layout
from unigpu._algorithms.plan import LaunchPlan
from unigpu._operators.descriptor import MAX_RANK
from unigpu._runtime.arrays.array import Array

_LARGEST_IN_A_BOX = 2048


def axis_key(axis: Any) -> object:
    """A key for the plan cache. It holds the types, since `True` and `1.0` equal `1` but must be
    refused."""
    if axis is None or type(axis) is int:
        return axis
    is_list = isinstance(axis, Sequence) and not isinstance(axis, str | bytes)
    return tuple([(type(each), each) for each in (axis if is_list else [axis])])


def _axes(key: Any, ndim: int) -> frozenset[int]:
    if key is None:
        return frozenset(range(ndim))
    listed = [key] if type(key) is int else [each for _, each in key]
    shown = tuple(listed) if len(listed) > 1 else next(iter(listed), ())
    refusal = f"axis must be None, an int or a sequence of ints, not {shown!r}"
    axes = frozenset([checked_axis(axis, ndim, refusal) for axis in listed])
    if len(axes) < len(listed):
        raise ValueError(f"axis={shown!r} names an axis twice")
    return axes


class Reducer(Folding):
    """Its settings are an `axis_key`."""

    name = "reduce"

    def _result_shape(self, settings: Any, *read: Array) -> tuple[int, ...]:
        axes = _axes(settings, read[0].ndim)
        return tuple([extent for a, extent in enumerate(read[0].shape) if a not in axes])

    def _layout(self, values: Array, axes: frozenset[int], result: Array) -> tuple[Layout, int]:
        """The kept axes and then the folded ones, and how many are kept."""
        outputs = iter(result.strides)
        sorts: tuple[list[Axis], list[Axis]] = [], []
        for a, (extent, stride) in enumerate(zip(values.shape, values.strides, strict=True)):
            sorts[a in axes].append(Axis(extent, 0 if a in axes else next(outputs), stride))
        kept, folded = [Layout(tuple(sort)).merged("source") for sort in sorts]
        rank = max(len(kept.axes), len(folded.axes))
        if rank > MAX_RANK:
            raise ValueError(
                f"{self._label}: x has {rank} axes of one sort, kept or folded, that cannot be "
                f"merged; the limit is {MAX_RANK}. Fold fewer at a time, or copy x first"
            )
        offsets = kept.destination_offset, kept.source_offset + folded.source_offset
        return Layout(kept.axes + folded.axes, *offsets), len(kept.axes)

    def _plan(self, settings: Any, result: Array, *read: Array) -> LaunchPlan:
        (values,) = read
        layout, kept = self._layout(values, _axes(settings, values.ndim), result)
        job = self._job(layout, result, values)
        in_loops = loops.is_host(job.device) or job.total_bytes > _LARGEST_IN_A_BOX
        method = reduce_loops if in_loops else reduce_boxes
        return LaunchPlan(*method.reduce(job, kept), shape=result.shape)
