"""Streams and events."""

from __future__ import annotations

import operator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from unigpu._runtime.dlpack import CUDA, CUDA_LEGACY_STREAM, CUDA_PER_THREAD_STREAM
from unigpu._runtime.native import ArrayBase, Lease, Resource, StreamBase
from unigpu._runtime.timeline import MARKER_INTERVAL, Marker, Timeline
from unigpu.backend.errors import ClosedError

if TYPE_CHECKING:
    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device


class Stream(StreamBase):
    """A queue of work that runs in order, while the program goes on.

    Queued work keeps its arrays and modules alive. Made by `Device.create_stream`.
    """

    def __init__(
        self,
        device: Device,
        handle: int,
        *,
        owned: bool = False,
        owner: object = None,
        interval: int = MARKER_INTERVAL,
    ) -> None:
        self._device = device
        self._timeline = Timeline(device, handle, interval)
        self._lease = device._lifetime.lease(partial(self._timeline.end, destroy=owned))
        self._lease.resource.owner = owner

    def __repr__(self) -> str:
        state = "closed" if self._lease is None else hex(self._timeline.handle)
        return f"<unigpu.Stream {state} on {self._device._spec}>"

    @property
    def device(self) -> Device:
        """The device that runs its work."""
        return self._device

    @property
    def handle(self) -> int:
        """The vendor's handle, which is valid until the stream is closed or dropped."""
        self._claim()
        return self._timeline.handle

    @property
    def is_done(self) -> bool:
        """Whether all queued work is done. Never blocks, and raises what a wait would."""
        _open, timeline, device = self._claim(), self._timeline, self._device
        ticket = timeline.issued
        if timeline.fault is None:
            if not device._driver.stream_done(timeline.handle):
                return False
            if device._checker is not None:
                device._checker.note_stream_waited(timeline.handle)
            timeline.advance(ticket, observed=True)
        timeline.raise_news()
        return True

    def record(self, *, timing: bool = False) -> Event:
        """A new event that is done when the work queued so far is. Does not block."""
        _open = self._claim()
        return Event(self, self._timeline.mark(timing=bool(timing)), bool(timing))

    def wait(self, event_or_stream: Event | Stream) -> None:
        """Holds later work until an event, or the work now queued on another stream, is done.

        Does not block, unless the other belongs to another backend: then the host waits for it.
        """
        _open = self._claim()
        event = event_or_stream.record() if isinstance(event_or_stream, Stream) else event_or_stream
        if not isinstance(event, Event):
            raise TypeError(
                f"wait takes a unigpu Event or Stream, not {type(event).__name__}. "
                "Device.wrap_stream borrows another library's stream."
            )
        if event._device.backend == self._device.backend:
            self._device._driver.stream_wait_event(self._timeline.handle, event.handle)
        else:
            event.synchronize()

    def synchronize(self) -> None:
        """Blocks until the queued work is done.

        Raises `KernelError` if a kernel faulted, and `IndexError` for a bad index in a scatter.
        """
        _open = self._claim()
        if self._timeline.fault is not None:
            self._timeline.raise_news()
        self._timeline.wait_for(self._timeline.mark())

    def retain(self, obj: object) -> None:
        """Keeps `obj` alive until the work queued so far is done. Call it after the launch.

        An `Array` also counts as in use by that work, as if it had been an argument.
        """
        _open, timeline = self._claim(), self._timeline
        # A marker is not to fall between this and a launch that follows at once.
        if timeline.issued + 1 >= timeline.due:
            timeline.maintain()
        timeline.stamp(self._lease_on(obj))

    def close(self) -> None:
        """Gives the stream up without blocking. Queued work still completes.

        Later use raises `ClosedError`. Closing the default stream does nothing.
        """
        if self is not self._device._default_stream:
            self._lease = None
            if not self._device._inherited:
                self._device._lifetime.collect()

    @property
    def __cuda_stream__(self) -> Any:
        if self._device._dlpack_types[0] != CUDA:
            raise AttributeError(f"a stream of {self._device._spec} has no __cuda_stream__")
        return lambda: (0, self.handle)

    @property
    def _index_report(self) -> Array:
        """Three int64 in pinned memory, {flag, index, size}, that a kernel sets for a bad index."""
        timeline = self._timeline
        if timeline.index_report is None:
            report = self._device._bookkeeping_array(3, np.int64, "pinned")
            fields = np.asarray(report)
            fields[:] = 0
            with timeline._lock:
                timeline.index_report = timeline.index_report or (report, fields)
        return timeline.index_report[0]

    def _claim(self) -> Lease:
        """The handle stays valid while the result is held, even if another thread closes it."""
        self._device._check_process()
        lease = self._lease
        if lease is None:
            raise ClosedError("the stream was closed")
        return lease

    def _lease_on(self, obj: object) -> Lease:
        if isinstance(obj, ArrayBase):
            return obj._lease
        nbytes = obj.nbytes if isinstance(obj, np.ndarray) else 0
        return Lease(Resource(self._device, 0, nbytes, obj))

    def _using(self, *objects: object) -> Operation:
        """`with stream._using(array, ndarray) as handle:` goes round calls that queue work."""
        return Operation(self, [self._lease_on(obj) for obj in objects])


