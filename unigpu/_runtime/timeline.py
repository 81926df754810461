"""How far a stream has got, found with no event for each operation.

Each operation on a stream takes the next ticket of its `Timeline` and stamps it on the resources
that it uses. An event is recorded only now and then, as a `Marker` that stands for all tickets so
far. A resource that the program drops while its last ticket is outstanding goes on the timeline's
`dropped` list, and is released when a marker that covers it is found done.

Three counters follow each other: `issued`, `completed` (known to be done, so that memory can be
reused) and `observed` (nothing is left for a wait to do or to report).
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from unigpu._runtime.native import TimelineBase
from unigpu._runtime.waiting import wait_until
from unigpu.backend.errors import Error, KernelError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device

MARKER_INTERVAL = 1024
MOST_OUTSTANDING_TICKETS = 4096
MOST_DROPPED_BYTES = 1 << 30


class Marker:
    """A recorded event. When nothing refers to it, its handle is kept for the next one."""

    __slots__ = ("_spares", "handle", "ticket")

    def __init__(self, handle: int, ticket: int, spares: list[int]) -> None:
        self.handle = handle
        self.ticket = ticket
        self._spares = spares

    def __del__(self) -> None:
        self._spares.append(self.handle)


class Timeline(TimelineBase):
    """The record of one stream's work. It outlives the stream until that work is done."""

    def __init__(self, device: Device, handle: int, interval: int = MARKER_INTERVAL) -> None:
        self.handle = handle
        self.due = interval
        self.fault: KernelError | None = None
        """One that polling came across, kept for the next wait."""
        self.index_report: tuple[Array, NDArray[Any]] | None = None
        self._driver = device._driver
        self._checker = device._checker
        self._lifetime = device._lifetime
        self._interval = interval
        self._lock = threading.RLock()
        self._markers: deque[Marker] = deque()
        self._last_done: Marker | None = None
        self._ended = False
        self._lifetime.timelines.add(self)

    def mark(self, *, timing: bool = False) -> Marker:
        """Records an event after all that is queued, by other libraries too."""
        with self._lock:
            marker = self._lifetime.record(self.handle, self.issued, timing)
            if marker.ticket > (self._markers[-1].ticket if self._markers else self.completed):
                self._markers.append(marker)
            return marker

    def covering(self, ticket: int) -> Marker | None:
        """An event that follows the operation, or None if there is no need to wait for it."""
        with self._lock:
            if ticket <= self.completed:
                return self._last_done
            found = None
            for marker in reversed(self._markers):
                if marker.ticket < ticket:
                    break
                found = marker
            return found or self.mark()

    def wait(self, ticket: int) -> None:
        """The program's wait for an operation. Raises what the stream has to report."""
        if self.fault is None and (marker := self.covering(ticket)) is not None:
            self.wait_for(marker)
        self.raise_news()

    def wait_for(self, marker: Marker) -> None:
        wait_until(lambda: self.has_passed(marker))

    def has_passed(self, marker: Marker) -> bool:
        """The program's look at an event. Raises what the stream has to report."""
        if self.fault is not None:
            self.raise_news()
        if not self._driver.event_done(marker.handle):
            return False
        if self._checker is not None:
            self._checker.note_event_waited(marker.handle)
        self.advance(marker.ticket, marker, observed=True)
        self._lifetime.collect()
        self.raise_news()
        return True

    def advance(self, ticket: int, marker: Marker | None = None, *, observed: bool = False) -> None:
        """Takes note that every operation up to `ticket` is done."""
        with self._lock:
            progress = ticket > self.completed
            if progress:
                self.completed = ticket
                if self._checker is not None and marker is not None:
                    self._last_done = marker  # For the checker, only the program's waits count.
            while self._markers and self._markers[0].ticket <= ticket:
                self._markers.popleft()
            if observed or (self._checker is None and not self._has_news()):
                self.observed = max(self.observed, ticket)
            if self.observed >= self.completed:
                self._last_done = None
        if progress or self.completed == self.issued:  # Ctrl-C may have cut the last call short.
            self.settle_dropped()
        self._leave_if_finished()

    def poll(self, *, deadline: float = 0.0) -> None:
        """Looks for finished work, and waits for the oldest marker until `deadline`.

        This is housekeeping: it orders nothing, and leaves errors for the program's next wait.
        """
        is_done = partial(self._keeping_fault, self._driver.event_done)
        try:
            if self.dropped or deadline:
                self._keeping_fault(self.covering, self.issued)
            while (marker := self._oldest_marker()) is not None:
                if deadline:
                    wait_until(lambda: is_done(marker.handle), deadline)
                    deadline = 0.0
                if not is_done(marker.handle):
                    break
                self.advance(marker.ticket, marker)
        except KernelError as kept:
            kept.__traceback__ = None  # Its frames would keep the caller's arrays alive.

    def _keeping_fault(self, call: Callable[[int], object], argument: int) -> object:
        """The driver reports a fault once, so it is kept before another thread can advance."""
        with self._lock:
            try:
                return call(argument)
            except KernelError as error:
                self.keep_fault(error)
                raise

    def drain(self, deadline: float) -> None:
        """Housekeeping's wait for all that is queued."""
        ticket = self.issued
        while self.completed < ticket:
            before = self.completed
            self.poll(deadline=deadline)
            if self.completed == before:
                break

    def maintain(self) -> None:
        """Called after an operation when `due`. Blocks only if the stream is very far behind."""
        self.due = self.issued + self._interval
        try:
            self.covering(self.issued)
            self.poll()
            if self.issued - self.completed > MOST_OUTSTANDING_TICKETS or (
                self.dropped_bytes > MOST_DROPPED_BYTES and len(self._markers) > 2
            ):
                self.poll(deadline=float("inf"))
        except KernelError as error:
            self.keep_fault(error)
        except Error:
            pass  # The operation itself was queued. If the failure lasts, the next wait meets it.
        self._lifetime.collect()

    def follow(self, stream: int) -> None:
        """Holds later work until what is now queued on a foreign stream is done."""
        marker = self._lifetime.record(stream, 0, timing=False)
        self._driver.stream_wait_event(self.handle, marker.handle)

    def hold_back(self, streams: Iterable[int]) -> None:
        """Holds later work on foreign streams until what is now queued here is done."""
        marker = self.mark()
        for stream in streams:
            self._driver.stream_wait_event(stream, marker.handle)

    def end(self, *, destroy: bool) -> None:
        """Lets go of the stream, after a last marker for whatever is still queued."""
        with self._lock:
            self.covering(self.issued)
            if destroy:
                self._lifetime.destroy("stream", self.handle, self._driver.destroy_stream)
            self._ended = True
        self._lifetime.ended.append(self)

    def keep_fault(self, error: KernelError) -> None:
        if self.fault is None:
            self.fault = error.with_traceback(None)

    def raise_news(self) -> None:
        """Raises, once, a kernel's fault or a bad scatter index."""
        if not self._has_news():
            return
        news: Exception | None
        with self._lock:
            news, self.fault = self.fault, None
            if news is None and self.index_report is not None and self.index_report[1][0]:
                _, index, size = self.index_report[1].tolist()
                self.index_report[1][0] = 0
                news = IndexError(
                    f"scatter index {index} is out of bounds for size {size}, "
                    "so its value was left out"
                )
        self._leave_if_finished()
        if news is not None:
            raise news

    def _has_news(self) -> bool:
        report = self.index_report
        return self.fault is not None or (report is not None and bool(report[1][0]))

    def _oldest_marker(self) -> Marker | None:
        with self._lock:
            return self._markers[0] if self._markers else None

    def _leave_if_finished(self) -> None:
        settled = self.completed if self._checker is None else self.observed
        if self._ended and settled >= self.issued and not self._has_news():
            self.index_report = None
            self._lifetime.timelines.discard(self)

    def is_finished(self) -> bool:
        """For a stream that has ended: whether its work is done. Looks for that first."""
        self.poll()
        self._leave_if_finished()
        return self.completed >= self.issued
