"""Our arrays as other libraries take them: DLPack and `__cuda_array_interface__`."""

from __future__ import annotations

import operator
from typing import Any

from unigpu._runtime import dlpack_numbers as dlpack
from unigpu._runtime.arrays import transfers
from unigpu._runtime.interop.dlpack_dtypes import type_code
from unigpu._runtime.native.core import ArrayBase, make_capsule

_KINDS = ("device", "pinned", "managed")


def dlpack_device(array: ArrayBase) -> tuple[int, int]:
    device_type = array._context.dlpack_types[_KINDS.index(array.kind)]
    return device_type, 0 if device_type in dlpack.HOST_TYPES else array._context.index


def to_dlpack(
    array: ArrayBase,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """What `Array.__dlpack__` does."""
    number = None if stream is None else operator.index(stream)
    versioned = max_version is not None and max_version[0] >= 1
    code, place = type_code(array.dtype), dlpack_device(array)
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
            f"{array.dtype.itemsize}: export its copy(), which is contiguous"
        )
    if array._readonly and not versioned:
        raise BufferError("a read-only array needs a consumer that supports DLPack 1.0")
    _order_for_consumer(array, number, place)
    return make_capsule(array, place, code, versioned, bool(copy))


def _copy_of(array: ArrayBase, *, to_host: bool) -> ArrayBase:
    context = array._context
    context.refuse_in_capture("a copy for another library")
    duplicate = context.empty(array.shape, array.dtype, "pinned" if to_host else array.kind)
    stream = context.resolve(None)
    context.order_after_uses(array._lease.resource, stream.handle)
    transfers.copy(duplicate, array, stream)
    return duplicate


def _order_for_consumer(array: ArrayBase, number: int | None, place: tuple[int, int]) -> None:
    context, lease, nbytes = array._context, array._lease, array._high - array._low
    if number == dlpack.NO_ORDERING:
        context.checker.exported_unordered(array._low, nbytes)
    elif number is None and (array.kind != "device" or place[0] == dlpack.CPU):
        context.wait_for(lease)  # The consumer may be the host, which has no stream to hold.
    else:
        stream = dlpack.stream_handle(context.dlpack_types[0], number, context.info.default_stream)
        context.order_after_uses(lease.resource, stream)
    context.checker.shown_to_host(array._low, nbytes)
    lease.resource.exported = True


def cuda_array_interface(array: ArrayBase) -> dict[str, Any]:
    context, dtype = array._context, array.dtype
    if context.gpu_dlpack_type != dlpack.CUDA:
        raise AttributeError(
            f"an array of {context.spec} has no __cuda_array_interface__: use DLPack"
        )
    _order_for_consumer(array, dlpack.CUDA_LEGACY_STREAM, dlpack_device(array))
    return {
        "version": 3,
        "data": (array.ptr if array.size else 0, array._readonly),
        "shape": array.shape,
        "strides": None if array._contiguous else array.strides,
        "typestr": dtype.str,
        "descr": dtype.descr,
        "stream": dlpack.CUDA_LEGACY_STREAM,
    }
