"""Folding an array along some of its axes, in one pass or two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unigpu._algorithms import operands
from unigpu._algorithms.compiling import compile_kernels
from unigpu._algorithms.copying import copy
from unigpu._algorithms.elementwise import clamp_blocks
from unigpu._algorithms.launch_cache import LaunchCache
from unigpu._algorithms.layout import (
    DESTINATION_FIELD,
    SOURCE_FIELD,
    Axis,
    Layout,
    element_alignment,
)
from unigpu._algorithms.overlap import shares_bytes
from unigpu._algorithms.reduce_passes import Work, gpu_pass, host_pass
from unigpu._operators.cpp_types import DType, is_short_float
from unigpu._operators.definition import Definition
from unigpu._operators.descriptor import MAX_RANK
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.interop.locating import Locate
from unigpu._runtime.native.core import PreparedLaunch, extents_overlap
from unigpu._runtime.queue.stream import Stream


@dataclass(frozen=True)
class _Launches:
    """Each is called with a stream, its output and its input."""

    passes: Sequence[PreparedLaunch]
    partial_count: int
    partial_dtype: DType
    shape: tuple[int, ...]
    """The result's."""

    def run(self, stream: Stream, result: Array, values: Array) -> None:
        if len(self.passes) == 1:
            self.passes[0](stream, result, values)
        else:
            partials = values._context.scratch(self.partial_count, self.partial_dtype, stream)
            self.passes[0](stream, partials, values)
            self.passes[1](stream, result, partials)


def _axes(axis: int | Sequence[int] | None, ndim: int) -> frozenset[int]:
    if axis is None:
        return frozenset(range(ndim))
    listed = axis if isinstance(axis, Sequence) else [axis]
    if not all(isinstance(a, int | np.integer) and not isinstance(a, bool) for a in listed):
        raise TypeError(f"axis must be None, an int or a sequence of ints, not {axis!r}")
    given = [int(a) for a in listed]
    for a in given:
        if not -ndim <= a < ndim:
            raise np.exceptions.AxisError(a, ndim)
    axes = frozenset(a % ndim for a in given)
    if len(axes) < len(given):
        raise ValueError(f"axis={axis!r} names an axis twice")
    return axes


def _axis_key(axis: Any) -> object:
    """With the types, since `True` and `1.0` equal `1` but are no axes."""
    if axis is None or type(axis) is int:
        return axis
    return tuple([(type(each), each) for each in (axis if isinstance(axis, Sequence) else [axis])])


def _casts_safely(given: DType, wanted: DType) -> bool:
    if given.names is not None or wanted.names is not None:
        return given == wanted
    if given != wanted and is_short_float(given):
        given = np.dtype(np.float32)
    return bool(np.can_cast(given, wanted, "safe"))


def _dense(layout: Layout, itemsize: int) -> list[int]:
    strides = [itemsize]
    for axis in layout.axes[:-1]:
        strides.append(strides[-1] * axis.extent)
    return strides


