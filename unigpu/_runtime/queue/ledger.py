"""The objects that a driver has made, and their release at a safe moment.

The garbage collector may drop a lease under any lock, in a forked child or at exit. So a lease only
appends to a list, and the calls that release things are made here, from ordinary calls.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import call

from unigpu._runtime.native.core import (
    ContextBase,
    Lease,
    Marker,
    Once,
    Resource,
    clean_up,
    consume,
    uninterrupted,
)
from unigpu.backend.errors import Error

MOST_SPARE_EVENTS = 64

Destroy = Callable[[int], object]


class Ledger:
    def __init__(self, context: ContextBase) -> None:
        self.live: set[tuple[str, int]] = set()
        """The sort and handle of each object that the driver made and has not yet destroyed."""
        self.spare_events: dict[bool, list[tuple[int, Once]]] = {False: [], True: []}
        """Each one's handle and its release, by whether they are timing events."""
        self.slow_releases: list[Callable[[], object]] = []
        """Ones that may wait for the whole device, and so run only where a wait is expected."""
        self._context = context

    def adopt(self, sort: str, handle: int, destroy: Destroy) -> Once:
        """Counts an object that the driver has just made, and gives its release."""
        self.live.add((sort, handle))
        return Once(self._destroy, sort, handle, destroy)

    @uninterrupted
    def make(
        self, sort: str, create: Callable[[], int], destroy: Destroy, *, slow: bool = False
    ) -> Lease:
        """A lease on a new object, whose handle is the `address` of the lease's resource."""
        resource = Resource(self._context, create())
        release = self.adopt(sort, resource.address, destroy)
        resource.add_cleanup(partial(self.slow_releases.append, release) if slow else release)
        return Lease(resource)

    def record(self, stream: int, ticket: int, timing: bool) -> Marker:
        """Records an event after all that is queued on the stream."""
        marker = None
        while marker is None:
            try:
                marker = Marker(self.spare_events[timing], ticket)
            except IndexError:
                self._add_spare_event(timing)
        self._context.driver.record_event(marker.handle, stream)
        return marker

    def release(self, *, slow: bool, spare_events: int) -> None:
        """Releases what is dropped and idle. What fails to be released is kept for next time."""
        consume(self._context.released, clean_up)
        for spares in self.spare_events.values():
            consume(spares, lambda spare: spare[1](), spare_events)
        if slow:
            consume(self.slow_releases, call)

    @uninterrupted
    def _add_spare_event(self, timing: bool) -> None:
        driver = self._context.driver
        handle = driver.create_event(timing)
        self.spare_events[timing].append(
            (handle, self.adopt("event", handle, driver.destroy_event))
        )

    def _destroy(self, sort: str, handle: int, destroy: Destroy) -> None:
        # Once it is destroyed, another thread may be given the same handle.
        self.live.discard((sort, handle))
        try:
            destroy(handle)
        except Error:
            self.live.add((sort, handle))
            raise
