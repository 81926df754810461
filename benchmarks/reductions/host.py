"""`lhs += rhs` of 2^24 elements on the cpu backend beside NumPy, in milliseconds."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable, Iterator

import numpy as np

import unigpu


def _milliseconds(run: Callable[[], object]) -> float:
    return 1e3 * statistics.median(timeit.repeat(run, number=1, repeat=9))


def _measure(dtype: str, transposed: bool) -> tuple[float, float]:
    device, op = unigpu.device("cpu"), unigpu.reduction("sum", dtype)
    lhs, rhs = (np.random.default_rng(0).random((2, 4096, 4096)) * 100).astype(dtype)
    left, right = device.asarray(lhs), device.asarray(rhs)
    if transposed:
        rhs, right = rhs.T, right.T

    def run() -> None:
        op.apply(left, right)
        left.synchronize()

    run()
    if not np.array_equal(left.to_numpy(), lhs + rhs):
        raise SystemExit(f"the cpu backend gave a wrong sum of {dtype}")
    return _milliseconds(run), _milliseconds(lambda: np.add(lhs, rhs, out=lhs))


def rows() -> Iterator[tuple[str, float, float]]:
    for transposed in (False, True):
        for dtype in ("uint8", "float32", "float64"):
            name = f"{'transposed' if transposed else 'contiguous'} {dtype}"
            yield name, *_measure(dtype, transposed)
