"""Where `cupy.linalg` differs: a singular matrix gives NaN, unless `cupyx.errstate` says raise."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from unigpu.cupy._arrays.storage import Host


class _Settings(threading.local):
    linalg = "ignore"


settings = _Settings()


def _or_nan(function: Callable[..., Any], *arrays: Host) -> Any:
    try:
        return function(*arrays)
    except np.linalg.LinAlgError:
        a = arrays[0]
        if settings.linalg == "raise" or a.ndim < 2 or a.shape[-1] != a.shape[-2]:
            raise
    if a.ndim == 2:
        return np.full_like(function(np.eye(len(a), dtype=a.dtype), *arrays[1:]), np.nan)
    parts = [x if x.ndim == a.ndim and len(x) == len(a) else [x] * len(a) for x in arrays]
    return np.stack([_or_nan(function, *each) for each in zip(*parts, strict=True)])


def cholesky(a: Host) -> Any:
    return _or_nan(np.linalg.cholesky, a)


def inv(a: Host) -> Any:
    return _or_nan(np.linalg.inv, a)


def _as_cusolver(x: Host, a: Host) -> Host:
    """It leaves the result for a single matrix in Fortran's order."""
    return np.asarray(x, order="F" if a.ndim == 2 else "C")


def solve(a: Host, b: Host) -> Any:
    return _as_cusolver(_or_nan(np.linalg.solve, a, b), a)


def eigh(a: Host, UPLO: Any = "L") -> Any:
    found = np.linalg.eigh(a, UPLO)
    return found._replace(eigenvectors=_as_cusolver(found.eigenvectors, a))


def qr(a: Host, mode: Any = "reduced") -> Any:
    found = np.linalg.qr(a, mode)
    return found._replace(Q=_as_cusolver(found.Q, a)) if hasattr(found, "Q") else found
