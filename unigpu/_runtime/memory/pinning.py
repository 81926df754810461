"""Page-locking of NumPy arrays, and the record of the ranges that are locked."""

from __future__ import annotations

import os
import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from operator import attrgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from unigpu._runtime.native.core import Lease, Resource, address_of, uninterrupted
from unigpu._runtime.queue.context import QueueContext
from unigpu._runtime.queue.shutdown import open_contexts
from unigpu.backend import HostRegistration
from unigpu.backend.errors import DeviceLostError, DriverError, Error, UnsupportedError

_START = attrgetter("start")


class _Range:
    """Bytes that are locked for every device of a backend, and the blocks that need them.

    It is listed, and keeps its array alive, from before the driver locks it until after the driver
    has let go. So no exception can leave memory locked that NumPy has freed.
    """

    def __init__(self, context: QueueContext, array: NDArray[Any], start: int, end: int) -> None:
        self.context, self.array, self.start, self.end = context, array, start, end
        self.users: set[object] = set()

    def lock(self) -> None:
        driver = cast(HostRegistration, self.context.driver)
        try:
            driver.register_host(self.start, self.end - self.start)
        except DriverError as error:
            if self.array.flags.writeable and not isinstance(self.array, np.memmap):
                raise
            what = "a mapped file" if self.array.flags.writeable else "read-only memory"
            raise UnsupportedError(
                f"{self.context.spec} cannot page-lock {what} ({error}). Copy the array with "
                'dev.asarray, or map its file with mode="c".'
            ) from error


class _Registry:
    """One backend's ranges, in order. They do not overlap."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.ranges: list[_Range] = []

    def overlapping(self, start: int, end: int) -> list[_Range]:
        """Takes no lock, whose holder may be waiting for the device."""
        ranges = self.ranges.copy()
        first = max(bisect_right(ranges, start, key=_START) - 1, 0)
        candidates = ranges[first : bisect_left(ranges, end, key=_START)]
        return [found for found in candidates if found.end > start]

    @uninterrupted
    def acquire(self, wanted: _Range, user: object) -> None:
        """Leaves alone what was allocated pinned or managed, and what someone else locked."""
        start, end, context = wanted.start, wanted.end, wanted.context
        with self._lock:
            for stale in self.overlapping(start, end):
                self._unlock_if_unused(stale)
            met = self.overlapping(start, end)
            kinds = [context.pointer_kind(address) for address in (start, end - 1)]
            if not met and all(kinds):
                return
            if not met and not any(kinds):
                insort(self.ranges, wanted, key=_START)
                wanted.lock()
                met = [wanted]
            if not (met and met[0].start <= start and end <= met[0].end):
                raise ValueError(
                    "part of the array is pinned already and part is not: pin the whole of it "
                    "first, or leave the other block"
                )
            met[0].users.add(user)

    @uninterrupted
    def release(self, wanted: _Range, user: object) -> None:
        """Safe after an `acquire` that failed."""
        if wanted.context.inherited:
            return
        for locked in self.overlapping(wanted.start, wanted.end):
            locked.users.discard(user)
            try:
                self._unlock_if_unused(locked)
            except Error:  # The array stays alive until a later attempt succeeds.
                wanted.context.ledger.slow_releases.append(partial(self._unlock_if_unused, locked))
                raise

    def _unlock_if_unused(self, locked: _Range) -> None:
        with self._lock:
            if not locked.users and locked in self.overlapping(locked.start, locked.end):
                with suppress(DeviceLostError):  # The lock went with the device.
                    if locked.context.pointer_kind(locked.start) is not None:
                        cast(HostRegistration, locked.context.driver).unregister_host(locked.start)
                del self.ranges[bisect_left(self.ranges, locked.start, key=_START)]


registries: dict[str, _Registry] = {}
os.register_at_fork(after_in_child=registries.clear)


def pin(context: QueueContext, array: NDArray[Any]) -> AbstractContextManager[NDArray[Any]]:
    """What `Device.pin` does."""
    context.check_process()
    context.require("pin")
    if not isinstance(array, np.ndarray):
        raise TypeError(f"pin takes a NumPy array, not {type(array).__name__}")
    if array.dtype.hasobject:
        raise TypeError(f"cannot pin an array of {array.dtype}, which holds Python objects")
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    start = address_of(array) + sum(reach for reach in reaches if reach < 0)
    end = start + sum(map(abs, reaches)) + array.itemsize if array.nbytes else start
    if 0 < (limit := context.config.hostreg_limit) < end - start:
        raise ValueError(
            f"cannot pin {end - start:,} bytes: hostreg_limit (-hip:hostreg) is {limit:,}. "
            "Raise it, or set it to 0 for no limit."
        )
    return _pinned(_Range(context, array, start, end))


@contextmanager
def _pinned(wanted: _Range) -> Iterator[NDArray[Any]]:
    context = wanted.context
    registry, user = registries.setdefault(context.backend, _Registry()), object()
    if registry.overlapping(wanted.start, wanted.end):  # Perhaps an interrupted block left it.
        context.reclaim()
        context.collect(slow=True)
    ended_well = False
    try:
        if wanted.end > wanted.start:
            registry.acquire(wanted, user)
        yield wanted.array
        ended_well = True
    finally:
        _leave(wanted, partial(registry.release, wanted, user), ended_well)


@uninterrupted
def _leave(wanted: _Range, release: Callable[[], None], ended_well: bool) -> None:
    """Unlocks the range now, or later if queued work may still use it. That happens when Ctrl-C has
    ended a call's wait for its work on the array."""
    context = wanted.context
    peers = [each for each in open_contexts() if each.backend == context.backend]
    busy = [t for peer in peers for t in list(peer.timelines) if t.completed < t.issued]
    dropped = [resource for timeline in busy for resource in timeline.dropped]
    is_in_use = any(wanted.start <= resource.address < wanted.end for resource in dropped)
    if not busy or (ended_well and not is_in_use):
        release()
        return
    later = Lease(Resource(context))
    later.resource.add_cleanup(partial(context.ledger.slow_releases.append, release))
    for timeline in busy:
        later.resource.outlast(timeline)


def edges_within(context: QueueContext, start: int, nbytes: int) -> list[int]:
    """The offsets at which a range of host memory enters or leaves what `pin` has locked."""
    registry = registries.get(context.backend)
    if registry is None or not registry.ranges:
        return []
    met = registry.overlapping(start, start + nbytes)
    offsets = [edge - start for locked in met for edge in (locked.start, locked.end)]
    return [offset for offset in offsets if 0 < offset < nbytes]
