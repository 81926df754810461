"""Copies between any two layouts, on the kernels of apply."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from unigpu._reduction.code import Code, instance
from unigpu._reduction.elementwise import prepare_tuned
from unigpu._reduction.layout import Axis, Layout, common_alignment
from unigpu._reduction.overlap import is_same_view, shares_bytes
from unigpu._runtime.array import Array
from unigpu._runtime.stream import Stream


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
        layout = replace(layout, axes=(Axis(run.extent // word, word, word), *others))
    return layout.merged("destination").with_source_axis_second(), word


def _copy_disjoint(destination: Array, source: Array, stream: Stream) -> None:
    layout, word = _in_words(destination, source)
    dtype = np.dtype(f"V{word}")
    code = Code(instance("Copy", word), dtype, dtype)
    launch = prepare_tuned(stream.device, code, layout, destination, source, exclusive=True)
    launch(stream, destination, source)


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
    memory = stream.device._scratch((math.prod(shape),), dtype, stream)
    _copy_disjoint(
        memory._view(shape, strides, 0, dtype), array._view(shape, array.strides, 0, dtype), stream
    )
    return memory._view(array.shape, strides, 0, dtype)


def copy(destination: Array, source: Array, stream: Stream) -> None:
    if destination.nbytes == 0 or is_same_view(destination, source):
        return
    if shares_bytes(destination, source):
        source = snapshot(source, stream)
    _copy_disjoint(destination, source, stream)
