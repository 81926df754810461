"""A device's native objects: their count, and their release at a safe moment.

Finalizers only append to lists. The calls that release things are made here, from ordinary calls.
"""

from __future__ import annotations

import atexit
import contextlib
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakSet

from unigpu._runtime.native import Lease, Resource, keep_forever, stop_releasing
from unigpu._runtime.timeline import Marker, Timeline
from unigpu.backend.errors import DeviceLostError, Error, KernelError

if TYPE_CHECKING:
    from unigpu._runtime.device import Device
    from unigpu._runtime.image import LoadedImage

T = TypeVar("T")

_MOST_SPARE_EVENTS = 64
_MOST_SLOW_RELEASES = 32
_EXIT_WAIT_SECONDS = 2.0

_devices: list[Device] = []


class Lifetime:
    """The bookkeeping of one device."""

    def __init__(self, device: Device) -> None:
        self.live: set[tuple[str, int]] = set()
        """The sort and handle of each object that the driver made and has not yet destroyed."""
        self.images: WeakSet[LoadedImage] = WeakSet()
        """The modules that the program still refers to."""
        self.timelines: set[Timeline] = set()
        self.ended: deque[Timeline] = deque()
        """Those of closed streams that may still have work."""
        self.spare_events: dict[bool, list[int]] = {False: [], True: []}
        """By whether they are timing events."""
        self.slow_releases: list[Callable[[], object]] = []
        """Ones that may wait for the whole device, and so run only where a wait is expected."""
        self._device = device
        self._driver = device._driver

    def adopt(self, sort: str, handle: int) -> int:
        """Counts an object that the driver has just made."""
        self.live.add((sort, handle))
        return handle

    def destroy(self, sort: str, handle: int, destroy: Callable[[int], object]) -> None:
        # Once it is destroyed, another thread may be given the same handle.
        self.live.discard((sort, handle))
        try:
            destroy(handle)
        except Error:
            self.live.add((sort, handle))
            raise

    def lease(self, cleanup: Callable[[], object], *, slow: bool = False) -> Lease:
        """A lease on something that `cleanup` releases, once it is dropped and no work uses it."""
        resource = Resource(self._device)
        self.add_cleanup(resource, cleanup, slow=slow)
        return Lease(resource)

    def add_cleanup(
        self, resource: Resource, cleanup: Callable[[], object], *, slow: bool = False
    ) -> None:
        """A `cleanup` that raises one of our errors is tried again later."""
        step = (lambda: self.slow_releases.append(cleanup)) if slow else cleanup
        resource.cleanups = [*(resource.cleanups or ()), step]

    def record(self, stream: int, ticket: int, timing: bool) -> Marker:
        spares = self.spare_events[timing]
        try:
            handle = spares.pop()
        except IndexError:
            handle = self.adopt("event", self._driver.create_event(timing))
        marker = Marker(handle, ticket, spares)
        self._driver.record_event(handle, stream)
        return marker

    def collect(self, *, slow: bool = False) -> None:
        """Releases what is dropped and idle. What fails to be released is kept for next time."""
        try:
            self.release(slow=slow)
        except KernelError as error:
            self._device._default_stream._timeline.keep_fault(error)
        except Error:
            pass

    def release(self, *, slow: bool, spare_events: int = _MOST_SPARE_EVENTS) -> None:
        """As `collect`, but a failure is raised."""
        if self._device._released:
            _consume(self._device._released, _clean_up)
        if self.ended:
            self._poll_ended()
        for spares in self.spare_events.values():
            if len(spares) > spare_events:
                _consume(spares, self._destroy_event, keep=spare_events)
        if slow:
            _consume(self.slow_releases, lambda release: release())

    def unload_if_many(self) -> None:
        """Bounds the modules that a program piles up if it never waits for the device."""
        self.reclaim()
        self.collect(slow=len(self.slow_releases) >= _MOST_SLOW_RELEASES)

    def reclaim(self, *, wait: bool = False) -> None:
        """Takes back what the program dropped and the streams have finished with."""
        self.collect()
        while busy := [timeline for timeline in list(self.timelines) if timeline.dropped]:
            before = [timeline.completed for timeline in busy]
            for timeline in busy:
                if wait:
                    timeline.drain(float("inf"))
                else:
                    timeline.poll()
            # What one stream has finished with may have moved on to another's list.
            if before == [timeline.completed for timeline in busy]:
                break
            if not wait and not any(t.dropped for t in list(self.timelines) if t not in busy):
                break
        self.collect()

    def _poll_ended(self) -> None:
        # A few in turn, so that many closed streams that are still busy do not slow every call.
        patience = 2
        while patience and self.ended:
            try:
                timeline = self.ended.popleft()
            except IndexError:
                return
            finished = False
            try:
                finished = timeline.is_finished()
            finally:
                if not finished:
                    self.ended.append(timeline)
                    patience -= 1

    def _destroy_event(self, handle: int) -> None:
        self.destroy("event", handle, self._driver.destroy_event)


def _consume(items: list[T], release: Callable[[T], object], keep: int = 0) -> None:
    """Safe with other threads doing the same. An item whose release fails is put back."""
    while len(items) > keep:
        try:
            item = items.pop()
        except IndexError:
            return
        try:
            release(item)
        except DeviceLostError:
            pass  # It went with the device.
        except Error:
            items.append(item)
            raise


def _clean_up(resource: Resource) -> None:
    _consume(resource.cleanups or [], lambda cleanup: cleanup())
    Lease(resource)  # Dropped at once, which sends the resource to its free list if it has one.


def watch_at_exit(device: Device) -> None:
    """Gives the device's queued work a moment to finish when the process exits."""
    if not _devices:
        atexit.register(_finish)
        keep_forever(_devices)
    _devices.append(device)


def _finish() -> None:
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    stop_releasing()
    for device in _devices:
        if not device._inherited:
            with contextlib.suppress(Error, KeyboardInterrupt):
                for timeline in list(device._lifetime.timelines):
                    timeline.drain(deadline)


def open_devices() -> list[Device]:
    """Those that this process has opened."""
    return [device for device in _devices if not device._inherited]
