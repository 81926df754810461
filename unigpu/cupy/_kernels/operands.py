"""The arrays of a generated kernel, as its `CArray`s will see them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from unigpu._runtime.arrays.array import Array
from unigpu.cupy._arrays.array import ndarray, on_device
from unigpu.cupy._kernels.launching import Argument, words

Shape = tuple[int, ...]

_MOST_BYTES_FOR_INT32 = 1 << 31


class Operand(NamedTuple):
    """An array, with the shape and the strides that the kernel is told."""

    array: Array
    shape: Shape
    strides: Shape

    @classmethod
    def of(cls, array: ndarray) -> Operand:
        return cls(on_device(array), array.shape, array.strides)

    def broadcast_to(self, shape: Shape) -> Operand:
        added = len(shape) - len(self.shape)
        kept = zip(self.shape, self.strides, shape[added:], strict=True)
        strides = (0,) * added + tuple(stride * (old == new) for old, stride, new in kept)
        return Operand(self.array, shape, strides)

    def transposed(self, axes: Sequence[int]) -> Operand:
        return Operand(self.array, pick(self.shape, axes), pick(self.strides, axes))

    @property
    def is_contiguous(self) -> bool:
        step = self.array.dtype.itemsize
        for length, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if length != 1 and stride != step:
                return False
            step *= length
        return True

    def cpp_type(self, element: str, *, is_raw: bool) -> str:
        # Only indexing by position gains from contiguity, so other layouts can share one compile.
        is_contiguous = is_raw and self.is_contiguous
        fits_int32 = self.array._high - self.array._low <= _MOST_BYTES_FOR_INT32
        return f"CArray<{element}, {len(self.shape)}, {is_contiguous:d}, {fits_int32:d}>"

    def argument(self) -> Argument:
        return Argument(words(0, math.prod(self.shape), *self.shape, *self.strides), self.array)


def pick(values: Shape, axes: Sequence[int]) -> Shape:
    return tuple(values[axis] for axis in axes)


def merge_axes(shape: Shape, operands: Sequence[Operand]) -> tuple[Shape, list[Operand]]:
    """Joins neighbouring axes along which all the operands step evenly: CuPy's `reduce_dims`."""
    if len(shape) < 2 or not operands or 0 in shape:
        return shape, list(operands)
    # CuPy joins two axes only if all is contiguous, and a kernel can see that in `_ind`.
    if len(shape) == 2 and not all(operand.is_contiguous for operand in operands):
        return shape, list(operands)
    lengths: list[int] = []
    axes: list[int] = []
    for axis in [axis for axis, length in enumerate(shape) if length != 1] or [0]:
        length = shape[axis]
        if axes and all(o.strides[axis] * length == o.strides[axes[-1]] for o in operands):
            lengths[-1], axes[-1] = lengths[-1] * length, axis
        else:
            lengths.append(length)
            axes.append(axis)
    merged = tuple(lengths)
    return merged, [Operand(o.array, merged, pick(o.strides, axes)) for o in operands]
