"""Streams and events."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from unigpu._runtime.dlpack_numbers import CUDA, CUDA_LEGACY_STREAM, CUDA_PER_THREAD_STREAM
from unigpu._runtime.native.core import ArrayBase, Lease, Marker, Resource, StreamBase
from unigpu._runtime.queue.context import QueueContext
from unigpu._runtime.queue.timeline import Timeline
from unigpu.backend.errors import UnsupportedError


class Stream(StreamBase):
    """A queue of work that runs in order, while the program goes on.

    Queued work keeps its arrays and modules alive. Made by `Device.create_stream`. Within
    `with stream:`, it is what `stream=None` means on its device, for this thread.
    """

    def __init__(self, lease: Lease, timeline: Timeline) -> None:
        self._context, self._lease, self._timeline = lease.resource.context, lease, timeline

    def __repr__(self) -> str:
        state = "closed" if self._lease is None else hex(self._timeline.handle)
        return f"<unigpu.Stream {state} on {self._context.spec}>"

    @property
    def handle(self) -> int:
        """The vendor's handle, which is valid until the stream is closed or dropped."""
        self._claim()
        return self._timeline.handle

    @property
    def is_done(self) -> bool:
        """Whether all queued work is done. Never blocks, and raises what a wait would."""
        _open = self._claim()
        return self._timeline.is_done()

    def record(self, *, timing: bool = False) -> Event:
        """A new event that is done when the work queued so far is. Does not block."""
        _open = self._claim()
        self._context.refuse_in_capture("an event")
        return Event(self, self._timeline.mark(timing=bool(timing)), bool(timing))

    def wait(self, event_or_stream: Event | Stream) -> None:
        """Holds later work until an event, or the work now queued on another stream, is done.

        Does not block, unless the other belongs to another backend: then the host waits for it.
        """
        _open = self._claim()
        self._context.refuse_in_capture("a stream's wait")
        event = event_or_stream.record() if isinstance(event_or_stream, Stream) else event_or_stream
        if not isinstance(event, Event):
            raise TypeError(
                f"wait takes a unigpu Event or Stream, not {type(event).__name__}. "
                "Device.wrap_stream borrows another library's stream."
            )
        if event._context.backend == self._context.backend:
            self._timeline.refuse_if_captured()
            self._context.driver.stream_wait_event(self._timeline.handle, event.handle)
        else:
            event.synchronize()

    def synchronize(self) -> None:
        """Blocks until the queued work is done.

        Raises `KernelError` if a kernel faulted, and `IndexError` for a bad index in a scatter.
        """
        _open = self._claim()
        self._context.refuse_in_capture("a wait for a stream")
        self._timeline.wait_for_all()

    def retain(self, obj: object) -> None:
        """Keeps `obj` alive until the work queued so far is done. Call it after the launch.

        An `Array` also counts as in use by that work, as if it had been an argument. Inside a
        capture, the graph keeps `obj`.
        """
        _open = self._claim()
        (self._context.recorder() or self)._keep(lease_on(self._context, obj))

    def close(self) -> None:
        """Gives the stream up without blocking. Queued work still completes.

        Later use raises `ClosedError`. Closing the default stream does nothing.
        """
        if self is not self._context.default_stream:
            self._lease = None
            if not self._context.inherited:
                self._context.collect()

    @property
    def __cuda_stream__(self) -> Any:
        if self._context.gpu_dlpack_type != CUDA:
            raise AttributeError(f"a stream of {self._context.spec} has no __cuda_stream__")
        return lambda: (0, self.handle)

    def _refuse_host_operand(self, what: str) -> None:
        """A call with a host array waits for its work, which a recorded call cannot do."""
        if self._is_recorded():
            raise UnsupportedError(
                f"{what} is a host array, so the call would wait for its work, which cannot be "
                'recorded in a graph. Use an Array, with kind="pinned" if the host must see it.'
            )

    def _keep(self, *leases: Lease) -> None:
        timeline = self._timeline
        if self._recording is not None:
            self._recording.keep(leases)
        elif self._is_recorded():
            self._context.keep_for_capture(timeline.handle, leases)
        else:
            # If a marker is due, it is recorded before the stamp. Just after it, the marker would
            # release `leases` too early for a launch that the caller queues next.
            if timeline.issued + 1 >= timeline.due:
                timeline.maintain()
            timeline.stamp(*leases)


