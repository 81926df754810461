"""Other libraries' arrays as ours, with no copy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from unigpu._runtime import dlpack, layout
from unigpu._runtime.host_memory import borrow, host_view, lend_to_checker
from unigpu._runtime.native import ArrayBase, Lease, Resource, Tensor, exchange, new_array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device
    from unigpu._runtime.stream import Stream
    from unigpu.backend import MemoryKind


def from_dlpack(obj: Any, *, stream: Stream | None = None) -> Array:
    """An `Array` that shares the memory of any DLPack producer, and keeps it alive.

    A NumPy array becomes an array of the cpu device. The producer's pending work is ordered before
    later work on `stream`, without blocking.
    """
    if isinstance(obj, ArrayBase):
        return cast("Array", obj)[...]
    if not isinstance(obj, np.ndarray) and not _offers_dlpack(obj):
        raise TypeError(
            f"from_dlpack takes an array with __dlpack__, not {type(obj).__name__}. "
            "Device.asarray copies other data."
        )
    place = (dlpack.CPU, 0) if isinstance(obj, np.ndarray) else obj.__dlpack_device__()
    near = getattr(stream, "_device", None) or _device_at(place, None)
    queue = near._resolve_stream(stream)
    if isinstance(obj, np.ndarray):
        array = borrow(_device_at(place, near), "device", obj)
    else:
        array = _import_dlpack(obj, queue)
    if array.size and array.device._driver.pointer_info(array._low) is None:
        lend_to_checker(array.device, array)
    return adopt(array, queue)


def adopt(array: Array, stream: Stream) -> Array:
    """Makes an array that was imported for one operation fit to be kept."""
    resource = array._lease.resource
    resource.producer = None  # That stream may not last.
    if array.device is stream._device and array.device._dlpack_types[0] != dlpack.CPU:
        resource.exported = True
        stream.retain(array)  # Waiting for the array then includes the producer's work.
    return array


def as_operand(obj: Any, stream: Stream | None, name: str) -> Array:
    """An `Array` as it is, or memory that a device can reach, wrapped for work on `stream`.

    With no stream, the device is the one that holds the data. Call `finish_operands` afterwards.
    """
    if isinstance(obj, ArrayBase):
        return cast("Array", obj)
    if stream is None:
        stream = _home_of(obj)._resolve_stream(None)
    array = _wrap(obj, stream)
    if array is None:
        raise TypeError(f"{name} must be an array on a device, not {_describe(obj)}")
    if not _is_ordinary(array):
        return array
    raise TypeError(
        f"{name} is a {type(obj).__name__} in ordinary host memory, which a device cannot reach. "
        "Copy it with dev.asarray, or use pinned or managed memory."
    )


def finish_operands(stream: Stream, *originals: object) -> None:
    """Waits if an operand was a NumPy array, which its owner may touch as soon as we return."""
    if any(is_host_array(obj) for obj in originals):
        stream.synchronize()


def is_host_array(obj: Any) -> bool:
    if isinstance(obj, ArrayBase):
        return False
    if isinstance(obj, np.ndarray):
        return True
    # Asking PyTorch costs more than the launch, and is needed only for its pinned tensors.
    if getattr(obj, "is_cuda", False) or not _offers_dlpack(obj):
        return False
    return obj.__dlpack_device__()[0] in dlpack.HOST_TYPES


def as_source(obj: Any, stream: Stream, dtype: DTypeLike | None) -> Any:
    """Data to copy from: an `Array`, or else a NumPy array. Python's own numbers take `dtype`."""
    if isinstance(obj, ArrayBase):
        return obj
    if isinstance(obj, np.ndarray | np.generic):
        return _unmasked(obj)
    array = _wrap(obj, stream)
    if array is None:
        typed = hasattr(obj, "__array__") or isinstance(obj, memoryview)
        return np.asarray(obj, None if typed else dtype)
    return host_view(array) if is_host_array(obj) else array


def _unmasked(host: Any) -> NDArray[Any]:
    if type(host) is not np.ndarray and np.any(getattr(host, "_mask", False)):
        raise TypeError("a masked array would lose its mask: pass its filled() or data")
    return np.asarray(host)


def _wrap(obj: Any, stream: Stream) -> Array | None:
    """None for what is no array at all."""
    device = stream._device
    if isinstance(obj, np.ndarray):
        return _with_true_kind(borrow(device, "device", _unmasked(obj)), obj)
    if (array := exchange(obj, stream)) is not None:
        return array
    interface = _cuda_interface(obj)
    # Only this protocol names the producer's stream, which lets us hold it back as well.
    if interface is not None and (interface.get("stream") is not None or not _offers_dlpack(obj)):
        return _import_cuda_interface(obj, interface, stream)
    return _import_dlpack(obj, stream) if _offers_dlpack(obj) else None


def _with_true_kind(array: Array, host: NDArray[Any]) -> Array:
    kind = array.device.pointer_kind(array._low) if array.size else "pinned"
    return array if kind in (None, "device") else borrow(array.device, kind, _unmasked(host))


def _is_ordinary(array: Array) -> bool:
    """Whether the array, or its end, lies in host memory that the backend does not know."""
    device = array.device
    on_host = isinstance(array._lease.resource.owner, np.ndarray)
    if array.size == 0 or not (on_host or device._dlpack_types[0] == dlpack.CPU):
        return False
    return any(device.pointer_kind(address) is None for address in (array._low, array._high - 1))


