"""Our arrays as other libraries take them: DLPack and `__cuda_array_interface__`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from unigpu._runtime import dlpack
from unigpu._runtime.native import make_capsule

if TYPE_CHECKING:
    from unigpu._runtime.array import Array

_KINDS = ("device", "pinned", "managed")


def order_after_uses(array: Array, stream: int) -> None:
    """Holds a stream of the array's backend until the array's pending work is done."""
    for timeline, ticket in array._lease.resource.uses():
        if (marker := timeline.covering(ticket)) is not None:
            array.device._driver.stream_wait_event(stream, marker.handle)


def dlpack_device(array: Array) -> tuple[int, int]:
    device_type = array.device._dlpack_types[_KINDS.index(array.kind)]
    return device_type, 0 if device_type in dlpack.HOST_TYPES else array.device.index


def to_dlpack(
    array: Array,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """What `Array.__dlpack__` does."""
    number = None if stream is None else operator.index(stream)
    versioned = max_version is not None and max_version[0] >= 1
    code, place = dlpack.type_code(array.dtype), dlpack_device(array)
    if dl_device is not None and tuple(dl_device) != place:
        if tuple(dl_device) != (dlpack.CPU, 0) or (array.kind == "device" and copy is False):
            raise BufferError(f"an array on DLPack's device {place} cannot move to {dl_device}")
        copy, place = copy or array.kind == "device", (dlpack.CPU, 0)
    if copy:
        array = _copy_of(array, to_host=place != dlpack_device(array))
    axes = zip(array.shape, array.strides, strict=True)
    if any(length > 1 and stride % array.dtype.itemsize for length, stride in axes):
        raise BufferError(
            f"DLPack counts strides in elements, and {array.strides} bytes are not multiples of "
            f"{array.dtype.itemsize}: export a contiguous copy"
        )
    if array._readonly and not versioned:
        raise BufferError("a read-only array needs a consumer that supports DLPack 1.0")
    _order_for_consumer(array, number, place)
    return make_capsule(array, place, code, versioned, bool(copy))


def _copy_of(array: Array, *, to_host: bool) -> Array:
    device = array.device
    duplicate = device.empty(array.shape, array.dtype, kind="pinned" if to_host else array.kind)
    order_after_uses(array, device._resolve_stream(None).handle)
    duplicate.copy_from(array)
    return duplicate


def _order_for_consumer(array: Array, number: int | None, place: tuple[int, int]) -> None:
    device, nbytes = array.device, array._high - array._low
    if number == dlpack.NO_ORDERING:
        if device._checker is not None and nbytes:
            device._checker.check_unordered_export(array._low, nbytes)
    elif number is None and (array.kind != "device" or place[0] == dlpack.CPU):
        array.synchronize()  # The consumer may be the host, which has no stream to hold.
    else:
        default = device._default_stream.handle
        order_after_uses(array, dlpack.stream_handle(device._dlpack_types[0], number, default))
    if device._checker is not None and nbytes:
        device._checker.note_host_view(array._low, nbytes)
    array._lease.resource.exported = True


def cuda_array_interface(array: Array) -> dict[str, Any]:
    device, dtype = array.device, array.dtype
    if device._dlpack_types[0] != dlpack.CUDA:
        raise AttributeError(
            f"an array of {device._spec} has no __cuda_array_interface__: use DLPack"
        )
    order_after_uses(array, device._default_stream.handle)
    array._lease.resource.exported = True
    return {
        "version": 3,
        "data": (array.ptr if array.size else 0, array._readonly),
        "shape": array.shape,
        "strides": None if array._contiguous else array.strides,
        "typestr": dtype.str,
        "descr": dtype.descr,
        "stream": dlpack.CUDA_LEGACY_STREAM,
    }
