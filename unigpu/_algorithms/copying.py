"""Copies and conversions between any two layouts, on the kernels of apply."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from unigpu._algorithms.elementwise import plan_update
from unigpu._algorithms.layout import Axis, Layout, common_alignment, layout_of
from unigpu._algorithms.overlap import is_same_view, shares_bytes
from unigpu._algorithms.plan import LaunchPlan, PlanCache
from unigpu._operators.code import OperatorCode, instance
from unigpu._operators.cpp_types import includes_for, is_number, stored_type
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.native.core import extents_overlap
from unigpu._runtime.queue.stream import Stream

_plans = PlanCache()


def _in_words(destination: Array, source: Array) -> tuple[Layout, int]:
    """The layout in the widest words that fit, so that five kernels serve every dtype."""
    layout = Layout.of(
        (destination.dtype.itemsize, *destination.shape),
        (1, *destination.strides),
        (1, *source.strides),
    ).merged("destination")
    run, *others = layout.axes
    word = 1
    if run[1:] == (1, 1):
        word = common_alignment(
            [
                run.extent,
                destination.ptr + layout.destination_offset,
                source.ptr + layout.source_offset,
                *(stride for axis in others for stride in axis[1:]),
            ]
        )
        layout = layout._replace(axes=(Axis(run.extent // word, word, word), *others))
    return layout.merged("destination").with_source_axis_second(), word


def _check_conversion(to: np.dtype[Any], given: np.dtype[Any]) -> None:
    if not (is_number(to) and is_number(given)):
        raise TypeError(
            f"a device cannot convert {given} to {to}, but only between bools and numbers in the "
            "machine's byte order. Convert what to_numpy() gives."
        )
    if given.kind == "c" and to.kind not in "cb":
        message = "casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=6)


def _conversion(to: np.dtype[Any], given: np.dtype[Any]) -> OperatorCode:
    source = includes_for(to, given) + "#include <unigpu/reduction/conversion.h>\n"
    name = instance("Conversion", stored_type(to), stored_type(given))
    return OperatorCode(name, to, given, source, reads_lhs=False)


def _plan(destination: Array, source: Array, stream: Stream) -> LaunchPlan:
    if destination.dtype == source.dtype:
        layout, word = _in_words(destination, source)
        dtype = np.dtype(f"V{word}")
        code = OperatorCode(instance("Copy", word), dtype, dtype, reads_lhs=False)
    else:
        layout = layout_of(destination, source.strides)
        code = _conversion(destination.dtype, source.dtype)
    return plan_update(stream.device, code, layout, destination, source, exclusive=True)


def _copy_disjoint(destination: Array, source: Array, stream: Stream) -> None:
    plan = _plans.get_or_make(
        lambda: _plan(destination, source, stream), stream._context, destination, source
    )
    plan.run(stream, destination, source)


def snapshot_strides(array: Array) -> tuple[int, ...]:
    """Dense strides with the same order of axes, in which broadcast axes stay broadcast."""
    strides, nbytes = [0] * array.ndim, array.dtype.itemsize
    for axis in sorted(range(array.ndim), key=lambda axis: abs(array.strides[axis])):
        if array.strides[axis] and array.shape[axis] > 1:
            strides[axis], nbytes = nbytes, nbytes * array.shape[axis]
    return tuple(strides)


def snapshot(array: Array, stream: Stream) -> Array:
    """A copy of a source that is about to be overwritten."""
    strides, dtype = snapshot_strides(array), array.dtype
    shape = tuple(extent if step else 1 for extent, step in zip(array.shape, strides, strict=True))
    memory = stream.device._context.scratch(math.prod(shape), dtype, stream)
    _copy_disjoint(
        memory._view(shape, strides, 0, dtype), array._view(shape, array.strides, 0, dtype), stream
    )
    return memory._view(array.shape, strides, 0, dtype)


def copy(destination: Array, source: Array, stream: Stream) -> None:
    """The runtime's `CopyEngine`."""
    if destination.dtype != source.dtype:
        _check_conversion(destination.dtype, source.dtype)
    if destination.nbytes == 0:
        return
    if extents_overlap(destination, source):
        if is_same_view(destination, source) and destination.dtype == source.dtype:
            return
        if shares_bytes(destination, source):
            source = snapshot(source, stream)
    _copy_disjoint(destination, source, stream)
