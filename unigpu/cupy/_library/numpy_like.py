"""CuPy's functions that NumPy lacks or defines otherwise, on NumPy's arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from unigpu._runtime.native.core import address_of
from unigpu.cupy._arrays.storage import Host, extent, require_sort_kind


def where(condition: Host, x: Any = None, y: Any = None) -> Any:
    return np.where(condition, *(each for each in (x, y) if each is not None))


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    numbers = (0, start, step) if stop is None else (start, stop, step)
    first, last, stride = (1 if each is None else np.asarray(each).item() for each in numbers)
    return np.arange(first, last, stride, dtype=dtype)


def sort(a: Host, axis: int | None = -1, kind: str | None = None) -> Host:
    require_sort_kind(kind)
    return np.sort(a, axis)


def msort(a: Host) -> Host:
    return np.sort(a, axis=0)


def in1d(ar1: Host, ar2: Host, assume_unique: bool = False, invert: bool = False) -> Host:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


def asfarray(a: Any, dtype: Any = np.float64) -> Host:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def byte_bounds(a: Host) -> tuple[int, int]:
    low, high = extent(a.shape, a.strides, a.itemsize)
    return address_of(a) + low, address_of(a) + high


def shares_memory(a: Host, b: Host, max_work: Any = "MAY_SHARE_EXACT") -> bool:
    if max_work not in ("MAY_SHARE_BOUNDS", "MAY_SHARE_EXACT"):
        raise NotImplementedError("CuPy's max_work is 'MAY_SHARE_BOUNDS' or 'MAY_SHARE_EXACT'")
    return np.may_share_memory(a, b) and (max_work == "MAY_SHARE_BOUNDS" or np.shares_memory(a, b))


def may_share_memory(a: Host, b: Host, max_work: Any = "MAY_SHARE_BOUNDS") -> bool:
    return shares_memory(a, b, max_work)
