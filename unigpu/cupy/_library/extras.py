"""The helpers of `cupyx` and `cupyx.profiler`."""

from __future__ import annotations

import importlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unigpu.cupy import _catalog
from unigpu.cupy._arrays.array import ndarray
from unigpu.cupy._arrays.storage import Host, as_order, as_shape
from unigpu.cupy._arrays.ufuncs import ufunc
from unigpu.cupy._cuda import ranges, streams
from unigpu.cupy._cuda.pinned import alloc_pinned_memory
from unigpu.cupy._device import device, wait_for_launches
from unigpu.cupy._library import basics
from unigpu.cupy._library.linalg import settings

scatter_add, scatter_max, scatter_min = (ufunc(f).at for f in (np.add, np.maximum, np.minimum))


def rsqrt(x: Any, out: ndarray | None = None) -> Any:
    return ufunc(np.reciprocal)(ufunc(np.sqrt)(x), out=out)


def empty_pinned(shape: Any, dtype: Any = float, order: str = "C") -> Host:
    lengths = as_shape(shape)
    memory = alloc_pinned_memory(math.prod(lengths) * np.dtype(dtype).itemsize)
    return np.ndarray(lengths, dtype, memory, order=as_order(order, "C", "CF"))


def empty_like_pinned(
    a: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None
) -> Host:
    letter = as_order(order, "K")
    return empty_pinned(
        a.shape if shape is None else shape,
        a.dtype if dtype is None else dtype,
        "F" if letter == "F" or (letter != "C" and a.flags.fnc) else "C",
    )


def _zeroed(make: Callable[..., Host]) -> Callable[..., Host]:
    def zeros(*args: Any, **kwargs: Any) -> Host:
        array = make(*args, **kwargs)
        array.fill(0)
        return array

    return zeros


zeros_pinned, zeros_like_pinned = _zeroed(empty_pinned), _zeroed(empty_like_pinned)


def get_runtime_info(*, full: bool = True) -> str:
    return f"unigpu's stand-in for CuPy {_catalog.VERSION}, on {device()!r}\n"


def show_config(*, _full: bool = False) -> None:
    sys.stdout.write(get_runtime_info())


class time_range(ContextDecorator):
    def __init__(
        self,
        message: str | None = None,
        color_id: int | None = None,
        argb_color: int | None = None,
        sync: bool = False,
    ) -> None:
        if color_id is not None and argb_color is not None:
            raise ValueError("Only either color_id or argb_color can be specified")
        self.message, self.sync = message, sync

    def __call__(self, func: Any) -> Any:
        self.message = self.message or func.__name__
        return super().__call__(func)

    def __enter__(self) -> Self:
        if self.message is None:
            raise ValueError("when used as a context manager, the message argument cannot be None")
        if self.sync:
            wait_for_launches()
        ranges.RangePush(self.message)
        return self

    def __exit__(self, *exception: object) -> None:
        ranges.RangePop()
        if self.sync:
            wait_for_launches()


@dataclass
class _Times:
    name: str
    cpu_times: Host
    gpu_times: Host

    def to_str(self, show_gpu: bool = False) -> str:
        return str(self) if show_gpu else f"{self.name}: CPU {self.cpu_times.mean() * 1e6:.3f} us"

    def __str__(self) -> str:
        return f"{self.to_str()}, device {self.gpu_times.mean() * 1e6:.3f} us"


def benchmark(
    func: Callable[..., object],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
    n_repeat: int = 10000,
    *,
    name: str | None = None,
    n_warmup: int = 10,
    max_duration: float = math.inf,
    devices: object = None,
) -> _Times:
    rows: list[tuple[float, float]] = []
    start, end, spent = streams.Event(), streams.Event(), 0.0
    for turn in range(-n_warmup, n_repeat):
        start.record()
        began = time.perf_counter()
        func(*args, **(kwargs or {}))
        on_host = time.perf_counter() - began
        end.record()
        on_device = streams.get_elapsed_time(start, end) / 1000
        if turn >= 0:
            rows.append((on_host, on_device))
            if (spent := spent + max(on_host, on_device)) > max_duration:
                break
    times = np.array(rows).reshape(-1, 2).T
    return _Times(name or func.__name__, times[0], times[1:])


def geterr() -> dict[str, str | None]:
    return {**dict.fromkeys(("divide", "over", "under", "invalid")), "linalg": settings.linalg}


def seterr(*, linalg: str | None = None, **others: object) -> dict[str, str | None]:
    if linalg not in (None, "ignore", "raise") or any(v is not None for v in others.values()):
        raise NotImplementedError('CuPy sets only linalg, to "ignore" or "raise"')
    before, settings.linalg = geterr(), linalg or settings.linalg
    return before


@contextmanager
def errstate(**options: Any) -> Iterator[None]:
    before = seterr(**options)
    try:
        yield
    finally:
        seterr(**before)


def get_array_module(*args: object) -> Any:
    """For `cupyx.scipy`."""
    is_ours = basics.get_array_module(*args) is not np
    return importlib.import_module("cupyx.scipy" if is_ours else "scipy")
