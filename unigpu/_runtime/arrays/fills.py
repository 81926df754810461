"""Setting every element of an array to one value. A dense array needs no compiler."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from unigpu._runtime.arrays import detours, views
from unigpu._runtime.dlpack_numbers import ROCM
from unigpu._runtime.native.core import ArrayBase, address_of, memset_unit, queue_copy, queue_set
from unigpu._runtime.queue.stream import Stream, lease_on

# CUDA queues an upload of this much ordinary memory without waiting for the stream.
_SEED_BYTES = 32 << 10
# Beyond this, a kernel fills faster than copies that double the filled part.
_DOUBLING_BYTES = 64 << 20


def fill(destination: ArrayBase, value: Any, stream: Stream) -> None:
    """What `Array.fill` does."""
    views.require_writable(destination)
    if value is None or (isinstance(value, (np.ndarray, list)) and np.ndim(value)):
        raise TypeError("fill takes one value. To copy or broadcast an array, use copy_from.")
    element = np.zeros((), destination.dtype)
    element[()] = value
    fill_bytes(destination, element.tobytes(), stream)


def fill_bytes(destination: ArrayBase, pattern: bytes, stream: Stream) -> None:
    """Sets each element to `pattern`, which may also be one byte for all."""
    context, nbytes = destination._context, destination.nbytes
    if nbytes == 0:
        return
    if views.is_dense(destination):
        unit = memset_unit(destination, pattern)
        if (
            destination.kind != "device"
            and detours.fill_would_wait(destination, is_memset=unit is not None)
            and (buffer := detours.buffer_for(destination, stream)) is not None
        ):
            fill_bytes(buffer, pattern, stream)
            detours.repeat(destination, buffer, stream)
            return
        if unit is not None:
            queue_set(stream, destination._low, unit, nbytes, destination._lease)
            return
        if nbytes <= _DOUBLING_BYTES or not context.supports("compile"):
            _fill_by_doubling(destination, pattern, stream)
            return
    element = context.scratch((), destination.dtype, stream)
    fill_bytes(element, pattern, stream)
    context.copy_engine(destination, views.broadcast(element, destination.shape), stream)


@lru_cache(maxsize=16)
def _repeated(pattern: bytes, count: int) -> bytes:
    """Cached, since each queued fill keeps its seed alive, and allocating new pages for every one
    would cost more than the fill."""
    return pattern * count


def _fill_by_doubling(destination: ArrayBase, pattern: bytes, stream: Stream) -> None:
    context, nbytes, start = destination._context, destination.nbytes, destination._low
    seed = _repeated(pattern, max(1, min(nbytes, _SEED_BYTES) // len(pattern)))
    # HIP waits for the stream before it reads ordinary memory, and a graph reads at each replay.
    if context.gpu_dlpack_type == ROCM or stream._is_recorded():
        pinned = context.pinned_bytes(seed)
        origin, seed_lease = pinned._address, pinned._lease
    else:
        host = np.frombuffer(seed, np.uint8)
        origin, seed_lease = address_of(host), lease_on(context, host)
    lease, filled = destination._lease, len(seed)
    queue_copy(stream, start, origin, filled, lease, seed_lease)
    while filled < nbytes:
        queue_copy(stream, start + filled, start, min(filled, nbytes - filled), lease)
        filled *= 2
