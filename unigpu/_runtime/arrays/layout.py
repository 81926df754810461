"""NumPy's rules for shapes, dtypes and views, as arithmetic that touches no memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from unigpu._lazy import importing
from unigpu._runtime.native.core import contiguous_strides, remember_dtype

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Shape = tuple[int, ...]

MAX_RANK = 32
MAX_BYTES = 2**62


def as_integers(values: Any, what: str) -> Shape:
    """An int, or a sequence of them, as a tuple."""
    try:
        many = isinstance(values, Iterable) and getattr(values, "ndim", 1) != 0
        return tuple(map(operator.index, values if many else [values]))
    except TypeError:
        raise TypeError(f"{what} must be an int or a sequence of ints, not {values!r}") from None


def as_shape(shape: Any, itemsize: int) -> Shape:
    lengths = as_integers(shape, "a shape")
    if len(lengths) > MAX_RANK:
        raise ValueError(f"an array has at most {MAX_RANK} dimensions, not {len(lengths)}")
    if any(length < 0 for length in lengths):
        raise ValueError(f"the shape {lengths} has a negative length")
    if math.prod(filter(None, lengths)) * itemsize > MAX_BYTES:
        raise ValueError(f"the shape {lengths} is too large: the limit is 2**62 bytes")
    return lengths


def as_dtype(spec: DTypeLike) -> np.dtype[Any]:
    if isinstance(spec, str) and spec == "bfloat16":
        return bfloat16()
    dtype = np.dtype(spec)
    if dtype.hasobject:
        raise TypeError(f"{dtype!r} holds Python objects, which a device cannot use")
    if dtype.itemsize == 0:
        raise TypeError(f"{dtype!r} has no size: give it a length, as in 'S8'")
    if dtype.isbuiltin and isinstance(spec, type | str | np.dtype):
        remember_dtype(spec, dtype)
    return dtype


def bfloat16() -> np.dtype[Any]:
    try:
        with importing():
            import ml_dtypes
    except ImportError:
        raise TypeError("bfloat16 needs the package ml_dtypes: pip install ml_dtypes") from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def index(shape: Shape, strides: Shape, key: Any) -> tuple[Shape, Shape, int]:
    """The shape, strides and offset in bytes that basic indexing gives."""
    items = key if isinstance(key, tuple) else (key,)
    ellipses = sum(item is Ellipsis for item in items)
    indexed = sum(item is not None for item in items) - ellipses
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    if indexed > len(shape):
        raise IndexError(f"too many indices: {indexed} for an array of {len(shape)} dimensions")
    axes: list[tuple[int, int]] = []
    axis = offset = 0
    for item in items if ellipses else (*items, Ellipsis):
        if item is None:
            axes.append((1, 0))
        elif item is Ellipsis:
            end = axis + len(shape) - indexed
            axes += zip(shape[axis:end], strides[axis:end], strict=True)
            axis = end
        elif isinstance(item, slice):
            chosen = range(*item.indices(shape[axis]))
            # With one element or none the step means nothing, and it may be too large to store.
            step = chosen.step if len(chosen) > 1 or abs(chosen.step) <= shape[axis] else 1
            axes.append((len(chosen), strides[axis] * (step if chosen else 1)))
            offset += strides[axis] * chosen.start if chosen else 0
            axis += 1
        else:
            offset += strides[axis] * _position(item, shape[axis], axis)
            axis += 1
    if len(axes) > MAX_RANK:
        raise IndexError(f"an array has at most {MAX_RANK} dimensions, not {len(axes)}")
    return tuple(length for length, _ in axes), tuple(stride for _, stride in axes), offset


def _position(item: Any, length: int, axis: int) -> int:
    try:
        if isinstance(item, bool | np.bool_):
            raise TypeError
        position = operator.index(item)
    except TypeError:
        raise IndexError(
            f"an Array takes ints, slices, ..., None or a field name as an index, not "
            f"{type(item).__name__}: indexing gives views, and never copies"
        ) from None
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {length}")
    return position % length


def permutation(axes: Shape, rank: int) -> Shape:
    order = tuple(axis + rank if axis < 0 else axis for axis in axes)
    if sorted(order) != list(range(rank)):
        raise ValueError(f"{axes} must name each of the array's {rank} axes once")
    return order


def reshape(shape: Shape, strides: Shape, itemsize: int, wanted: Shape) -> tuple[Shape, Shape]:
    """The shape, with any -1 worked out, and the strides of the same elements in C order."""
    size, known = math.prod(shape), math.prod(length for length in wanted if length != -1)
    target = wanted
    if wanted.count(-1) == 1 and known > 0:
        target = tuple(size // known if length == -1 else length for length in wanted)
    if min(target, default=0) < 0 or math.prod(target) != size:
        raise ValueError(f"cannot reshape an array of size {size} into shape {wanted}")
    target = as_shape(target, itemsize)
    if size <= 1:
        return target, contiguous_strides(target, itemsize)
    runs = _runs(shape, strides)
    left, stride = runs.pop()
    result = []
    for length in reversed(target):
        if left == 1 and length > 1:
            left, stride = runs.pop()
        if left % length:
            raise ValueError(
                f"an array of shape {shape} and strides {strides} cannot be viewed as {target}, "
                "and reshape never copies: call copy() first"
            )
        result.append(stride)
        left, stride = left // length, stride * length
    return target, tuple(reversed(result))


def _runs(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """The length and stride of each group of neighbouring axes that acts as one."""
    runs: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if length > 1:
            outer = runs.pop()[0] if runs and runs[-1][1] == length * stride else 1
            runs.append((outer * length, stride))
    return runs


def reinterpret(shape: Shape, strides: Shape, itemsize: int, wanted: int) -> tuple[Shape, Shape]:
    """The shape and strides of the same bytes as elements of the size `wanted`."""
    if wanted == itemsize:
        return shape, strides
    if not shape or (shape[-1] != 1 and 0 not in shape and strides[-1] != itemsize):
        raise ValueError("to view a dtype of another size, the last axis must be contiguous")
    if shape[-1] * itemsize % wanted:
        raise ValueError(
            f"the last axis holds {shape[-1] * itemsize} bytes, which is not a multiple of the "
            f"new dtype's {wanted}"
        )
    return (*shape[:-1], shape[-1] * itemsize // wanted), (*strides[:-1], wanted)


def broadcast(shape: Shape, strides: Shape, target: Shape) -> Shape:
    """The strides that repeat an array to fill `target`."""
    added = len(target) - len(shape)
    if added < 0 or any(n not in (1, m) for n, m in zip(shape, target[added:], strict=True)):
        raise ValueError(f"cannot broadcast the shape {shape} to {target}")
    kept = (0 if length == 1 else stride for length, stride in zip(shape, strides, strict=True))
    return (0,) * added + tuple(kept)


def is_dense(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Whether the elements fill their range of bytes, in whatever order."""
    expected = itemsize
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1 and stride != expected:
            return False
        expected *= length
    return True
