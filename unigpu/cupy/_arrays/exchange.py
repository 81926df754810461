"""Sharing with other libraries: DLPack and `__cuda_array_interface__`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import unigpu
from unigpu._runtime.native.core import address_of
from unigpu.cupy._arrays.storage import Stored, extent, on_host, supported, view_at
from unigpu.cupy._cuda.memory import MemoryPointer, UnownedMemory
from unigpu.cupy._device import device, lend


def array_interface(a: Stored) -> dict[str, Any]:
    host = on_host(a)
    lend(a._memory)
    return {
        "version": 3,
        "shape": host.shape,
        "typestr": host.dtype.str,
        "descr": host.dtype.descr,
        "strides": None if host.flags.c_contiguous else host.strides,
        "data": (address_of(host) if host.size else 0, False),
        "stream": None,  # No work is pending, after the wait above.
    }


def shared_from(obj: Any) -> Any:
    """An array over the memory of anything that CuPy takes for one, or else None."""
    if isinstance(obj, Stored):
        return obj
    if isinstance(obj, type):
        return None
    if hasattr(obj, "__cupy_get_ndarray__"):
        return obj.__cupy_get_ndarray__()
    if (interface := getattr(obj, "__cuda_array_interface__", None)) is None:
        return None
    if interface.get("mask") is not None:
        raise ValueError("CuPy currently does not support masked arrays.")
    dtype = np.dtype(interface["typestr"])
    dtype = np.dtype(interface["descr"]) if dtype.kind == "V" and "descr" in interface else dtype
    found = _share(interface["data"][0], interface["shape"], interface.get("strides"), dtype, obj)
    lend(found._memory)
    return found


def _share(address: int, shape: Any, strides: Any, dtype: np.dtype[Any], owner: object) -> Any:
    low, high = 0, math.prod(shape) * dtype.itemsize
    if high and strides is not None:
        low, high = extent(shape, strides, dtype.itemsize)
    memory = UnownedMemory(address + low if high else 0, high - low, owner, 0)
    host = view_at(MemoryPointer(memory, -low), tuple(shape), supported(dtype), strides)
    return Stored._public._of(host, memory)


def from_device(array: unigpu.Array) -> Any:
    """Shares an array of unigpu's that the host can reach. Does not wait."""
    return _share(array.ptr, array.shape, array.strides, array.dtype, array)


class _Capsule:
    """A bare capsule, as a producer."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return device().empty(0, np.uint8, kind="managed").__dlpack_device__()


def from_dlpack(array: Any, *, device: object = None, copy: bool | None = None) -> Any:
    if isinstance(array, np.ndarray):
        raise TypeError("CPU arrays cannot be directly imported to CuPy. Use cupy.array instead.")
    if isinstance(array, Stored):
        found = Stored._public._of(array._host.view(), array._memory)
    else:
        other = unigpu.from_dlpack(
            _Capsule(array) if type(array).__name__ == "PyCapsule" else array
        )
        other.synchronize()
        found = from_device(other)
        lend(found._memory)
    return found.copy("K") if copy else found  # type: ignore[attr-defined]


def fromDlpack(dltensor: object) -> Any:
    return from_dlpack(dltensor)
