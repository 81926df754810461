"""What tasks need of the runtime. No other module of this package imports it or looks inside it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Container, Hashable
from contextvars import ContextVar
from types import CodeType

from unigpu._runtime.config import MOST_STREAMS as MOST_STREAMS
from unigpu._runtime.config import Config as Config
from unigpu._runtime.device import Device as Device
from unigpu._runtime.native.core import use_in_this_context
from unigpu._runtime.native.core import yield_processor as yield_processor
from unigpu._runtime.queue.stream import Event as Event
from unigpu._runtime.queue.stream import Stream as Stream
from unigpu._runtime.queue.stream import create_stream
from unigpu._runtime.queue.waiting import wait_until as wait_until

task_stream: ContextVar[Stream | None] = ContextVar("unigpu_task_stream", default=None)


def begin_task(stream: Stream) -> None:
    """Makes it the task's stream and what `stream=None` means, for as long as the context lasts."""
    task_stream.set(stream)
    use_in_this_context(stream)


def config_of(device: Device) -> Config:
    return device._context.config


def is_inherited(device: Device) -> bool:
    """Whether it was opened before a fork, in the parent."""
    return device._context.inherited


def check_process(device: Device) -> None:
    """Raises `ForkError` if the device is inherited."""
    device._context.check_process()


def device_of(event: Event) -> Device:
    return event._context.default_stream.device


def timeline_of(event_or_stream: Event | Stream) -> Hashable:
    """The same object for a stream and for the events that were recorded on it."""
    return event_or_stream._timeline


def position_of(event: Event) -> int:
    """Of two events on one timeline, the one with the lower position is done first."""
    return event._marker.ticket


def has_unraised_fault(stream: Stream) -> bool:
    return stream._timeline.errors.fault is not None


class ReopenableStream:
    """Holds a new `stream`, which is ordered with the default stream both ways."""

    def __init__(self, device: Device) -> None:
        self.stream = create_stream(device._context, blocking=True)
        self._lease = self.stream._lease

    def reopen(self) -> None:
        """Undoes `stream.close()`, unless `close` was called here."""
        self.stream._lease = self._lease

    def close(self) -> None:
        self._lease = None
        self.stream.close()


def make_current(device: Device) -> None:
    """For our own threads: saves a switch in every call, and steers the libraries in a body."""
    device._context.make_current()


def wait_until_idle(device: Device) -> None:
    """Blocks until all work is done, and leaves each stream's errors with it where it can."""
    if device.backend != "cpu":
        device._context.wait_until_idle()
        return
    # The driver's wait could consume the fault of a task that has just started. The cpu survives a
    # fault, so that task would then succeed. Draining our own streams avoids this, and is enough,
    # since no other library has streams on the cpu.
    for timeline in list(device._context.timelines):
        ticket = timeline.issued
        while timeline.completed < ticket:
            timeline.drain(math.inf)
        if (marker := timeline.covering(ticket)) is not None:
            device._context.checker.event_waited(marker.handle)


def raise_fault(device: Device, *, except_on: Container[Hashable]) -> None:
    """Raises a kernel's fault that no wait has yet raised, unless its timeline is excepted."""
    for timeline in list(device._context.timelines):
        if timeline.errors.fault is not None and timeline not in except_on:
            timeline.raise_pending()


def waiting_functions(device: Device) -> set[CodeType]:
    """A thread that stays long in one call of any of these is waiting for the device."""
    methods = inspect.getmembers(type(device._context.driver), inspect.isfunction)
    return {wait_until.__code__, *(method.__code__ for _, method in methods)}
