"""CuPy's functions that NumPy lacks or defines otherwise, on NumPy's arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from unigpu.cupy._arrays.storage import Host


def where(condition: Host, x: Any = None, y: Any = None) -> Any:
    return np.where(condition, *(each for each in (x, y) if each is not None))


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Host:
    ends = [np.asarray(each).item() for each in ((0, start) if stop is None else (start, stop))]
    return np.arange(*ends, 1 if step is None else np.asarray(step).item(), dtype=dtype)


def sort(a: Host, axis: int | None = -1, kind: str | None = None) -> Host:
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    return np.sort(a, axis)
