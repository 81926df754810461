"""Which protocols a foreign array offers, and which device holds it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np

from unigpu._runtime import dlpack_numbers as dlpack
from unigpu._runtime.native.core import ArrayBase, Tensor, address_of
from unigpu._runtime.queue.context import QueueContext
from unigpu._runtime.queue.shutdown import open_contexts
from unigpu.backend import MemoryKind
from unigpu.backend.errors import UnavailableError

Locate = Callable[[str | None], QueueContext]
"""Gives the context of the device that a spec names, as `unigpu.device` would."""

_VENDORS = {vendor: dlpack.BACKENDS[vendor] for vendor in (dlpack.CUDA, dlpack.ROCM)}


def offers_dlpack(obj: Any) -> bool:
    return hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__")


def cuda_interface(obj: Any) -> dict[str, Any] | None:
    if hasattr(obj, "__dlpack_c_exchange_api__") and hasattr(obj, "is_neg"):
        return None  # PyTorch's ignores lazy conjugation, and names no stream.
    try:
        return cast("dict[str, Any]", obj.__cuda_array_interface__)
    except Exception:
        if hasattr(type(obj), "__cuda_array_interface__") and not offers_dlpack(obj):
            raise
        return None


def is_host_array(obj: Any) -> bool:
    """Whether its owner may touch it as soon as a call returns, so that the call must wait."""
    if isinstance(obj, ArrayBase):
        return False
    if isinstance(obj, np.ndarray):
        return True
    # Asking PyTorch costs more than the launch, and is needed only for its pinned tensors.
    if getattr(obj, "is_cuda", False) or not offers_dlpack(obj):
        return False
    return obj.__dlpack_device__()[0] in dlpack.HOST_TYPES


def take_tensor(obj: Any, **options: int) -> Tensor:
    try:
        capsule = obj.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = obj.__dlpack__(**options)
    return Tensor(capsule)


def place_of(obj: Any, near: QueueContext | None, locate: Locate) -> tuple[int, int]:
    """A DLPack producer's device. PyTorch calls pinned memory CUDA's even on ROCm."""
    device_type, index = obj.__dlpack_device__()
    if device_type == dlpack.CUDA_HOST:
        owner, _ = owner_of(take_tensor(obj).address, near, locate)
        device_type = owner.dlpack_types[1]
    return device_type, index


def owner_of(
    address: int, near: QueueContext | None, locate: Locate
) -> tuple[QueueContext, MemoryKind | None]:
    """The GPU whose runtime knows the address, or else the likeliest one, with None for the kind.

    Host memory serves all of a vendor's devices, and `near` is then preferred.
    """
    for context in _gpus(near, locate) if address else ():
        if (found := context.driver.pointer_info(address)) is not None:
            index = None if context is near and found.kind != "device" else found.device_index
            return context_at((context.gpu_dlpack_type, index), context), found.kind
    return next(_gpus(near, locate), None) or locate(",".join(_VENDORS.values())), None


def _gpus(near: QueueContext | None, locate: Locate) -> Iterator[QueueContext]:
    """One device of each vendor. Those that are open come first, since opening costs memory."""
    missing = dict(_VENDORS)
    for context in (near, *open_contexts()):
        if context is not None and context.gpu_dlpack_type in missing:
            del missing[context.gpu_dlpack_type]
            yield context
    for backend in missing.values():
        with suppress(UnavailableError):
            yield locate(backend)


def spec_at(place: tuple[int, int | None]) -> str:
    """The device that DLPack's type and index mean."""
    device_type, index = int(place[0]), place[1]
    if device_type not in dlpack.BACKENDS:
        raise BufferError(f"DLPack's device type {device_type} is not supported")
    names_index = index is not None and device_type not in dlpack.HOST_TYPES
    return dlpack.BACKENDS[device_type] + (f":{index}" if names_index else "")


def context_at(place: tuple[int, int | None], near: QueueContext) -> QueueContext:
    """As `spec_at`, but `near` is preferred where it fits."""
    any_index_fits = place[0] in dlpack.HOST_TYPES or place[1] is None
    if int(place[0]) in near.dlpack_types and (any_index_fits or place[1] == near.index):
        return near
    return near.locate(spec_at(place))


def home_of(obj: Any, locate: Locate) -> QueueContext:
    """The device to work on, when nothing but this operand says."""
    if isinstance(obj, ArrayBase):
        return obj._context
    if isinstance(obj, np.ndarray):
        candidates = [each for each in open_contexts() if each.pointer_kind(address_of(obj))]
        return candidates[0] if len(candidates) == 1 else locate(None)
    if offers_dlpack(obj):
        return locate(spec_at(place_of(obj, None, locate)))
    interface = cuda_interface(obj)
    return locate(None) if interface is None else owner_of(interface["data"][0], None, locate)[0]
