"""The few private helpers of CuPy's that other libraries import."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from unigpu.cupy._library.basics import copyto


def prod(args: Iterable[int]) -> int:
    return math.prod(args)


def _normalize_axis_index(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def _normalize_axis_indices(axes: Any, ndim: int, sort_axes: bool = True) -> tuple[int, ...]:
    given = range(ndim) if axes is None else axes if np.iterable(axes) else [axes]
    found = [_normalize_axis_index(axis, ndim) for axis in given]
    if len(set(found)) < len(found):
        raise ValueError("Duplicate value in 'axis'")
    return tuple(sorted(found) if sort_axes else found)


def elementwise_copy(src: Any, dst: Any, *, _where: Any = None) -> Any:
    copyto(dst, src, "unsafe", _where)
    return dst
