"""The device behind the stand-in, each thread's stream, and the wait before the host works."""

from __future__ import annotations

import threading
import weakref

import unigpu
from unigpu._runtime.device import Device
from unigpu._runtime.queue.stream import Stream, create_stream

MOST_PARKED_BYTES = 64 << 20


class StreamOnDevices:
    """One of CuPy's streams. It has a twin on each device, since pytest changes the device."""

    def __init__(self, *, blocking: bool, priority: int = 0) -> None:
        self._blocking, self._priority = blocking, priority
        self._twins: dict[Device, Stream] = {}

    def here(self) -> Stream:
        dev = device()
        if dev not in self._twins:
            twin = create_stream(dev._context, self._priority, blocking=self._blocking)
            self._twins.setdefault(dev, twin)
        return self._twins[dev]


class _Current(threading.local):
    stream: StreamOnDevices | None = None


current = _Current()
_lock = threading.Lock()
_pending: dict[Device, object] = {}
"""For each device with launches that nothing has waited for, a mark of the latest."""
_parked: list[tuple[object, int]] = []
"""Dropped memory, with its size, that a queued kernel may still use."""
_lent: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
"""Memory that another library was given."""
_has_lent = False  # Asking a weak dictionary for its length would slow every call.


def device() -> Device:
    return unigpu.device()


def queue() -> Stream:
    """Where a launch goes now."""
    return device().default_stream if current.stream is None else current.stream.here()


def note_launch() -> None:
    """Call it after queueing a launch."""
    with _lock:
        _pending[device()] = object()


def wait_for_launches() -> None:
    """The host must call it before it touches an array. Raises a kernel's fault or finding."""
    if _has_lent and _lent:
        note_launch()
    if not (_pending or _parked):
        return
    done = len(_parked)
    for dev, mark in list(_pending.items()):
        if not dev._context.inherited:
            dev.synchronize()
        with _lock:
            if _pending.get(dev) is mark:
                del _pending[dev]
    if not _pending:  # Otherwise another thread has launched since.
        del _parked[:done]


def lend(memory: object) -> None:
    """Notes that another library has this memory, and may queue work on it that we do not see. For
    as long as the memory lives, `wait_for_launches` therefore always waits for the device."""
    global _has_lent
    _lent[id(memory)], _has_lent = memory, True


def park(memory: object, nbytes: int) -> None:
    """Keeps dropped memory until the next wait, since a kernel may have its bare address."""
    if _pending:
        _parked.append((memory, nbytes))


def limit_parked() -> None:
    """For allocations that do not wait, so that a loop of launches cannot pile memory up."""
    if len(_parked) > 256 or sum(nbytes for _, nbytes in _parked) > MOST_PARKED_BYTES:
        wait_for_launches()
