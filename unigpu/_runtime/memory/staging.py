"""Copies between an array and ordinary host memory.

A GPU reads only page-locked memory at full speed, and a driver stages anything else on one thread.
So a large copy goes round a ring of pinned chunks: helper threads move data between the chunks and
the host array, while the calling thread keeps the device's side of the ring queued.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

from unigpu import _log
from unigpu._runtime.memory import pinning
from unigpu._runtime.memory.context import MemoryContext
from unigpu._runtime.memory.host_copies import HostCopier, HostCopy
from unigpu._runtime.native.core import ArrayBase, Lease, address_of, copy_on_host, queue_copy
from unigpu._runtime.queue.stream import Stream, lease_on
from unigpu._runtime.queue.waiting import wait_until

Wait = Callable[[], object]
Stage = Callable[[int, int, int], Wait]
"""Starts a copy, given its target, origin and size, and returns the wait for it."""

SMALL_BYTES = 32 << 10
SMALLEST_STAGED_BYTES = 16 << 20
CHUNK_BYTES = 8 << 20
CHUNKS_PER_THREAD = 2
MOST_THREADS = 12
# Below this, the calling thread's work for each piece costs more than further helpers gain.
_SMALLEST_PIECE_BYTES = 2 << 20
_SMALLEST_CHUNK_BYTES = 256 << 10
# A driver may block while it copies ordinary memory, and Ctrl-C must get through in between.
_DIRECT_STEP_BYTES = 64 << 20


def wait_if_busy(stream: Stream) -> None:
    """A driver's copy of ordinary memory would wait too, but out of the reach of Ctrl-C."""
    timeline = stream._timeline
    if not (timeline.wait_briefly() or timeline.is_done()):
        timeline.wait_for_all()


def upload(context: MemoryContext, array: ArrayBase, host: NDArray[Any], stream: Stream) -> None:
    """Copies C-contiguous host data over the bytes that `array` spans, and waits.

    Call `wait_if_busy` first.
    """
    _move(context, array, host, stream, to_device=True)


def download(context: MemoryContext, array: ArrayBase, host: NDArray[Any], stream: Stream) -> None:
    """Copies the bytes that `array` spans into C-contiguous host memory, and waits."""
    wait_if_busy(stream)
    _move(context, array, host, stream, to_device=False)


def _move(
    context: MemoryContext, array: ArrayBase, host: NDArray[Any], stream: Stream, *, to_device: bool
) -> None:
    nbytes, start = host.nbytes, address_of(host)
    target, origin = (array._low, start) if to_device else (start, array._low)
    leases = array._lease, lease_on(context, host)
    if nbytes >= SMALLEST_STAGED_BYTES and _gains_from_staging(context, array, start, nbytes):
        stager = context.once("stager", lambda: _Stager(context))
        chunks = stager.chunks(nbytes)
        _log.debug("memory", "%d staging chunks for a copy of %d bytes", len(chunks), nbytes)
        if len(chunks) >= 2:
            _Ring(stager, chunks, leases, stream).move(target, origin, nbytes, to_device)
            return
    # A driver refuses a range that is only partly page-locked.
    edges = pinning.edges_within(context, start, nbytes)
    if edges or nbytes > _DIRECT_STEP_BYTES:
        edges = sorted({*range(_DIRECT_STEP_BYTES, nbytes, _DIRECT_STEP_BYTES), *edges})
    for low, high in pairwise((0, *edges, nbytes)):
        queue_copy(stream, target + low, origin + low, high - low, *leases)
    stream._timeline.wait_for_all()


def can_download_small(context: MemoryContext, array: ArrayBase, stream: Stream) -> bool:
    """Whether `download_small` can replace the wait for the array and the `download` after it."""
    return (
        array._high - array._low <= SMALL_BYTES
        and array.kind == "device"
        and context.waits_quickly
        and not context.checker.is_on
        and array._lease.resource.is_used_only_on(stream._timeline)
    )


