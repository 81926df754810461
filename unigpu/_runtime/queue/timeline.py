"""How far a stream has got, found with no event for each operation.

Each command on a stream takes the next ticket of its `Timeline` and stamps it on the resources
that it uses. An event is recorded only now and then, as a `Marker` that stands for all tickets so
far. A resource that the program drops while its last ticket is outstanding goes on the timeline's
`dropped` list, and is released when a marker that covers it is found done.

Three counters follow each other: `issued`, `completed` (known to be done, so that memory can be
reused) and `observed` (nothing is left for a wait to do or to report).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial

from unigpu._runtime.native.core import ContextBase, Marker, TimelineBase
from unigpu._runtime.queue.checking import Checker
from unigpu._runtime.queue.ledger import Ledger
from unigpu._runtime.queue.pending import PendingErrors
from unigpu._runtime.queue.waiting import wait_until
from unigpu.backend.errors import Error, KernelError, UnsupportedError

MARKER_INTERVAL = 1024
MOST_OUTSTANDING_TICKETS = 4096
MOST_DROPPED_BYTES = 1 << 30


class Timeline(TimelineBase):
    """The record of one stream's work. It outlives the stream until that work is done.

    The handle of a `fleeting` stream is known to be valid only during the program's own calls, so
    each of its commands gets a marker at once. A finished timeline takes itself out of `registry`.
    """

    errors: PendingErrors

    def __init__(
        self,
        context: ContextBase,
        handle: int,
        ledger: Ledger,
        checker: Checker,
        registry: set[Timeline],
        *,
        fleeting: bool,
    ) -> None:
        super().__init__(context, handle, PendingErrors(), checker.is_on)
        self._driver, self._ledger, self._checker = context.driver, ledger, checker
        self._registry, self.is_fleeting = registry, fleeting
        self.due = self._interval = 1 if fleeting else MARKER_INTERVAL

    # Markers

    def mark(self, *, timing: bool = False) -> Marker:
        """Records an event after all that is queued, by other libraries too."""
        with self.lock:
            self.refuse_if_captured()
            marker = self._ledger.record(self.handle, self.issued, timing)
            if marker.ticket > (self.markers[-1].ticket if self.markers else self.completed):
                self.markers.append(marker)
            return marker

    def covering(self, ticket: int) -> Marker | None:
        """An event that follows the operation, or None if there is no need to wait for it."""
        with self.lock:
            if ticket <= self.completed:
                return self.last_done
            found = None
            for marker in reversed(self.markers):
                if marker.ticket < ticket:
                    break
                found = marker
            return found or self.mark()

    # The program's waits, which raise what the stream has to report

    def wait(self, ticket: int) -> None:
        is_default = self is self.context.default_stream._timeline  # Its handle is always valid.
        if is_default and ticket == self.issued > self.completed and self.wait_briefly():
            return
        if self.errors.fault is None and (marker := self.covering(ticket)) is not None:
            self.wait_for(marker)
        self.raise_pending()

    def wait_for_all(self) -> None:
        """The caller keeps the stream open, here and in `is_done`."""
        if not self.wait_briefly():
            if self.errors.fault is not None:
                self.raise_pending()
            self.wait_for(self.mark())

    def wait_for(self, marker: Marker) -> None:
        wait_until(lambda: self.has_passed(marker))

    def has_passed(self, marker: Marker) -> bool:
        if self.errors.fault is not None:
            self.raise_pending()
        if not self._driver.event_done(marker.handle):
            return False
        self._checker.event_waited(marker.handle)
        self.advance(marker.ticket, marker, True)
        self.context.collect()
        self.raise_pending()
        return True

    def is_done(self) -> bool:
        ticket = self.issued
        if self.errors.fault is None:
            self.refuse_if_captured()
            if not self._driver.stream_done(self.handle):
                return False
            self._checker.stream_waited(self.handle)
            self.advance(ticket, None, True)
        self.raise_pending()
        return True

    def raise_pending(self) -> None:
        """Raises, once, a kernel's fault or a bad scatter index."""
        if self.errors.exist():
            with self.lock:
                error = self.errors.take()
            self.leave_if_finished()
            if error is not None:
                raise error

    # Housekeeping, which orders nothing and leaves errors for the program's next wait

    def poll(self, *, deadline: float = 0.0) -> None:
        """Looks for finished work, and waits for the oldest marker until `deadline`."""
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
        except UnsupportedError:
            pass  # Another library is capturing the stream, so this has to wait.

    def drain(self, deadline: float) -> None:
        """Waits for all that is queued."""
        ticket = self.issued
        while self.completed < ticket:
            before = self.completed
            self.poll(deadline=deadline)
            if self.completed == before:
                break

    def maintain(self) -> None:
        """Blocks only if the stream is very far behind."""
        self.due = self.issued + self._interval
        try:
            self.covering(self.issued)
            self.poll()
            if self.issued - self.completed > MOST_OUTSTANDING_TICKETS or (
                self.dropped_bytes > MOST_DROPPED_BYTES and len(self.markers) > 2
            ):
                self.poll(deadline=math.inf)
        except KernelError as error:
            self.errors.keep_fault(error)
        except Error:
            pass  # The operation itself was queued. If the failure lasts, the next wait meets it.
        self.context.collect()

    def _keeping_fault(self, call: Callable[[int], object], argument: int) -> object:
        """The driver reports a fault once, so it is kept before another thread can advance."""
        with self.lock:
            try:
                return call(argument)
            except KernelError as error:
                self.errors.keep_fault(error)
                raise

    def _oldest_marker(self) -> Marker | None:
        with self.lock:
            return self.markers[0] if self.markers else None

    # Other libraries' streams and captures

    def follow(self, stream: int) -> None:
        """Holds later work until what is now queued on a foreign stream is done."""
        if self.context.is_captured(self.handle):
            return  # Nothing runs now, and the program orders each replay.
        if self.context.is_captured(stream):
            raise UnsupportedError(
                "the array's library is capturing a graph, and work on another stream would spoil "
                "it. Queue on the capturing stream: `with dev.wrap_stream(their_stream):`"
            )
        marker = self._ledger.record(stream, 0, timing=False)
        self._driver.stream_wait_event(self.handle, marker.handle)

    def hold_back(self, streams: Iterable[int]) -> None:
        """Holds later work on foreign streams until what is now queued here is done."""
        marker = self.mark()
        for stream in streams:
            self._driver.stream_wait_event(stream, marker.handle)

    def refuse_if_captured(self) -> None:
        if self.context.is_captured(self.handle):
            raise UnsupportedError(
                "another library is capturing a graph from this stream, or from one that is "
                "ordered with it. A wait or an event would spoil that: make it after the capture."
            )

    # The end of a stream

    def end(self) -> None:
        """Lets go of the handle, after a last marker for whatever is still queued."""
        with self.lock:
            self.covering(self.issued)
            self.has_ended = True
        self.context.ended.append(self)

    def is_finished(self) -> bool:
        """For a stream that has ended: whether its work is done. Looks for that first."""
        self.poll()
        self.leave_if_finished()
        return self.completed >= self.issued

    def leave_if_finished(self) -> None:
        settled = self.observed if self.is_strict else self.completed
        if self.has_ended and settled >= self.issued and not self.errors.exist():
            self.errors.index_reports.clear()
            self.errors.own_report = None
            self._registry.discard(self)
