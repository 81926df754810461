"""Copies and fills of host memory, led through a buffer in device memory so that they never block.

A GPU's driver does such work on the calling thread, after a wait for the stream. It queues any copy
that has device memory at one end. A kernel would be queued too, but needs a compiler.
"""

from __future__ import annotations

from unigpu._runtime.dlpack_numbers import ROCM
from unigpu._runtime.native.core import ArrayBase, queue_copy
from unigpu._runtime.queue.stream import Stream
from unigpu.backend.errors import OutOfMemoryError

_BUFFER_BYTES = 4 << 20
# A driver also blocks when its queue is full, so a huge array gets a larger buffer.
_MOST_PIECES = 64


def copy_would_wait(destination: ArrayBase, source: ArrayBase) -> bool:
    """CUDA queues a copy within managed memory as it does one on the device. HIP does not."""
    kinds, vendor = (destination.kind, source.kind), destination._context.gpu_dlpack_type
    return bool(vendor) and "device" not in kinds and (vendor == ROCM or "pinned" in kinds)


def fill_would_wait(destination: ArrayBase, *, is_memset: bool) -> bool:
    """For pinned or managed memory. Any other fill than a memset is made of copies."""
    vendor = destination._context.gpu_dlpack_type
    return (vendor == ROCM and destination.kind == "pinned") if is_memset else bool(vendor)


def buffer_for(array: ArrayBase, stream: Stream) -> ArrayBase | None:
    """Some elements of the array's dtype. None if the device is full: waiting beats failing."""
    length = max(_BUFFER_BYTES // array.dtype.itemsize, -(-array.size // _MOST_PIECES))
    try:
        return array._context.own_array(min(length, array.size), array.dtype, "device", stream)
    except OutOfMemoryError:
        return None


def copy(destination: ArrayBase, source: ArrayBase, buffer: ArrayBase, stream: Stream) -> None:
    """Between dense arrays of one layout that do not overlap."""
    for offset, nbytes in _pieces(destination, buffer):
        queue_copy(stream, buffer._low, source._low + offset, nbytes, buffer._lease, source._lease)
        _copy_out(destination, offset, nbytes, buffer, stream)


def repeat(destination: ArrayBase, buffer: ArrayBase, stream: Stream) -> None:
    """Covers a dense array with copies of the buffer."""
    for offset, nbytes in _pieces(destination, buffer):
        _copy_out(destination, offset, nbytes, buffer, stream)


def _pieces(array: ArrayBase, buffer: ArrayBase) -> list[tuple[int, int]]:
    total, step = array.nbytes, buffer.nbytes
    return [(offset, min(step, total - offset)) for offset in range(0, total, step)]


def _copy_out(
    array: ArrayBase, offset: int, nbytes: int, buffer: ArrayBase, stream: Stream
) -> None:
    queue_copy(stream, array._low + offset, buffer._low, nbytes, array._lease, buffer._lease)
