"""CuPy's streams and events, over unigpu's. Launches are queued on them; array work is not."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

import unigpu
from unigpu.cupy._cuda.errors import INVALID_HANDLE, CUDARuntimeError
from unigpu.cupy._device import StreamOnDevices, current, queue
from unigpu.cupy._device import device as open_device
from unigpu.cupy._missing import lacking

_LEGACY, _PER_THREAD = 1, 2
_by_handle: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
_events: weakref.WeakValueDictionary[int, Event] = weakref.WeakValueDictionary()


class _Entered(threading.local):
    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.outer: list[Stream] = []


_entered = _Entered()


class Stream:
    null: ClassVar[Stream]
    ptds: ClassVar[Stream]

    def __init__(
        self,
        null: bool = False,
        non_blocking: bool = False,
        ptds: bool = False,
        priority: int | None = None,
    ) -> None:
        self.is_non_blocking, self.priority = bool(non_blocking), priority or 0
        self._twins: StreamOnDevices | None = None
        if null or ptds:
            self.ptr, self.device_id = 0 if null else _PER_THREAD, -1
        else:
            self._twins = StreamOnDevices(blocking=not non_blocking, priority=self.priority)
            self.ptr, self.device_id = self._twins.here().handle, 0
            _by_handle[self.ptr] = self

    @classmethod
    def from_external(cls, obj: Any) -> Stream:
        if not hasattr(obj, "__cuda_stream__"):
            raise TypeError(f"{type(obj).__name__} does not implement __cuda_stream__")
        return ExternalStream(obj.__cuda_stream__()[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self) -> int:
        return self.ptr

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.ptr} (device {self.device_id})>"

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    def __enter__(self) -> Self:
        _entered.outer.append(get_current_stream())
        return self.use()

    def __exit__(self, *exception: object) -> None:
        _entered.outer.pop().use()

    def use(self) -> Self:
        _entered.stream, current.stream = self, self._twins
        return self

    def _here(self) -> unigpu.Stream:
        return open_device().default_stream if self._twins is None else self._twins.here()

    @property
    def done(self) -> bool:
        return self._here().is_done

    def synchronize(self) -> None:
        self._here().synchronize()

    def record(self, event: Event | None = None) -> Event:
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        if event._recorded is not None:
            self._here().wait(event._recorded)

    def launch_host_func(self, callback: Callable[[Any], object], arg: object) -> None:
        self.synchronize()
        callback(arg)

    def add_callback(self, callback: Callable[[Stream, int, Any], object], arg: object) -> None:
        self.synchronize()
        callback(self, 0, arg)

    def is_capturing(self) -> bool:
        return False

    def begin_capture(self, mode: int | None = None) -> NoReturn:
        raise lacking("stream capture, since the host does the array work at once")

    end_capture = begin_capture


Stream.null, Stream.ptds = Stream(null=True), Stream(ptds=True)


def stream_at(handle: int) -> Stream:
    if handle in (0, _LEGACY, _PER_THREAD):
        return Stream.null
    if (stream := _by_handle.get(handle)) is None:
        raise CUDARuntimeError(INVALID_HANDLE, f"the stand-in has no stream {handle:#x}")
    return stream


class ExternalStream(Stream):
    def __init__(self, ptr: int, device_id: int = -1) -> None:
        vars(self).update(vars(stream_at(ptr)), ptr=ptr, device_id=device_id)


class Event:
    def __init__(
        self, block: bool = False, disable_timing: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess and not disable_timing:
            raise ValueError("Timing must be disabled for interprocess events")
        self.ptr, self._timing = id(self), not disable_timing
        self._recorded: unigpu.Event | None = None
        _events[self.ptr] = self

    @property
    def done(self) -> bool:
        return self._recorded is None or self._recorded.is_done

    def record(self, stream: Stream | None = None) -> None:
        self._recorded = (queue() if stream is None else stream._here()).record(timing=self._timing)

    def synchronize(self) -> None:
        if self._recorded is not None:
            self._recorded.synchronize()


def event_at(handle: int) -> Event:
    if (event := _events.get(handle)) is None:
        raise CUDARuntimeError(INVALID_HANDLE, f"the stand-in has no event {handle:#x}")
    return event


def get_current_stream(device_id: int = -1) -> Stream:
    return _entered.stream or Stream.null


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    start, end = start_event._recorded, end_event._recorded
    if start is None or end is None or not (start_event._timing and end_event._timing):
        raise CUDARuntimeError(INVALID_HANDLE, "both events must be recorded, with timing")
    return end.elapsed_ms(since=start)
