"""CuPy's functions that SciPy defines otherwise, on NumPy's arrays."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from unigpu.cupy._arrays.storage import Host


def next_fast_len(target: int, real: bool = False) -> int:
    """cuFFT is fast for the factors 2, 3, 5 and 7. SciPy would also take 11."""
    if target < 0:
        raise ValueError(f"the target must not be negative, and is {target}")
    if not target:
        return 0
    odd = [1]
    for factor in (3, 5, 7):
        for product in odd:
            if product < target:
                odd.append(product * factor)
    return min(product << (-(-int(target) // product) - 1).bit_length() for product in odd)


def solve_triangular(a: Host, b: Host, **options: Any) -> Any:
    """If `a` is a stack of matrices, a `b` with one axis fewer is a stack of vectors."""
    solve = importlib.import_module("scipy.linalg").solve_triangular
    if a.ndim > 2 and b.ndim == a.ndim - 1:
        return solve(a, b[..., np.newaxis], **options)[..., 0]
    return solve(a, b, **options)