class Reducer:
    def __init__(self, definition: Definition, locate: Locate) -> None:
        self._definition, self._locate = definition, locate
        self._label = f"{definition.name}.reduce"
        self._launches: LaunchCache[_Launches] = LaunchCache()

    def run(self, x: Any, axis: Any, out: Any, stream: Stream | None) -> Array:
        # Arrays that are laid out like those of an earlier call have passed all checks but one.
        try:
            launches = self._launches[
                x._layout, _axis_key(axis), out if out is None else out._layout
            ]
            apart = out is None or not extents_overlap(x, out)
        except (AttributeError, KeyError, TypeError):
            apart = False
        if not apart:
            return self._run_checked(x, axis, out, stream)
        context = x._context
        stream = context.resolve(stream)
        dtype = self._definition.fold.rhs
        result: Array = context.scratch(launches.shape, dtype, stream) if out is None else out
        launches.run(stream, result, x)
        return result

    def _run_checked(
        self, x: object, axis: int | Sequence[int] | None, out: object, stream: Stream | None
    ) -> Array:
        dtype = self._definition.fold.rhs
        values, stream = operands.first_operand(x, stream, self._locate, f"{self._label}: x", out)
        if values.dtype != dtype and not _casts_safely(values.dtype, dtype):
            raise TypeError(
                f"{self._label}: x has dtype {values.dtype}, which does not cast safely to {dtype}"
            )
        axes = _axes(axis, values.ndim)
        shape = tuple(extent for a, extent in enumerate(values.shape) if a not in axes)
        result = (
            values._context.scratch(shape, dtype, stream)
            if out is None
            else self._checked_output(out, shape, stream)
        )
        if result.size == 0:
            return result
        if values.size == 0:
            identity = stream.device.full((), self._definition.identity, dtype, stream=stream)
            copy(result, identity.broadcast_to(shape), stream)
        elif out is not None and shares_bytes(result, values):
            aside = values._context.scratch(shape, dtype, stream)
            self._plan(values, axis, aside, is_new=True).run(stream, aside, values)
            copy(result, aside, stream)
        else:
            self._plan(values, axis, result, is_new=out is None).run(stream, result, values)
        operands.finish(stream, x, out)
        return result

    def _checked_output(self, out: object, shape: tuple[int, ...], stream: Stream) -> Array:
        what = f"{self._label}: out"
        result = operands.other_operand(out, stream, what)
        operands.require_dtype(result.dtype, self._definition.fold.rhs, what)
        if result.shape != shape:
            raise ValueError(f"{what} has shape {result.shape}, but the result has shape {shape}")
        operands.require_writable(result, what, exclusive=True)
        return result

    def _plan(self, values: Array, axis: Any, result: Array, *, is_new: bool) -> _Launches:
        """All new results are laid out alike."""
        return self._launches.get_or_make(
            (values._layout, _axis_key(axis), None if is_new else result._layout),
            lambda: self._prepare(values, _axes(axis, values.ndim), result),
        )

    def _layouts(self, values: Array, axes: frozenset[int], result: Array) -> tuple[Layout, Layout]:
        """The kept axes, which carry the offsets, and the folded ones."""
        outputs = iter(result.strides)
        every = [
            Axis(extent, 0 if a in axes else next(outputs), stride)
            for a, (extent, stride) in enumerate(zip(values.shape, values.strides, strict=True))
        ]
        kept, folded = (
            Layout(tuple(x for a, x in enumerate(every) if (a in axes) == folds)).merged("source")
            for folds in (False, True)
        )
        rank = max(len(kept.axes), len(folded.axes))
        if rank > MAX_RANK:
            raise ValueError(
                f"{self._label}: x has {rank} axes of one sort, kept or folded, that cannot be "
                f"merged; the limit is {MAX_RANK}. Fold fewer at a time, or copy x first"
            )
        return replace(kept, source_offset=kept.source_offset + folded.source_offset), folded

    def _prepare(self, values: Array, axes: frozenset[int], result: Array) -> _Launches:
        device, total = values.device, self._definition.accumulate
        code, input_type = total.reading(values.dtype)
        code, output_type = code.reading(result.dtype)
        kept, folded = self._layouts(values, axes, result)
        first = values.ptr + kept.source_offset
        alignment = element_alignment(
            (values.dtype.itemsize, [first, *(axis.source for axis in kept.axes + folded.axes)]),
            (result.dtype.itemsize, [result.ptr, *(axis.destination for axis in kept.axes)]),
        )
        size = total.lhs.itemsize
        work = Work(
            kept, folded, first, input_type, values.dtype.itemsize, output_type, size, alignment
        )
        plan = host_pass if device.supports("host_loops") else gpu_pass
        passes = [plan(work, device.properties)]

        splits = passes[0].splits
        if splits > 1:
            dense = list(zip(kept.axes, _dense(kept, size), strict=True))
            into = Layout(tuple(a._replace(destination=s) for a, s in dense), 0, kept.source_offset)
            out_of = Layout(tuple(a._replace(source=s) for a, s in dense), kept.destination_offset)
            if kept.count == 1:
                out_of = replace(out_of, axes=(Axis(1, 0, 0),))
            second = replace(
                work,
                kept=out_of,
                folded=Layout((Axis(splits, 0, kept.count * size),)),
                input_type="WithIdentity::Rhs",
                input_bytes=size,
                is_final=True,
            )
            passes = [plan(w, device.properties) for w in (replace(work, kept=into), second)]

        names = tuple(dict.fromkeys(p.kernel for p in passes))
        kernels = compile_kernels(device, passes[0].header, code.source, names)
        prepared = [
            kernels[names.index(p.kernel)]._prepare(
                [p.pack(kept.count * size), code.data],
                [(0, DESTINATION_FIELD), (0, SOURCE_FIELD)],
                (clamp_blocks(device, p.blocks, p.threads), p.splits, 1),
                (p.threads, 1, 1),
                p.shared_bytes,
            )
            for p in passes
        ]
        return _Launches(prepared, splits * kept.count, total.lhs, result.shape)
