"""Which protocols a foreign array offers, and which device holds it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from unigpu._runtime import dlpack_numbers as dlpack
from unigpu._runtime.native.core import ArrayBase, address_of
from unigpu._runtime.queue.context import QueueContext
from unigpu._runtime.queue.shutdown import open_contexts

Locate = Callable[[str | None], QueueContext]
"""Gives the context of the device that a spec names, as `unigpu.device` would."""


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
        return locate(spec_at(obj.__dlpack_device__()))
    interface = cuda_interface(obj)
    if interface is None:
        return locate(None)
    first = locate("cuda")
    found = first.driver.pointer_info(interface["data"][0]) if interface["data"][0] else None
    return first if found is None else context_at((dlpack.CUDA, found.device_index), first)