class Operation:
    """Keeps a stream and some resources valid while work is queued, and then records their use."""

    __slots__ = ("_leases", "_open", "_timeline")

    def __init__(self, stream: Stream, leases: list[Lease]) -> None:
        self._open = stream._claim()
        self._timeline = stream._timeline
        self._leases = leases

    def __enter__(self) -> int:
        return self._timeline.handle

    def __exit__(self, *exception: object) -> None:
        self._timeline.stamp(*self._leases)  # Even after a failure, part may have been queued.


class Event:
    """A point in a stream. Made by `Stream.record`."""

    __slots__ = ("__weakref__", "_device", "_marker", "_timeline", "_timing")

    def __init__(self, stream: Stream, marker: Marker, timing: bool) -> None:
        self._device = stream._device
        self._timeline = stream._timeline
        self._marker = marker
        self._timing = timing

    def __repr__(self) -> str:
        return f"<unigpu.Event {self._marker.handle:#x} on {self._device._spec}>"

    @property
    def handle(self) -> int:
        """The vendor's handle, which is valid while this object lives."""
        self._device._check_process()
        return self._marker.handle

    @property
    def is_done(self) -> bool:
        """Whether the work before the event is done. Never blocks, and raises what a wait would."""
        self._device._check_process()
        return self._timeline.has_passed(self._marker)

    def synchronize(self) -> None:
        """Blocks until the work before the event is done. Raises as `Stream.synchronize` does."""
        self._device._check_process()
        self._timeline.wait_for(self._marker)

    def elapsed_ms(self, *, since: Event) -> float:
        """The device's time from `since` to this event. Blocks until both are done.

        Raises `ValueError` unless both come from `record(timing=True)` on one device.
        """
        if not isinstance(since, Event):
            raise TypeError(f"since must be an Event, not {type(since).__name__}")
        if not (self._timing and since._timing):
            raise ValueError("elapsed_ms needs two events made by record(timing=True)")
        if since._device is not self._device:
            raise ValueError(
                f"the events belong to different devices, {since._device._spec} and "
                f"{self._device._spec}"
            )
        since.synchronize()
        self.synchronize()
        return self._device._driver.elapsed_ms(since.handle, self.handle)


def create_stream(device: Device, priority: int = 0, *, blocking: bool = False) -> Stream:
    """A `blocking` stream is ordered with the default stream both ways."""
    device._check_process()
    priority = max(-(2**31), min(operator.index(priority), 2**31 - 1))
    device._lifetime.collect()
    handle = device._lifetime.adopt("stream", device._driver.create_stream(priority, blocking))
    return Stream(device, handle, owned=True)


def wrap_stream(device: Device, obj: Any) -> Stream:
    device._check_process()
    if isinstance(obj, Stream):
        return device._resolve_stream(obj)
    handle = _foreign_handle(obj)
    on_cuda = device._dlpack_types[0] == CUDA
    if handle in (0, device._default_stream.handle) or (on_cuda and handle == CUDA_LEGACY_STREAM):
        return device._default_stream
    device._lifetime.collect()
    # Nothing keeps a bare handle valid for a marker that is recorded later, and the per-thread
    # stream is another one on each thread. So there, each operation gets its marker at once.
    fleeting = isinstance(obj, int | np.integer) or handle == CUDA_PER_THREAD_STREAM
    return Stream(device, handle, owner=obj, interval=1 if fleeting else MARKER_INTERVAL)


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
