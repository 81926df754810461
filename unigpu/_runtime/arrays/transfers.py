"""Copies to, from and between arrays. Plain ranges go to the driver, and so need no compiler."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigpu._runtime.arrays import detours, fills, layout, views
from unigpu._runtime.memory import staging
from unigpu._runtime.native.core import (
    ArrayBase,
    address_of,
    extents_overlap,
    queue_copy,
    same_strides,
)
from unigpu._runtime.queue.stream import Stream

# Up to this size, NumPy rearranges data sooner than a kernel could be compiled or launched.
_HOST_WORK_BYTES = 1 << 20


def copy(destination: ArrayBase, source: Any, stream: Stream) -> None:
    """What `Array.copy_from` does."""
    views.require_writable(destination)
    if not isinstance(source, ArrayBase):
        source = destination._context.interop.as_source(source, stream, destination.dtype)
    if source.dtype != destination.dtype:
        raise TypeError(
            f"cannot copy {source.dtype} into {destination.dtype}: copy_from never converts. "
            "Use astype first."
        )
    if source.shape != destination.shape:
        source = _fitted(source, destination.shape)
    if isinstance(source, np.ndarray):
        if destination.size:
            _copy_from_host(destination, source, stream)
    elif destination.size == 0:
        views.require_open(source)
    elif source._context is destination._context:
        _copy_reachable(destination, source, stream)
    else:
        _copy_between_devices(destination, source, stream)


def assign(destination: ArrayBase, value: Any, stream: Stream) -> None:
    """As `copy`, but converts as NumPy's assignment does. One number or record needs no wait."""
    context, dtype = destination._context, destination.dtype
    views.require_writable(destination)
    is_record = dtype.names is not None and type(value) is tuple
    if is_record or isinstance(value, Number | np.generic | str | bytes):
        fills.fill(destination, value, stream)
        return
    source = context.interop.as_source(value, stream, dtype, converts=True)
    source = _fitted(source, destination.shape)
    if isinstance(source, np.ndarray) and source.dtype != dtype:
        context.refuse_in_capture("a copy of host data")
        staging.wait_if_busy(stream)
        source = source.astype(dtype)
    if source.dtype == dtype:
        copy(destination, source, stream)
        return
    if source._context is not context:
        source, theirs = context.scratch(source.shape, source.dtype, stream), source
        copy(source, theirs, stream)
    context.copy_engine(destination, views.broadcast(source, destination.shape), stream)


def to_numpy(source: ArrayBase, out: NDArray[Any] | None, stream: Stream) -> NDArray[Any]:
    """What `Array.to_numpy` does."""
    context = source._context
    if out is not None:
        _check_out(source, out)
    context.refuse_in_capture("a copy to the host")
    stream._timeline.refuse_if_captured()
    skips_wait = source.size > 0 and staging.can_download_small(context, source, stream)
    if not skips_wait:
        context.wait_for(source._lease)
    result = np.empty(source.shape, source.dtype) if out is None else out
    if source.size == 0:
        return result
    download = staging.download_small if skips_wait else staging.download
    span = source._high - source._low
    if not source._contiguous and span <= _HOST_WORK_BYTES:
        raw = np.empty(span, np.uint8)
        download(context, source, raw, stream)
        offset = source._address - source._low
        result[...] = np.ndarray(source.shape, source.dtype, raw, offset, source.strides)
        return result
    if not source._contiguous:
        packed = context.scratch(source.shape, source.dtype, stream)
        context.copy_engine(packed, source, stream)
        source = packed
    if out is None or _can_receive(out, source):
        download(context, source, result, stream)
    else:
        result[...] = to_numpy(source, None, stream)
    return result


def _fitted(source: Any, shape: layout.Shape) -> Any:
    """Without the leading axes of length 1 that `shape` lacks. Raises unless it broadcasts."""
    while source.ndim > len(shape) and source.shape[0] == 1:
        source = source[0, ...]
    layout.broadcast(source.shape, source.strides, shape)
    return source


def _copy_from_host(destination: ArrayBase, host: NDArray[Any], stream: Stream) -> None:
    context = destination._context
    context.refuse_in_capture("a copy of host data")
    direct = destination._contiguous and (
        host.size == destination.size or destination.nbytes <= _HOST_WORK_BYTES
    )
    if direct and host.size != destination.size:
        host = np.broadcast_to(host, destination.shape)
    staging.wait_if_busy(stream)  # Queued work may yet write the host data.
    start = address_of(host)
    if not host.flags.c_contiguous or destination._low - host.nbytes < start < destination._high:
        host = host.copy(order="C")
    if direct:
        staging.upload(context, destination, host, stream)
    else:
        packed = context.scratch(host.shape, host.dtype, stream)
        staging.upload(context, packed, host, stream)
        _copy_reachable(destination, packed, stream)


def _copy_reachable(destination: ArrayBase, source: ArrayBase, stream: Stream) -> None:
    if source.shape != destination.shape:
        source = views.broadcast(source, destination.shape)
    if not (same_strides(destination, source) and views.is_dense(destination)):
        destination._context.copy_engine(destination, source, stream)
    elif not extents_overlap(destination, source):
        _copy_range(destination, source, stream)
    elif destination._low != source._low:
        spare = destination._context.scratch(source.nbytes, np.uint8, stream)
        _copy_range(spare, source, stream)
        _copy_range(destination, spare, stream)
    else:
        views.require_open(source)


def _copy_between_devices(destination: ArrayBase, source: ArrayBase, stream: Stream) -> None:
    context, other = destination._context, source._context
    if not context.reaches(source):
        context.refuse_in_capture("a copy through the host")
        _copy_from_host(destination, to_numpy(source, None, other.resolve(None)), stream)
        return
    if stream._is_recorded():  # The program orders each replay with the other device's work.
        _copy_reachable(destination, source, stream)
        return
    other.refuse_in_capture("a copy to another device")
    # The caller can name a stream of only one device. So the copy runs on a stream of ours, which
    # is ordered with that one and with the source device's current stream.
    theirs, peer_stream = other.resolve(None), context.peer_stream()
    peer_stream.wait(stream)
    peer_stream.wait(theirs)
    context.order_after_uses(source._lease.resource, peer_stream.handle)
    try:
        _copy_reachable(destination, source, peer_stream)
    finally:
        copied = peer_stream.record()
        stream.wait(copied)
        theirs.wait(copied)


def _copy_range(destination: ArrayBase, source: ArrayBase, stream: Stream) -> None:
    if (
        destination.kind != "device"
        and detours.copy_would_wait(destination, source)
        and (buffer := detours.buffer_for(destination, stream)) is not None
    ):
        detours.copy(destination, source, buffer, stream)
        return
    queue_copy(
        stream, destination._low, source._low, source.nbytes, destination._lease, source._lease
    )


def _can_receive(host: NDArray[Any], source: ArrayBase) -> bool:
    """Whether the source's bytes can be copied straight over the host array's."""
    overlaps = source._low - host.nbytes < address_of(host) < source._high
    # The padding of a selection such as `a[["x", "z"]]` holds the other fields.
    selects_fields = host.dtype.names and getattr(host.base, "dtype", host.dtype) != host.dtype
    return host.flags.c_contiguous and not overlaps and not selects_fields


def _check_out(source: ArrayBase, out: object) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != source.dtype:
        raise TypeError(f"out has the dtype {out.dtype}, but the array's is {source.dtype}")
    if out.shape != source.shape:
        raise ValueError(f"out has the shape {out.shape}, but the array's is {source.shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
