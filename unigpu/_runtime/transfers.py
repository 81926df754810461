"""Copies and fills. Plain ranges go to the driver, and so need no compiler."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from unigpu._runtime import exporting, importing, layout, staging, strided
from unigpu._runtime.host_memory import address_of
from unigpu._runtime.native import ArrayBase, extents_overlap

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from unigpu._runtime.array import Array
    from unigpu._runtime.stream import Stream

# Up to this size, NumPy rearranges data sooner than a kernel could be compiled or launched.
_HOST_WORK_BYTES = 1 << 20
# CUDA queues an upload of this size without waiting for the stream.
_PATTERN_BYTES = 32 << 10
# Beyond this, a kernel fills faster than copies that double the filled part.
_DOUBLING_BYTES = 64 << 20


def copy(destination: Array, source: Any, stream: Stream) -> None:
    """What `Array.copy_from` does."""
    _check_writable(destination)
    source = importing.as_source(source, stream, destination.dtype)
    if source.dtype != destination.dtype:
        raise TypeError(
            f"cannot copy {source.dtype} into {destination.dtype}: copy_from never converts"
        )
    while source.ndim > destination.ndim and source.shape[0] == 1:
        source = source[0, ...]
    layout.broadcast(source.shape, source.strides, destination.shape)
    if isinstance(source, ArrayBase):
        _ = source._lease
    if destination.size == 0:
        return
    if isinstance(source, np.ndarray):
        _copy_from_host(destination, source, stream)
    elif source.device is destination.device:
        _copy_reachable(destination, source, stream)
    else:
        _copy_between_devices(destination, source, stream)


def fill(destination: Array, value: Any, stream: Stream) -> None:
    """What `Array.fill` does."""
    _check_writable(destination)
    element = np.zeros((), destination.dtype)
    if value is None or (isinstance(value, np.ndarray | list) and np.ndim(value)):
        raise TypeError("fill takes one value. To copy or broadcast an array, use copy_from.")
    element[()] = value
    fill_bytes(destination, element.tobytes(), stream)


def fill_bytes(destination: Array, pattern: bytes, stream: Stream) -> None:
    """Sets each element to `pattern`."""
    device, nbytes, start = destination.device, destination.nbytes, destination._low
    if nbytes == 0:
        return
    dense = _is_dense(destination)
    if dense and pattern.count(pattern[0]) == len(pattern):
        with stream._using(destination) as handle:
            device._driver.set_bytes(start, pattern[0], nbytes, handle)
    elif dense and (nbytes <= _DOUBLING_BYTES or not device.supports("compile")):
        repeats = max(1, min(nbytes, _PATTERN_BYTES) // len(pattern))
        seed = np.frombuffer(pattern * repeats, np.uint8)
        with stream._using(destination, seed) as handle:
            device._driver.copy(start, address_of(seed), filled := seed.nbytes, handle)
            while filled < nbytes:
                device._driver.copy(start + filled, start, min(filled, nbytes - filled), handle)
                filled *= 2
    else:
        element = device._scratch((), destination.dtype, stream)
        fill_bytes(element, pattern, stream)
        strided.copy(destination, element.broadcast_to(destination.shape), stream)


def to_numpy(source: Array, out: NDArray[Any] | None, stream: Stream) -> NDArray[Any]:
    """What `Array.to_numpy` does."""
    if out is not None:
        _check_out(source, out)
    source.synchronize()
    result = np.empty(source.shape, source.dtype) if out is None else out
    if source.size == 0:
        return result
    span = source._high - source._low
    if not source._contiguous and span <= _HOST_WORK_BYTES:
        raw = np.empty(span, np.uint8)
        download(raw, source, stream)
        offset = source._address - source._low
        result[...] = np.ndarray(source.shape, source.dtype, raw, offset, source.strides)
        return result
    if not source._contiguous:
        packed = source.device._scratch(source.shape, source.dtype, stream)
        strided.copy(packed, source, stream)
        source = packed
    start = address_of(result)
    overlaps = source._low - result.nbytes < start < source._high
    if result.flags.c_contiguous and not overlaps and not _selects_fields(result):
        download(result, source, stream)
    else:
        result[...] = to_numpy(source, None, stream)
    return result


def upload(destination: Array, host: NDArray[Any], stream: Stream) -> None:
    """Copies C-contiguous host data over the bytes that `destination` spans, and waits."""
    staging.move(destination, host, stream, to_device=True)


def download(host: NDArray[Any], source: Array, stream: Stream) -> None:
    """Copies the bytes that `source` spans into C-contiguous host memory, and waits."""
    _wait_if_busy(stream)
    staging.move(source, host, stream, to_device=False)


def _wait_if_busy(stream: Stream) -> None:
    """A driver's copy of ordinary memory would wait too, but out of the reach of Ctrl-C."""
    if not stream.is_done:
        stream.synchronize()


