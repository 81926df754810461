"""Copies between an array and host memory.

A GPU reads only page-locked memory at full speed, and a driver stages anything else on one thread.
So a large copy goes round a ring of pinned chunks: helper threads move data between the chunks and
the host array, while the calling thread keeps the device's side of the ring queued.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from unigpu import _log
from unigpu._runtime import pinning
from unigpu._runtime.host_memory import address_of
from unigpu._runtime.pool import Pool
from unigpu._runtime.waiting import wait_until
from unigpu.backend.errors import OutOfMemoryError

if TYPE_CHECKING:
    from concurrent.futures import Future

    from numpy.typing import NDArray

    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device
    from unigpu._runtime.native import Lease
    from unigpu._runtime.stream import Stream

    Wait = Callable[[], object]
    Stage = Callable[[int, int, int], Wait]
    """Starts a copy, given its target, origin and size, and returns the wait for it."""

SMALLEST_STAGED_BYTES = 16 << 20
CHUNK_BYTES = 8 << 20
CHUNKS_PER_THREAD = 2
MOST_THREADS = 12
# Below this, the calling thread's work for each piece costs more than further helpers gain.
_SMALLEST_PIECE_BYTES = 2 << 20
_SMALLEST_CHUNK_BYTES = 256 << 10
# A driver may block while it copies ordinary memory, and Ctrl-C must get through in between.
_DIRECT_STEP_BYTES = 64 << 20


def move(array: Array, host: NDArray[Any], stream: Stream, *, to_device: bool) -> None:
    """Copies between C-contiguous host memory and the bytes that `array` spans, and waits."""
    device, nbytes, start = stream._device, host.nbytes, address_of(host)
    target, origin = (array._low, start) if to_device else (start, array._low)
    if nbytes >= SMALLEST_STAGED_BYTES and _gains_from_staging(array, start, nbytes):
        stager = device._once("stager", lambda: _Stager(device))
        with stager.chunks(nbytes) as chunks:
            _log.debug("memory", "%d staging chunks for a copy of %d bytes", len(chunks), nbytes)
            if len(chunks) >= 2:
                _Ring(stager, chunks, array, stream).move(target, origin, nbytes, to_device)
                return
    # A driver refuses a range that is only partly page-locked.
    edges = pinning.edges_within(device, start, nbytes)
    with stream._using(array, host) as handle:
        for low, high in pairwise(sorted({*range(0, nbytes, _DIRECT_STEP_BYTES), *edges, nbytes})):
            device._driver.copy(target + low, origin + low, high - low, handle)
    stream.synchronize()


def _gains_from_staging(array: Array, start: int, nbytes: int) -> bool:
    device = array.device
    if array.kind != "device" or device.supports("host_loops"):  # The host copies it directly.
        return False
    return not (device.pointer_kind(start) and device.pointer_kind(start + nbytes - 1))


class _Stager:
    """A device's pinned chunks and helper threads, both made when first needed."""

    def __init__(self, device: Device) -> None:
        from concurrent.futures import ThreadPoolExecutor

        limit = device._config.zc_ib_size
        self.threads = min(MOST_THREADS, len(os.sched_getaffinity(0)))
        self.helpers = ThreadPoolExecutor(self.threads, "unigpu-staging")
        self.ring_length = CHUNKS_PER_THREAD * max(self.threads, 2)
        fitting = max(limit // self.ring_length // 4096 * 4096, _SMALLEST_CHUNK_BYTES)
        self.chunk_bytes = min(CHUNK_BYTES, fitting)
        self._allowance = threading.Semaphore(limit // self.chunk_bytes)
        self._pool = Pool(device, "pinned", {}, limit, "-ll:ib_zsize", self.chunk_bytes)
        device._pools["staging"] = self._pool

    def piece_bytes(self, nbytes: int) -> int:
        """A copy too short to fill the ring cuts its chunks up, so that more helpers have work."""
        step = self.chunk_bytes
        while step >= 2 * _SMALLEST_PIECE_BYTES and nbytes < step * self.ring_length:
            step //= 2
        return step

    @contextlib.contextmanager
    def chunks(self, nbytes: int) -> Iterator[list[Lease]]:
        """As many as are useful and to be had. It never waits for another transfer to end."""
        wanted = -(-min(nbytes, self.ring_length * self.piece_bytes(nbytes)) // self.chunk_bytes)
        granted = sum(self._allowance.acquire(blocking=False) for _ in range(wanted))
        taken: list[Lease] = []
        try:
            with contextlib.suppress(OutOfMemoryError):
                while len(taken) < granted:
                    taken.append(self._pool.allocate(self.chunk_bytes))
            yield taken
        finally:
            taken.clear()
            if granted:
                self._allowance.release(granted)


class _Ring:
    """One transfer. Each piece passes the host's stage and the device's, in either order."""

    def __init__(self, stager: _Stager, chunks: list[Lease], array: Array, stream: Stream) -> None:
        self._stager, self._chunks, self._array, self._stream = stager, chunks, array, stream
        self._host_copies: list[Future[Any]] = []

    def move(self, target: int, origin: int, nbytes: int, to_device: bool) -> None:
        stages = (self._copy_on_host, self._copy_on_device)
        fill, drain = stages if to_device else stages[::-1]
        try:
            with self._stream._using(self._array) as self._handle:
                self._circulate(fill, drain, target, origin, nbytes)
        finally:
            self._stream._timeline.stamp(*self._chunks)
            # After an error or Ctrl-C, the helpers must be done before their memory can go.
            for copy in self._host_copies:
                if not copy.cancel():
                    copy.exception()
        self._stream.synchronize()

    def _circulate(self, fill: Stage, drain: Stage, target: int, origin: int, nbytes: int) -> None:
        step = self._stager.piece_bytes(nbytes)
        pieces = [(offset, min(step, nbytes - offset)) for offset in range(0, nbytes, step)]
        offsets = range(0, self._stager.chunk_bytes, step)
        addresses = [chunk.resource.address + at for chunk in self._chunks for at in offsets]
        length = len(addresses)
        waits: list[Wait] = [bool] * length  # For what each slot is busy with.
        lag = length // 2
        for turn in range(len(pieces) + lag):
            if turn < len(pieces):
                slot, (offset, size) = turn % length, pieces[turn]
                waits[slot]()
                waits[slot] = fill(addresses[slot], origin + offset, size)
            if turn >= lag:
                slot, (offset, size) = (turn - lag) % length, pieces[turn - lag]
                waits[slot]()
                waits[slot] = drain(target + offset, addresses[slot], size)
        for wait in waits:
            wait()

    def _copy_on_host(self, target: int, origin: int, nbytes: int) -> Wait:
        try:
            copy = self._stager.helpers.submit(ctypes.memmove, target, origin, nbytes)
        except RuntimeError:
            if threading.main_thread().is_alive():
                raise
            ctypes.memmove(target, origin, nbytes)  # At exit, Python has ended the helpers.
            return bool
        self._host_copies.append(copy)
        return copy.result

    def _copy_on_device(self, target: int, origin: int, nbytes: int) -> Wait:
        driver = self._stream._device._driver
        driver.copy(target, origin, nbytes, self._handle)
        marker = self._stream._timeline.mark()  # The wait that ends `move` does the bookkeeping.
        return lambda: wait_until(lambda: driver.event_done(marker.handle))
