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
_lent: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
_has_lent = False


def device() -> Device:
    return unigpu.device()


def queue() -> Stream:
    """Where a launch goes now."""
    return device().default_stream if current.stream is None else current.stream.here()


def launched() -> None:
    """Call it after queueing a launch."""
    with _lock:
        _pending[device()] = object()


def settle() -> None:
    """Waits for every launch, so that the host may touch arrays. Raises a fault or a finding."""
    if _has_lent and _lent:
        launched()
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
    """Another library has it, and may queue work that we do not see. So while it lives, we wait
    before all that the host does."""
    global _has_lent
    _lent[id(memory)], _has_lent = memory, True


def park(memory: object, nbytes: int) -> None:
    """Keeps dropped memory until the next wait, since a kernel may have its bare address."""
    if _pending:
        _parked.append((memory, nbytes))


def limit_parked() -> None:
    """For allocations that do not wait, so that a loop of launches cannot pile memory up."""
    if len(_parked) > 256 or sum(nbytes for _, nbytes in _parked) > MOST_PARKED_BYTES:
        settle()