def download_small(
    context: MemoryContext, array: ArrayBase, host: NDArray[Any], stream: Stream
) -> None:
    """Through pinned memory, so that the copy is queued at once and one wait serves for all."""
    nbytes, start = host.nbytes, address_of(host)
    buffer = context.own_pool("pinned").allocate(SMALL_BYTES)
    middle = buffer.resource.address
    queue_copy(stream, middle, array._low, nbytes, array._lease, buffer)
    stream._timeline.wait_for_all()
    copy_on_host(start, middle, nbytes)


def _gains_from_staging(context: MemoryContext, array: ArrayBase, start: int, nbytes: int) -> bool:
    if array.kind != "device" or context.supports("host_loops"):  # The host copies it directly.
        return False
    return not (context.pointer_kind(start) and context.pointer_kind(start + nbytes - 1))


class _Stager:
    """A device's pinned chunks and helper threads, both made when first needed."""

    def __init__(self, context: MemoryContext) -> None:
        limit, threads = context.config.zc_ib_size, min(MOST_THREADS, len(os.sched_getaffinity(0)))
        self.copier = HostCopier(threads)
        self.ring_length = CHUNKS_PER_THREAD * max(threads, 2)
        fitting = max(limit // self.ring_length // 4096 * 4096, _SMALLEST_CHUNK_BYTES)
        self.chunk_bytes = min(CHUNK_BYTES, fitting)
        self._pool = context.add_pool(
            "staging", "pinned", limit, "-ll:ib_zsize", segment_bytes=self.chunk_bytes
        )

    def piece_bytes(self, nbytes: int) -> int:
        """A copy too short to fill the ring cuts its chunks up, so that more helpers have work."""
        step = self.chunk_bytes
        while step >= 2 * _SMALLEST_PIECE_BYTES and nbytes < step * self.ring_length:
            step //= 2
        return step

    def chunks(self, nbytes: int) -> list[Lease]:
        """As many as the copy can use, or fewer if other transfers hold them. It never waits."""
        wanted = -(-min(nbytes, self.ring_length * self.piece_bytes(nbytes)) // self.chunk_bytes)
        taken: list[Lease] = []
        while len(taken) < wanted and (chunk := self._pool.allocate_if_room(self.chunk_bytes)):
            taken.append(chunk)
        return taken


class _Ring:
    """One transfer. Each piece passes the host's stage and the device's, in either order."""

    def __init__(
        self, stager: _Stager, chunks: list[Lease], ends: tuple[Lease, Lease], stream: Stream
    ) -> None:
        self._stager, self._chunks, self._stream = stager, chunks, stream
        self._leases = (*ends, *chunks)
        self._host_copies: list[HostCopy] = []

    def move(self, target: int, origin: int, nbytes: int, to_device: bool) -> None:
        stages = (self._copy_on_host, self._copy_on_device)
        fill, drain = stages if to_device else stages[::-1]
        try:
            self._circulate(fill, drain, target, origin, nbytes)
        finally:
            # After an error or Ctrl-C, no helper is to write the program's array any more.
            for copy in self._host_copies:
                copy.cancel()
        self._stream._timeline.wait_for_all()

    def _circulate(self, fill: Stage, drain: Stage, target: int, origin: int, nbytes: int) -> None:
        step = self._stager.piece_bytes(nbytes)
        pieces = [(offset, min(step, nbytes - offset)) for offset in range(0, nbytes, step)]
        offsets = range(0, self._stager.chunk_bytes, step)
        addresses = [chunk.resource.address + at for chunk in self._chunks for at in offsets]
        length = len(addresses)
        waits: list[Wait] = [bool] * length  # Each slot's last copy. `bool()` waits for nothing.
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
        copy = HostCopy(target, origin, nbytes, self._leases)
        self._host_copies.append(copy)
        self._stager.copier.submit(copy)
        return copy.finish

    def _copy_on_device(self, target: int, origin: int, nbytes: int) -> Wait:
        queue_copy(self._stream, target, origin, nbytes, *self._leases)
        driver = self._stream._context.driver
        marker = self._stream._timeline.mark()  # The wait that ends `move` does the bookkeeping.
        return lambda: wait_until(lambda: driver.event_done(marker.handle))
