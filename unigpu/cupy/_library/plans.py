"""cuFFT's plans and CuPy's cache of them. A plan here is only the description of a transform."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unigpu.cupy._arrays.array import empty, ndarray, on_host
from unigpu.cupy._arrays.storage import Host, view_at
from unigpu.cupy._cuda.pools import alloc
from unigpu.cupy._missing import lacking

FORWARD = -1
# cuFFT's number for each kind of transform, and the dtypes that it takes and gives.
TYPES = {0x29: "FF", 0x2A: "fF", 0x2C: "Ff", 0x69: "DD", 0x6A: "dD", 0x6C: "Dd"}
_INVALID_SIZE = 8


class _Entered(threading.local):
    plan: _Plan | None = None


_entered = _Entered()


def get_current_plan() -> _Plan | None:
    return _entered.plan


class CuFFTError(RuntimeError):
    def __init__(self, result: int) -> None:
        self.result = result
        super().__init__(result)


class _Plan:
    shape: tuple[int, ...]
    fft_type: int
    batch: int
    last_axis: int
    last_size: int | None
    order = "C"
    gpus = None

    def _describe(self, shape: Sequence[int], fft_type: int, batch: int) -> None:
        if fft_type not in TYPES:
            raise ValueError(f"{fft_type} is no type of cuFFT's")
        if min(shape) < 1 or batch < 0:
            raise CuFFTError(_INVALID_SIZE)
        self.shape, self.fft_type, self.batch = tuple(shape), fft_type, batch
        self.work_area = alloc(0)
        self._layouts: list[tuple[Any, int, int]] = [(None, 1, 0)] * 2

    def __enter__(self) -> Self:
        _entered.plan = self
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.plan = None

    def fft(self, a: ndarray, out: ndarray, direction: int) -> None:
        """As cuFFT, it reads the memory whatever the arrays' shapes, and does not normalise."""
        source, target = self._view(a, 0), self._view(out, 1)
        axes, kinds = range(1, len(self.shape) + 1), TYPES[self.fft_type]
        if kinds[0].islower():
            target[...] = np.fft.rfftn(source, self.shape, axes)
        elif kinds[1].islower():
            target[...] = np.fft.irfftn(source, self.shape, axes, "forward")
        elif direction == FORWARD:
            target[...] = np.fft.fftn(source, self.shape, axes)
        else:
            target[...] = np.fft.ifftn(source, self.shape, axes, "forward")

    def _view(self, a: ndarray, side: int) -> Host:
        kinds, shape = TYPES[self.fft_type], list(self.shape)
        if kinds[1 - side].islower():
            shape[-1] = shape[-1] // 2 + 1
        embedding, step, distance = self._layouts[side]
        if embedding is None:
            embedding, step, distance = shape, 1, math.prod(shape)
        steps = [distance, *(step * math.prod(embedding[i + 1 :]) for i in range(len(shape)))]
        dtype = np.dtype(kinds[side])
        on_host(a)
        return view_at(a.data, (self.batch, *shape), dtype, [dtype.itemsize * s for s in steps])

    def _output(self, a: ndarray) -> tuple[tuple[int, ...], np.dtype[Any]]:
        kinds, shape = TYPES[self.fft_type], list(a.shape)
        if kinds[0] != kinds[1]:
            shape[self.last_axis] = (
                self.shape[-1] // 2 + 1 if kinds[0].islower() else self.shape[-1]
            )
        return tuple(shape), np.dtype(kinds[1])

    def get_output_array(self, a: ndarray, order: str = "C") -> ndarray:
        return empty(*self._output(a), order)

    def check_output_array(self, a: ndarray, out: ndarray) -> None:
        if (out.shape, out.dtype) != self._output(a) or not out.flags.forc:
            raise ValueError(f"out must be contiguous, with the shape and dtype {self._output(a)}")


class Plan1d(_Plan):
    def __init__(
        self, nx: int, fft_type: int, batch: int, *, devices: object = None, out: object = None
    ) -> None:
        if devices is not None:
            raise lacking("transforms on several GPUs")
        self._describe([nx], fft_type, batch)
        self.nx, self.last_axis = nx, -1


class PlanNd(_Plan):
    def __init__(
        self,
        shape: Sequence[int],
        inembed: Sequence[int] | None,
        istride: int,
        idist: int,
        onembed: Sequence[int] | None,
        ostride: int,
        odist: int,
        fft_type: int,
        batch: int,
        order: str,
        last_axis: int,
        last_size: int | None,
    ) -> None:
        self._describe(shape, fft_type, batch)
        self._layouts = [(inembed, istride, idist), (onembed, ostride, odist)]
        self.order, self.last_axis, self.last_size = order, last_axis, last_size


class PlanCache:
    """It stays empty, since NumPy needs no plans."""

    def __init__(self) -> None:
        self._size, self._memsize = 16, -1

    def clear(self) -> None:
        """There is nothing to drop."""

    def set_size(self, size: int) -> None:
        self._size = size

    def set_memsize(self, memsize: int) -> None:
        self._memsize = memsize

    def get_size(self) -> int:
        return self._size

    def get_memsize(self) -> int:
        return self._memsize

    def get_curr_size(self) -> int:
        return 0

    get_curr_memsize = get_curr_size

    def show_info(self) -> None:
        print(f"cuFFT plan cache: 0 of {self._size} plans")


_cache = PlanCache()
clear_plan_cache, show_plan_cache_info = _cache.clear, _cache.show_info
get_plan_cache_size, set_plan_cache_size = _cache.get_size, _cache.set_size
get_plan_cache_max_memsize, set_plan_cache_max_memsize = _cache.get_memsize, _cache.set_memsize


def get_plan_cache() -> PlanCache:
    return _cache
