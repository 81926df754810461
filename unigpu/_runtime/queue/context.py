"""A device's timelines together: housekeeping, and the waits that concern them all."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from unigpu._runtime.context import Context
from unigpu._runtime.native.core import DeviceWaiter, Lease, Resource, StreamBase
from unigpu._runtime.queue.checking import checker_for
from unigpu._runtime.queue.foreign_captures import ForeignCaptures
from unigpu._runtime.queue.ledger import MOST_SPARE_EVENTS, Ledger
from unigpu._runtime.queue.timeline import Timeline
from unigpu._runtime.queue.waiting import wait_until
from unigpu.backend.errors import ClosedError, Error, KernelError, UnsupportedError


class QueueContext(Context):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.checker = checker_for(self)
        self.ledger = Ledger(self)
        self.timelines: set[Timeline] = set()
        self._foreign_captures = ForeignCaptures(self.driver)
        self._waiter = DeviceWaiter(self)

    def begin_timeline(self, stream: Resource, *, fleeting: bool = False) -> Timeline:
        """For the stream whose handle is the resource's address. It ends with the resource."""
        timeline = Timeline(
            self, stream.address, self.ledger, self.checker, self.timelines, fleeting=fleeting
        )
        stream.add_cleanup(timeline.end)
        self.timelines.add(timeline)
        return timeline

    def stream_error(self, stream: object) -> Exception:
        if not isinstance(stream, StreamBase):
            return TypeError(
                f"stream must be a unigpu Stream or None, not {type(stream).__name__}. "
                "Device.wrap_stream borrows another library's stream or a handle."
            )
        if stream._context is not self:
            return ValueError(f"the stream belongs to {stream._context.spec}, not to {self.spec}")
        return ClosedError("the stream was closed")

    # Captures

    def refuse_in_capture(self, what: str) -> None:
        """For each call that waits or that orders streams. It also raises in a forked child."""
        self.check_process()
        if self.recorder() is not None:
            raise UnsupportedError(
                f"{what} cannot be recorded in a graph, and nothing runs inside dev.capture(). "
                "Move it before or after the block."
            )

    def keep_for_capture(self, stream: int, leases: Iterable[Lease]) -> None:
        self._foreign_captures.keep(stream, leases)

    # Order and waits

    def order_after_uses(self, resource: Resource, stream: int) -> None:
        """Holds a stream of this backend until the pending work on the resource is done."""
        uses = resource.uses()
        is_captured = bool(uses) and self.is_captured(stream)
        for timeline, ticket in uses:
            if is_captured:  # A graph cannot wait for work outside it, so the host does.
                if not timeline.is_captured():
                    timeline.wait(ticket)
            elif (marker := timeline.covering(ticket)) is not None:
                self.driver.stream_wait_event(stream, marker.handle)

    def wait_for(self, lease: Lease) -> None:
        """What `Array.synchronize` does."""
        self.refuse_in_capture("a wait for an array")
        if lease.resource.exported:  # Other libraries most likely use the default stream.
            self.default_stream._timeline.stamp(lease)
        for timeline, ticket in lease.resource.uses():
            timeline.wait(ticket)

    def wait_until_idle(self) -> None:
        """The driver's wait for the whole device, which advances no timeline."""
        if self._waiter.is_forbidden(self.timelines):
            raise UnsupportedError(
                "another library is capturing a graph, and a wait for the whole device would "
                "spoil it. Wait after the capture."
            )
        if (number := self._waiter.start()) is not None:
            wait_until(partial(self._waiter.is_over, number))

    def synchronize(self) -> None:
        """What `Device.synchronize` does."""
        self.refuse_in_capture("a wait for the device")
        errors = None if self._waiter.wait_briefly(self.timelines) else self._wait_and_gather()
        if self.released or self.ended or self.ledger.slow_releases:
            self.collect(slow=True)
        if errors:
            for later in errors[1:]:
                errors[0].add_note(f"Also {type(later).__name__}: {later}")
            raise errors[0]

    def _wait_and_gather(self) -> list[Exception]:
        tickets = [(timeline, timeline.issued) for timeline in list(self.timelines)]
        errors: list[Exception] = []
        try:
            if not self.synchronizes_natively:
                # A fault is reported only once. If Ctrl-C ended our wait for `Driver.synchronize`,
                # the fault would be lost with it, so the timelines look for it first.
                for timeline, _ in tickets:
                    timeline.drain(math.inf)
            self.wait_until_idle()
        except KernelError as error:
            errors.append(error)
        except Exception:
            for timeline, _ in tickets:  # The fault that lost the device comes first.
                timeline.raise_pending()
            raise
        for timeline, ticket in tickets:
            try:
                if timeline.is_strict:
                    timeline.wait(ticket)
                elif not errors:
                    timeline.advance(ticket, None, True)
                timeline.raise_pending()
            except (KernelError, IndexError) as error:
                errors.append(error)
        return errors

    # Housekeeping

    def collect(self, *, slow: bool = False) -> None:
        """Releases what is dropped and idle. What fails to be released is kept for next time."""
        try:
            self.release(slow=slow)
        except KernelError as error:
            self.default_stream._timeline.errors.keep_fault(error)
        except Error:
            pass

    def release(self, *, slow: bool, spare_events: int = MOST_SPARE_EVENTS) -> None:
        """As `collect`, but a failure is raised."""
        if self.released:
            self.ledger.release(slow=False, spare_events=spare_events)  # This may end streams.
        if self.ended:
            self._poll_ended()
        self.ledger.release(slow=slow, spare_events=spare_events)

    def reclaim(self, *, wait: bool = False) -> None:
        """Takes back what the program dropped and the streams have finished with."""
        self._foreign_captures.release_finished()
        self.collect()
        while busy := [timeline for timeline in list(self.timelines) if timeline.dropped]:
            before = [timeline.completed for timeline in busy]
            for timeline in busy:
                if wait:
                    timeline.drain(math.inf)
                else:
                    timeline.poll()
            # What one stream has finished with may have moved on to another's list.
            if before == [timeline.completed for timeline in busy]:
                break
            if not wait and not any(t.dropped for t in list(self.timelines) if t not in busy):
                break
        self.collect()

    def _poll_ended(self) -> None:
        # It gives up after two busy ones, so that many closed streams do not slow every call.
        tries_left = 2
        with contextlib.suppress(IndexError, ValueError):  # Another thread took them first.
            while tries_left and self.ended:
                timeline = self.ended[0]
                if timeline.is_finished():
                    self.ended.remove(timeline)
                else:
                    self.ended.rotate(-1)
                    tries_left -= 1
