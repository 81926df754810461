"""Whether strided arrays share bytes, with each other or with themselves."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.native.core import extents_overlap

# The exact question is NP-complete. Past this effort the answer is taken to be yes.
_MAX_WORK: Any = 100_000


def _region(
    address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int
) -> SimpleNamespace:
    interface = {
        "version": 3,
        "data": (address, True),
        "shape": tuple(shape),
        "strides": tuple(strides),
        "typestr": f"|V{itemsize}",
    }
    return SimpleNamespace(__array_interface__=interface)


def _intersect(a: SimpleNamespace, b: SimpleNamespace) -> bool:
    # NumPy only does arithmetic on these addresses, which the host may be unable to read.
    try:
        return bool(np.shares_memory(np.asarray(a), np.asarray(b), max_work=_MAX_WORK))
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
