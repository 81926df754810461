"""Page-locking of NumPy arrays, and the record of the ranges that are locked."""

from __future__ import annotations

import os
import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from unigpu._runtime.host_memory import address_of
from unigpu.backend.errors import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from unigpu._runtime.device import Device
    from unigpu.backend import HostRegistration


class _Range:
    """Bytes that are locked for every device of a backend, and how many blocks need them."""

    def __init__(self, device: Device, array: NDArray[Any], start: int, end: int) -> None:
        self.device, self.array, self.start, self.end = device, array, start, end
        self.users = 0


class _Registry:
    """One backend's ranges, which do not overlap."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.starts: list[int] = []
        self.ranges: dict[int, _Range] = {}

    def meeting(self, start: int, end: int) -> list[_Range]:
        first = max(bisect_right(self.starts, start) - 1, 0)
        candidates = map(self.ranges.get, self.starts[first : bisect_left(self.starts, end)])
        return [found for found in candidates if found is not None and found.end > start]

    def acquire(self, device: Device, array: NDArray[Any], start: int, end: int) -> _Range | None:
        """None for memory that was allocated pinned or managed, or that someone else locked."""
        with self.lock:
            met = self.meeting(start, end)
            kinds = [device.pointer_kind(address) for address in (start, end - 1)]
            if not met and all(kinds):
                return None
            if not met and not any(kinds):
                cast("HostRegistration", device._driver).register_host(start, end - start)
                device._lifetime.adopt("registration", start)
                met = [self.ranges.setdefault(start, _Range(device, array, start, end))]
                insort(self.starts, start)
            if not (met and met[0].start <= start and end <= met[0].end):
                raise ValueError(
                    "part of the array is pinned already and part is not: pin the whole of it "
                    "first, or leave the other block"
                )
            met[0].users += 1
            return met[0]

    def unlock_if_unused(self, locked: _Range) -> None:
        with self.lock:
            if locked.users == 0 and self.ranges.get(locked.start) is locked:
                driver = cast("HostRegistration", locked.device._driver)
                locked.device._lifetime.destroy(
                    "registration", locked.start, driver.unregister_host
                )
                del self.starts[bisect_left(self.starts, locked.start)], self.ranges[locked.start]


_registries: dict[str, _Registry] = {}
os.register_at_fork(after_in_child=_registries.clear)


def pin(device: Device, array: NDArray[Any]) -> AbstractContextManager[NDArray[Any]]:
    """What `Device.pin` does."""
    device._check_process()
    device._require("pin")
    if not isinstance(array, np.ndarray):
        raise TypeError(f"pin takes a NumPy array, not {type(array).__name__}")
    if array.dtype.hasobject:
        raise TypeError(f"cannot pin an array of {array.dtype}, which holds Python objects")
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    start = address_of(array) + sum(reach for reach in reaches if reach < 0)
    end = start + sum(map(abs, reaches)) + array.itemsize if array.nbytes else start
    if 0 < (limit := device._config.hostreg_limit) < end - start:
        raise ValueError(
            f"cannot pin {end - start:,} bytes: hostreg_limit (-hip:hostreg) is {limit:,}. "
            "Raise it, or set it to 0 for no limit."
        )
    return _pinned(device, array, start, end)


@contextmanager
def _pinned(device: Device, array: NDArray[Any], start: int, end: int) -> Iterator[NDArray[Any]]:
    registry = _registries.setdefault(device.backend, _Registry())
    locked = registry.acquire(device, array, start, end) if end > start else None
    try:
        yield array
    finally:
        if locked is not None and not device._inherited:
            with registry.lock:
                locked.users -= 1
            try:
                registry.unlock_if_unused(locked)
            except Error:  # The array stays alive until a later attempt succeeds.
                device._lifetime.slow_releases.append(partial(registry.unlock_if_unused, locked))
                raise


def edges_within(device: Device, start: int, nbytes: int) -> list[int]:
    """The offsets at which a range of host memory enters or leaves what `pin` has locked."""
    registry = _registries.get(device.backend)
    met = [] if registry is None else registry.meeting(start, start + nbytes)
    offsets = [edge - start for locked in met for edge in (locked.start, locked.end)]
    return [offset for offset in offsets if 0 < offset < nbytes]