def _copy_from_host(destination: Array, host: NDArray[Any], stream: Stream) -> None:
    _wait_if_busy(stream)
    direct = destination._contiguous and (
        host.size == destination.size or destination.nbytes <= _HOST_WORK_BYTES
    )
    if direct and host.size != destination.size:
        host = np.broadcast_to(host, destination.shape)
    start = address_of(host)
    if not host.flags.c_contiguous or destination._low - host.nbytes < start < destination._high:
        host = host.copy(order="C")
    if direct:
        upload(destination, host, stream)
    else:
        packed = destination.device._scratch(host.shape, host.dtype, stream)
        upload(packed, host, stream)
        _copy_reachable(destination, packed, stream)


def _copy_reachable(destination: Array, source: Array, stream: Stream) -> None:
    if source.shape != destination.shape:
        source = source.broadcast_to(destination.shape)
    if not _is_plain_copy(destination, source):
        strided.copy(destination, source, stream)
    elif not extents_overlap(destination, source):
        _copy_range(destination, source, stream)
    elif destination._low != source._low:
        spare = destination.device._scratch((source.nbytes,), np.dtype(np.uint8), stream)
        _copy_range(spare, source, stream)
        _copy_range(destination, spare, stream)


def _copy_between_devices(destination: Array, source: Array, stream: Stream) -> None:
    device = destination.device
    if not device._reaches(source):
        _copy_from_host(destination, source.to_numpy(), stream)
        return
    # The caller can name only one device's stream, so the order on the other is ours to keep.
    theirs, courier = source.device._resolve_stream(None), device._peer_stream()
    courier.wait(stream)
    courier.wait(theirs)
    exporting.order_after_uses(source, courier.handle)
    try:
        _copy_reachable(destination, source, courier)
    finally:
        copied = courier.record()
        stream.wait(copied)
        theirs.wait(copied)


def _copy_range(destination: Array, source: Array, stream: Stream) -> None:
    with stream._using(destination, source) as handle:
        stream._device._driver.copy(destination._low, source._low, source.nbytes, handle)


def _is_plain_copy(destination: Array, source: Array) -> bool:
    if destination._contiguous and source._contiguous:
        return True
    axes = zip(destination.shape, destination.strides, source.strides, strict=True)
    return all(length == 1 or a == b for length, a, b in axes) and _is_dense(destination)


def _is_dense(array: Array) -> bool:
    return array._contiguous or layout.is_dense(array.shape, array.strides, array.dtype.itemsize)


def _selects_fields(host: NDArray[Any]) -> bool:
    """Whether it may be like `a[["x", "z"]]`, whose padding holds the other fields."""
    return host.dtype.names is not None and getattr(host.base, "dtype", host.dtype) != host.dtype


def _check_writable(array: Array) -> None:
    _ = array._lease
    if array._readonly:
        raise ValueError("the array is read-only: it is a broadcast, or its producer said so")


def _check_out(source: Array, out: object) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != source.dtype:
        raise TypeError(f"out has the dtype {out.dtype}, but the array's is {source.dtype}")
    if out.shape != source.shape:
        raise ValueError(f"out has the shape {out.shape}, but the array's is {source.shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
