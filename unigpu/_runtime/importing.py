"""Other libraries' arrays as ours, with no copy."""

from __future__ import annotations

from numbers import Number
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from unigpu._runtime import dlpack, layout
from unigpu._runtime.exporting import order_after_uses
from unigpu._runtime.host_memory import address_of, borrow, host_view, lend_to_checker
from unigpu._runtime.native import ArrayBase, Lease, Resource, Tensor, exchange, new_array

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device
    from unigpu._runtime.stream import Stream
    from unigpu.backend import MemoryKind

_INTEGERS = (int, np.integer, np.bool_)


def from_dlpack(obj: Any, *, stream: Stream | None = None) -> Array:
    """An `Array` that shares the memory of any DLPack producer, and keeps it alive.

    A NumPy array becomes an array of the cpu device. The producer's pending work is ordered before
    later work on `stream`, without blocking. Raises `TypeError` for an object with no `__dlpack__`.
    """
    if isinstance(obj, ArrayBase):
        return _import_own(cast("Array", obj), stream)
    if not isinstance(obj, np.ndarray) and not _offers_dlpack(obj):
        raise TypeError(
            f"from_dlpack takes an array with __dlpack__, not {type(obj).__name__}. "
            "Device.asarray copies other data."
        )
    place = (dlpack.CPU, 0) if isinstance(obj, np.ndarray) else obj.__dlpack_device__()
    near = getattr(stream, "_device", None) or _device_at(place, None)
    queue = near._resolve_stream(stream)
    home = _device_at(place, near)
    if isinstance(obj, np.ndarray):
        array = _import_numpy(obj, home)
    else:
        array = _import_dlpack(obj, place[0], home, queue)
    if home._checker is not None and _is_ordinary(array):
        lend_to_checker(home, array)
    return adopt(array, queue)


def _import_own(array: Array, stream: Stream | None) -> Array:
    home = array.device
    wanted = getattr(stream, "_device", home)._resolve_stream(stream)
    queue = wanted if wanted._device is home else home._resolve_stream(None)
    order_after_uses(array, queue.handle)
    if queue is not wanted:
        wanted.wait(queue)
    return _alias(array, readonly=array._readonly)


def _alias(array: Array, *, readonly: bool) -> Array:
    layout_of = array.ptr, array.shape, array.strides, array.dtype, readonly
    return new_array(array.device, array.kind, array._lease, *layout_of)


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
    if not (is_host_array(obj) and _is_ordinary(array)):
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


def as_source(
    obj: Any, stream: Stream, dtype: np.dtype[Any] | None, *, converts: bool = False
) -> Any:
    """Data to copy from: an `Array`, or else a NumPy array. Python's own numbers take `dtype`.

    With `converts`, so does whatever else NumPy would convert, such as a float to an integer.
    """
    if isinstance(obj, ArrayBase):
        return obj
    if isinstance(obj, np.ndarray | np.generic):
        return unmasked(obj)
    array = _wrap(obj, stream)
    if array is None:
        return _from_python(obj, dtype, converts)
    # The cpu device exports its own memory as host memory, and must get it back as its own.
    if is_host_array(obj) and array.device.pointer_kind(array._low) != "device":
        return host_view(array)
    return array


def _from_python(obj: Any, dtype: np.dtype[Any] | None, converts: bool) -> NDArray[Any]:
    """What does not fit `dtype` keeps its own, for the caller to refuse."""
    if dtype is None or hasattr(obj, "__array__") or isinstance(obj, memoryview):
        return np.asarray(obj)
    if dtype.kind in "fc" and not converts:
        plain = np.asarray(obj)
        if plain.dtype.kind == "O":  # NumPy would make NaN of None.
            fits = all(isinstance(item, Number) for item in plain.flat)
        else:
            fits = plain.dtype.kind not in ("SUc" if dtype.kind == "f" else "SU")
        if not fits:
            return plain
    if dtype.kind not in "biu":
        return np.asarray(obj, dtype)
    items = np.asarray(obj, object)
    if not converts and not all(isinstance(item, _INTEGERS) for item in items.flat):
        plain = np.asarray(obj)
        if plain.dtype.kind not in "biu":  # NumPy would cut fractions off.
            return plain
    result = np.asarray(obj, dtype)
    if dtype.kind != "b":
        # NumPy refuses a Python int that is out of range, but wraps its own.
        for item in items[items != result.astype(object)]:
            if isinstance(item, int | np.integer):
                raise OverflowError(f"the integer {item} is out of range for {dtype}")
    return result


def unmasked(host: Any) -> NDArray[Any]:
    mask = getattr(host, "_mask", None)  # It is structured if the data is, which `any` refuses.
    if isinstance(mask, np.ndarray | np.generic) and b"\1" in mask.tobytes():
        raise TypeError("a masked array would lose its mask: pass its filled() or data")
    return np.asarray(host)


def _wrap(obj: Any, stream: Stream) -> Array | None:
    """None for what is no array at all."""
    device = stream._device
    if isinstance(obj, np.ndarray):
        return _import_numpy(obj, device)
    if (array := exchange(obj, stream)) is not None:
        return array
    interface = _cuda_interface(obj)
    # Only this protocol names the producer's stream, which lets us hold it back as well.
    if interface is not None and (interface.get("stream") is not None or not _offers_dlpack(obj)):
        return _import_cuda_interface(obj, interface, stream)
    if not _offers_dlpack(obj):
        return None
    place = obj.__dlpack_device__()
    home = device if place[0] in dlpack.HOST_TYPES else _device_at(place, device)
    array = _import_dlpack(obj, place[0], home, stream)
    if interface is not None and interface["data"][1]:  # JAX's DLPack has no read-only flag.
        return _alias(array, readonly=True)
    return array


def _import_numpy(host: NDArray[Any], device: Device) -> Array:
    if host.dtype.names is not None and isinstance(host.base, np.ndarray):
        own, whole = host.dtype.names, host.base.dtype
        if whole.itemsize == host.itemsize and set(own) < set(whole.names or ()):
            raise TypeError(
                f"the array selects the fields {list(own)}, and writing to it would overwrite "
                "the others, which lie in its padding: pass the whole array, or one field"
            )
    return borrow(device, _kind_at(device, address_of(host)), unmasked(host))


def _kind_at(device: Device, address: int) -> MemoryKind:
    """Ordinary memory counts as device memory, which is what it is to the cpu device."""
    return device.pointer_kind(address) or "device"


def _is_ordinary(array: Array) -> bool:
    """Whether either end of the array lies in memory that its backend does not know."""
    ends = (array._low, array._high - 1) if array.size else ()
    return any(array.device.pointer_kind(address) is None for address in ends)


def _import_dlpack(obj: Any, device_type: int, home: Device, stream: Stream) -> Array:
    if getattr(obj, "is_neg", bool)():
        raise BufferError("the tensor is negated lazily: pass its resolve_neg()")
    kind: MemoryKind = "managed" if device_type == dlpack.CUDA_MANAGED else "device"
    if device_type in dlpack.HOST_TYPES:
        tensor = _take_tensor(obj)
        kind = _kind_at(home, tensor.address)
    else:
        queue = stream if stream._device is home else home._resolve_stream(None)
        tensor = _take_tensor(obj, stream=dlpack.stream_number(home._dlpack_types[0], queue.handle))
        if queue is not stream:
            stream.wait(queue)
    return tensor.to_array(home, kind, dlpack.dtype_of(*tensor.element))


def _take_tensor(obj: Any, **options: int) -> Tensor:
    try:
        capsule = obj.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = obj.__dlpack__(**options)
    return Tensor(capsule)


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
