"""Other libraries' arrays as ours, with no copy, by each protocol."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigpu._runtime import dlpack_numbers as dlpack
from unigpu._runtime.arrays import layout
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.host_data import unmasked
from unigpu._runtime.arrays.host_views import borrow
from unigpu._runtime.interop.dlpack_dtypes import dtype_of
from unigpu._runtime.interop.locating import (
    context_at,
    cuda_interface,
    offers_dlpack,
    owner_of,
    take_tensor,
)
from unigpu._runtime.native.core import (
    ArrayBase,
    Lease,
    Resource,
    address_of,
    exchange,
    new_array,
)
from unigpu._runtime.queue.context import QueueContext
from unigpu._runtime.queue.stream import Stream
from unigpu.backend import MemoryKind


def alias(array: ArrayBase, *, readonly: bool, kind: MemoryKind | None = None) -> Array:
    """The same memory as an array that can be closed on its own."""
    placement = array.ptr, array.shape, array.strides, array.dtype, readonly
    return new_array(array._context, kind or array.kind, array._lease, *placement)


def wrap(obj: Any, stream: Stream, *, needs_kind: bool = True) -> ArrayBase | None:
    """For one operation on `stream`. None for what is no array at all.

    A producer may call pinned or managed memory the device's own. With `needs_kind`, the driver is
    asked which it is. Without, the quick paths take the producer's word.
    """
    context = stream._context
    if isinstance(obj, np.ndarray):
        return wrap_numpy(obj, context)
    if (array := exchange(obj, stream)) is not None:
        kind = _kind_at(context, array._low) if needs_kind else array.kind
        return array if kind == array.kind else alias(array, readonly=array._readonly, kind=kind)
    interface = cuda_interface(obj)
    # Unlike DLPack, this protocol names the producer's stream, which can then wait for our work.
    if interface is not None and (interface.get("stream") is not None or not offers_dlpack(obj)):
        return _wrap_cuda_interface(obj, interface, stream)
    if not offers_dlpack(obj):
        return None
    place = obj.__dlpack_device__()
    home = context if place[0] in dlpack.HOST_TYPES else context_at(place, context)
    array = wrap_dlpack(obj, place[0], home, stream)
    if interface is not None and interface["data"][1]:  # JAX's DLPack has no read-only flag.
        return alias(array, readonly=True)
    return array


def wrap_numpy(host: NDArray[Any], context: QueueContext) -> ArrayBase:
    if host.dtype.names is not None and isinstance(host.base, np.ndarray):
        own, whole = host.dtype.names, host.base.dtype
        if whole.itemsize == host.itemsize and set(own) < set(whole.names or ()):
            raise TypeError(
                f"the array selects the fields {list(own)}, and writing to it would overwrite "
                "the others, which lie in its padding: pass the whole array, or one field"
            )
    return borrow(context, _kind_at(context, address_of(host)), unmasked(host))


def _kind_at(context: QueueContext, address: int) -> MemoryKind:
    """Ordinary memory counts as device memory, which is what it is to the cpu device."""
    return context.pointer_kind(address) or "device"


def is_ordinary(array: ArrayBase) -> bool:
    """Whether either end of the array lies in memory that its backend does not know."""
    ends = (array._low, array._high - 1) if array.size else ()
    return any(array._context.pointer_kind(address) is None for address in ends)


def wrap_dlpack(obj: Any, device_type: int, home: QueueContext, stream: Stream) -> Array:
    if getattr(obj, "is_neg", bool)():
        raise BufferError("the tensor is negated lazily: pass its resolve_neg()")
    if device_type in dlpack.HOST_TYPES:
        tensor = take_tensor(obj)
    else:
        queue = stream if stream._context is home else home.resolve(None)
        number = dlpack.stream_number(home.dlpack_types[0], queue.handle)
        if home.is_captured(queue.handle):  # A graph cannot wait for work outside it.
            number = dlpack.NO_ORDERING
        tensor = take_tensor(obj, stream=number)
        if queue is not stream:
            stream.wait(queue)
    # The label counts only for an empty tensor: CuPy calls managed memory the device's.
    label: MemoryKind = "managed" if device_type == dlpack.CUDA_MANAGED else "device"
    kind = home.pointer_kind(tensor.address) or label
    return tensor.to_array(home, kind, dtype_of(*tensor.element))


def _wrap_cuda_interface(obj: Any, interface: dict[str, Any], stream: Stream) -> Array:
    if interface.get("mask") is not None:
        raise TypeError("a masked array would lose its mask: pass its data")
    address, readonly = interface["data"]
    # Libraries for ROCm offer this protocol too, and nothing in it names the vendor.
    context, kind = owner_of(address, stream._context, stream._context.locate)
    on_rocm = context.gpu_dlpack_type == dlpack.ROCM
    dtype = layout.as_dtype(interface["typestr"])
    if dtype.kind == "V":
        own = getattr(obj, "dtype", None)
        dtype = layout.as_dtype(own if isinstance(own, np.dtype) else interface.get("descr", dtype))
    shape, strides = layout.as_shape(interface["shape"], dtype.itemsize), interface.get("strides")
    if on_rocm and kind is None and 0 not in shape:  # The kernel's fault would end the process.
        raise TypeError(
            f"the {type(obj).__name__} lies at {address or 0:#x}, in memory that HIP does not "
            "know. Allocate it with HIP, or copy it with dev.asarray from a NumPy array."
        )
    resource = Resource(context, address or 0, int(np.prod(shape)) * dtype.itemsize, obj)
    if (number := interface.get("stream")) is not None:
        queue = stream if stream._context is context else context.resolve(None)
        if on_rocm and number == 0:  # The protocol forbids 0, but ROCm's libraries use it.
            number = dlpack.CUDA_LEGACY_STREAM
        producer = dlpack.stream_handle(dlpack.CUDA, number, context.info.default_stream)
        if producer != queue.handle:
            queue._timeline.follow(producer)
            resource.producer = producer
        if queue is not stream:
            stream.wait(queue)
    strides = None if strides is None else layout.as_integers(strides, "strides")
    if strides is not None and len(strides) != len(shape):
        raise ValueError(f"the strides {strides} do not fit the shape {shape}")
    placement = address or 0, shape, strides, dtype, readonly
    return new_array(context, kind or "device", Lease(resource), *placement)
