"""Whether strided arrays share bytes, with each other or with themselves."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.host_views import numpy_at
from unigpu._runtime.arrays.layout import Shape
from unigpu._runtime.native.core import extents_overlap

# The exact question is NP-complete. Past this effort the answer is taken to be yes.
_MAX_WORK: Any = 100_000


def _region(address: int, shape: Shape, strides: Shape, itemsize: int) -> NDArray[Any]:
    """The host may be unable to read it, so NumPy must only do arithmetic on its addresses."""
    return numpy_at(address, shape, strides, f"|V{itemsize}", readonly=True)


def _intersect(a: NDArray[Any], b: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=_MAX_WORK))
    except (np.exceptions.TooHardError, OverflowError):
        return True


def shares_bytes(a: Array, b: Array) -> bool:
    return extents_overlap(a, b) and _intersect(
        *(_region(x.ptr, x.shape, x.strides, x.dtype.itemsize) for x in (a, b))
    )


def is_same_view(a: Array, b: Array) -> bool:
    """Whether each element of `a` is the same element of `b`."""
    return (a.ptr, a.shape, a.dtype.itemsize) == (b.ptr, b.shape, b.dtype.itemsize) and all(
        extent == 1 or x == y for extent, x, y in zip(a.shape, a.strides, b.strides, strict=True)
    )


def _is_nested(array: Array) -> bool:
    """Whether each axis steps over all of the faster ones, as in every slice and transpose."""
    span = array.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < span:
            return False
        span += stride * (extent - 1)
    return True


def overlaps_itself(array: Array) -> bool:
    if array.size == 0 or _is_nested(array):
        return False
    shape, strides, itemsize = array.shape, array.strides, array.dtype.itemsize
    # Two elements that collide differ first along some axis, and can be shifted together until
    # one of them has index 0 there.
    return any(
        _intersect(
            _region(array.ptr, (1, *shape[k + 1 :]), strides[k:], itemsize),
            _region(array.ptr + strides[k], (shape[k] - 1, *shape[k + 1 :]), strides[k:], itemsize),
        )
        for k in range(len(shape))
        if shape[k] > 1
    )