def lease_on(context: QueueContext, obj: object) -> Lease:
    """A lease that keeps `obj` alive, whatever it is."""
    if isinstance(obj, ArrayBase):
        return obj._lease
    return Lease(Resource(context, 0, obj.nbytes if isinstance(obj, np.ndarray) else 0, obj))


class Event:
    """A point in a stream. Made by `Stream.record`."""

    __slots__ = ("__weakref__", "_context", "_marker", "_timeline", "_timing")

    def __init__(self, stream: Stream, marker: Marker, timing: bool) -> None:
        self._context = stream._context
        self._timeline = stream._timeline
        self._marker = marker
        self._timing = timing

    def __repr__(self) -> str:
        return f"<unigpu.Event {self._marker.handle:#x} on {self._context.spec}>"

    @property
    def handle(self) -> int:
        """The vendor's handle, which is valid while this object lives."""
        self._context.check_process()
        return self._marker.handle

    @property
    def is_done(self) -> bool:
        """Whether the work before the event is done. Never blocks, and raises what a wait would."""
        self._context.check_process()
        return self._timeline.has_passed(self._marker)

    def synchronize(self) -> None:
        """Blocks until the work before the event is done. Raises as `Stream.synchronize` does."""
        self._context.refuse_in_capture("a wait for an event")
        self._timeline.wait_for(self._marker)

    def elapsed_ms(self, *, since: Event) -> float:
        """The device's time from `since` to this event. Blocks until both are done.

        Raises `ValueError` unless both come from `record(timing=True)` on one device.
        """
        if not isinstance(since, Event):
            raise TypeError(f"since must be an Event, not {type(since).__name__}")
        if not (self._timing and since._timing):
            raise ValueError("elapsed_ms needs two events made by record(timing=True)")
        if since._context is not self._context:
            raise ValueError(
                f"the events belong to different devices, {since._context.spec} and "
                f"{self._context.spec}"
            )
        since.synchronize()
        self.synchronize()
        return self._context.driver.elapsed_ms(since.handle, self.handle)


def open_default_stream(context: QueueContext) -> None:
    context.default_stream = _open(context, Lease(Resource(context, context.info.default_stream)))


def create_stream(context: QueueContext, priority: int = 0, *, blocking: bool = False) -> Stream:
    """A `blocking` stream is ordered with the default stream both ways."""
    context.check_process()
    priority, driver = max(-(2**31), min(operator.index(priority), 2**31 - 1)), context.driver
    context.collect()
    create = partial(driver.create_stream, priority, blocking)
    return _open(context, context.ledger.make("stream", create, driver.destroy_stream))


def wrap_stream(context: QueueContext, obj: Any) -> Stream:
    context.check_process()
    if isinstance(obj, Stream):
        if obj._context is not context or obj._lease is None:
            raise context.stream_error(obj)
        return obj
    handle, default = _foreign_handle(obj), context.default_stream
    # HIP has the same name for its legacy stream, though some of its calls crash on it.
    if handle in (0, default.handle) or (context.gpu_dlpack_type and handle == CUDA_LEGACY_STREAM):
        return default
    context.collect()
    # Nothing keeps a bare handle valid, and the per-thread stream is another one on each thread.
    fleeting = isinstance(obj, int | np.integer) or handle == CUDA_PER_THREAD_STREAM
    return _open(context, Lease(Resource(context, handle, 0, obj)), fleeting=fleeting)


def _open(context: QueueContext, lease: Lease, *, fleeting: bool = False) -> Stream:
    return Stream(lease, context.begin_timeline(lease.resource, fleeting=fleeting))


def _foreign_handle(obj: Any) -> int:
    if (protocol := getattr(obj, "__cuda_stream__", None)) is not None:
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise ValueError(f"version {version} of __cuda_stream__ is not supported, only 0")
    else:  # PyTorch and CuPy on ROCm, and their older releases.
        handle = getattr(obj, "cuda_stream", getattr(obj, "ptr", obj))
    if isinstance(obj, bool | ArrayBase) or not isinstance(handle, int | np.integer):
        raise TypeError(
            f"wrap_stream takes another library's stream or an int handle, not {type(obj).__name__}"
        )
    if not 0 <= handle < 2**64:
        raise ValueError(f"{handle} is not a stream handle")
    return int(handle)