def _import_dlpack(obj: Any, stream: Stream) -> Array:
    if getattr(obj, "is_neg", bool)():
        raise BufferError("the tensor is negated lazily: pass its resolve_neg()")
    place = obj.__dlpack_device__()
    device, options = _device_at(place, stream._device), {}
    if place[0] not in dlpack.HOST_TYPES:
        queue = stream if stream._device is device else device._resolve_stream(None)
        options["stream"] = dlpack.stream_number(device._dlpack_types[0], queue.handle)
        if queue is not stream:
            capsule = _capsule(obj, options)
            stream.wait(queue)
            return _from_capsule(capsule, device, place[0])
    return _from_capsule(_capsule(obj, options), device, place[0])


def _capsule(obj: Any, options: dict[str, int]) -> object:
    try:
        return obj.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # A producer from before DLPack 1.0.
        return obj.__dlpack__(**options)


def _from_capsule(capsule: object, device: Device, device_type: int) -> Array:
    tensor = Tensor(capsule)
    kind: MemoryKind = "device"
    if device_type in (dlpack.CUDA_HOST, dlpack.ROCM_HOST):
        kind = "pinned"
    elif device_type == dlpack.CUDA_MANAGED:
        kind = "managed"
    elif device_type == dlpack.CPU and tensor.address:
        kind = device.pointer_kind(tensor.address) or kind
    return tensor.to_array(device, kind, dlpack.dtype_of(*tensor.element))


def _cuda_interface(obj: Any) -> dict[str, Any] | None:
    if hasattr(obj, "__dlpack_c_exchange_api__") and hasattr(obj, "is_neg"):
        return None  # PyTorch's ignores lazy conjugation, and names no stream.
    try:
        return cast("dict[str, Any]", obj.__cuda_array_interface__)
    except Exception:
        if hasattr(type(obj), "__cuda_array_interface__") and not _offers_dlpack(obj):
            raise
        return None


def _import_cuda_interface(obj: Any, interface: dict[str, Any], stream: Stream) -> Array:
    if interface.get("mask") is not None:
        raise TypeError("a masked array would lose its mask: pass its data")
    address, readonly = interface["data"]
    device = _device_at((dlpack.CUDA, None), stream._device)
    kind: MemoryKind = "device"
    if address and (found := device._driver.pointer_info(address)) is not None:
        kind = found.kind
        device = (
            _device_at((dlpack.CUDA, found.device_index), device) if kind == "device" else device
        )
    dtype = layout.as_dtype(interface["typestr"])
    if dtype.kind == "V":
        own = getattr(obj, "dtype", None)
        dtype = layout.as_dtype(own if isinstance(own, np.dtype) else interface.get("descr", dtype))
    shape, strides = layout.as_shape(interface["shape"], dtype.itemsize), interface.get("strides")
    resource = Resource(device, address or 0, int(np.prod(shape)) * dtype.itemsize, obj)
    if (number := interface.get("stream")) is not None:
        queue = stream if stream._device is device else device._resolve_stream(None)
        producer = dlpack.stream_handle(dlpack.CUDA, number, device._default_stream.handle)
        if producer != queue.handle:
            queue._timeline.follow(producer)
            resource.producer = producer
        if queue is not stream:
            stream.wait(queue)
    strides = None if strides is None else layout.as_integers(strides, "strides")
    if strides is not None and len(strides) != len(shape):
        raise ValueError(f"the strides {strides} do not fit the shape {shape}")
    return new_array(device, kind, Lease(resource), address or 0, shape, strides, dtype, readonly)


def _device_at(place: tuple[int, int | None], near: Device | None) -> Device:
    """The device that DLPack's type and index mean. `near` is preferred where it fits."""
    from unigpu._runtime.selection import device

    device_type, index = int(place[0]), place[1]
    if device_type in dlpack.HOST_TYPES:
        index = None
    if near is not None and device_type in near._dlpack_types and index in (None, near.index):
        return near
    if device_type not in dlpack.BACKENDS:
        raise BufferError(f"DLPack's device type {device_type} is not supported")
    return device(dlpack.BACKENDS[device_type] + ("" if index is None else f":{index}"))


def _home_of(obj: Any) -> Device:
    """The device to work on, when nothing but this operand says."""
    from unigpu._runtime.lifetime import open_devices
    from unigpu._runtime.selection import device

    if isinstance(obj, np.ndarray):
        candidates = [d for d in open_devices() if d.pointer_kind(obj.ctypes.data) is not None]
        return candidates[0] if len(candidates) == 1 else device()
    if _offers_dlpack(obj):
        return _device_at(obj.__dlpack_device__(), None)
    interface = _cuda_interface(obj)
    if interface is None:
        return device()
    first = _device_at((dlpack.CUDA, None), None)
    found = first._driver.pointer_info(interface["data"][0]) if interface["data"][0] else None
    return first if found is None else _device_at((dlpack.CUDA, found.device_index), first)


def _offers_dlpack(obj: Any) -> bool:
    return hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__")


def _describe(obj: object) -> str:
    if isinstance(obj, int | np.integer) and not isinstance(obj, bool):
        return "a plain int. Wrap a raw address in ctypes.c_void_p"
    return type(obj).__name__
