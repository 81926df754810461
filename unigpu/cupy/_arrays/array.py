"""`cupy.ndarray`, and the ways between it, NumPy and a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.host_views import host_view
from unigpu.cupy._device import device, settle


class ndarray:
    def __init__(self, shape: Any, dtype: DTypeLike = float) -> None:
        self._array = device().empty(shape, dtype, kind="managed")
        self.shape, self.dtype, self.size = self._array.shape, self._array.dtype, self._array.size
        self.strides, self.ndim = self._array.strides, self._array.ndim

    def get(self) -> NDArray[Any]:
        return on_host(self).copy()


def on_host(a: ndarray) -> NDArray[Any]:
    settle()
    return host_view(a._array)


def on_device(a: ndarray) -> Array:
    return a._array


def from_host(host: NDArray[Any]) -> ndarray:
    result = empty(host.shape, host.dtype)
    np.copyto(on_host(result), host)
    return result


def empty(shape: Any, dtype: DTypeLike) -> ndarray:
    return ndarray(shape, dtype)
