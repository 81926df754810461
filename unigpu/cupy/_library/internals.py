"""The few private helpers of CuPy's that other libraries import."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from unigpu.cupy._arrays.storage import as_axis
from unigpu.cupy._library.basics import copyto


def prod(args: Iterable[int]) -> int:
    return math.prod(args)


_normalize_axis_index = as_axis


def _normalize_axis_indices(axes: Any, ndim: int, sort_axes: bool = True) -> tuple[int, ...]:
    given = range(ndim) if axes is None else axes if np.iterable(axes) else [axes]
    found = [as_axis(axis, ndim) for axis in given]
    if len(set(found)) < len(found):
        raise ValueError("Duplicate value in 'axis'")
    return tuple(sorted(found) if sort_axes else found)


def elementwise_copy(src: Any, dst: Any, *, _where: Any = None) -> Any:
    copyto(dst, src, "unsafe", _where)
    return dst
