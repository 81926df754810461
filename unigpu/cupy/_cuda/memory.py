"""Allocations and pointers. All are managed memory, which both NumPy and kernels reach."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import unigpu
from unigpu._runtime.arrays.host_views import numpy_at
from unigpu._runtime.native.core import ArrayBase, Lease, Resource, new_array
from unigpu.cupy._cuda import devices
from unigpu.cupy._cuda.errors import INVALID_VALUE, CUDARuntimeError, OutOfMemoryError
from unigpu.cupy._device import device, limit_parked, park, wait_for_launches

_BYTE = np.dtype(np.uint8)


def bytes_at(address: int, nbytes: int, owner: object = None) -> NDArray[np.uint8]:
    return numpy_at(address, (nbytes,), None, "|u1", owner) if nbytes else np.empty(0, np.uint8)


class BaseMemory:
    ptr = size = device_id = 0
    _owner: object = None
    """Keeps the bytes valid. Views and queued work hold it, and never this object."""
    _home: unigpu.Device
    _whole: ArrayBase | None = None
    _is_watched = False
    """Whether a checker must be told what the host may have written."""

    @classmethod
    def _over(cls, address: int, nbytes: int, owner: object, home: unigpu.Device) -> Self:
        self = cls.__new__(cls)
        self.ptr, self.size, self._owner, self._home = address, nbytes, owner, home
        return self

    def __int__(self) -> int:
        return self.ptr

    def __del__(self, park: Callable[[object, int], None] = park) -> None:
        park(self._owner, self.size)
        self._when_dropped()

    def _when_dropped(self) -> None:
        """For an allocator that wants to know."""

    @property
    def device(self) -> devices.Device:
        return devices.Device(self.device_id)

    def _bytes(self) -> NDArray[np.uint8]:
        return bytes_at(self.ptr, self.size, self._owner)

    def _on_device(self) -> ArrayBase:
        if self._whole is None:
            context = self._home._context
            lease = Lease(Resource(context, self.ptr, self.size, self._owner))
            self._whole = new_array(context, "managed", lease, self.ptr, (self.size,), None, _BYTE)
        return self._whole


class Memory(BaseMemory):
    def __init__(self, size: int) -> None:
        limit_parked()
        self._home = home = device()
        try:
            self._owner = self._whole = whole = home.empty(size, _BYTE, kind="managed")
        except unigpu.OutOfMemoryError as error:
            raise OutOfMemoryError(size, home.memory_info().managed.used_bytes) from error
        self.ptr, self.size = whole.ptr if size else 0, operator.index(size)
        self._is_watched = home._context.checker.is_on


class ManagedMemory(Memory):
    def prefetch(self, stream: object, *, device_id: int = 0) -> None:
        """A hint about speed, which changes no result."""

    def advise(self, advise: int, dev: devices.Device) -> None:
        """A hint about speed, which changes no result."""


class UnownedMemory(BaseMemory):
    def __init__(self, ptr: int, size: int, owner: object, device_id: int = -1) -> None:
        if not ptr and device_id < 0:
            raise RuntimeError("UnownedMemory requires explicit device ID for a null pointer.")
        if ptr:
            require_shared(ptr)
        self.ptr, self.size, self._owner, self._home = ptr, size, owner, device()
        self._is_watched = self._home._context.checker.is_on


def require_shared(address: int) -> None:
    """Refuses an address that kernels or the host cannot reach."""
    dev = device()
    kind = dev.pointer_kind(address)
    if kind is None:
        raise CUDARuntimeError(INVALID_VALUE, f"{address:#x} is not in the device's memory")
    if kind == "device" and dev.backend != "cpu":
        raise CUDARuntimeError(
            INVALID_VALUE,
            f"{address:#x} is in a GPU's own memory, and the stand-in needs managed memory",
        )


def host_bytes(address: int, nbytes: int) -> NDArray[np.uint8]:
    """Waits, and gives a range that the host may then write."""
    wait_for_launches()
    device()._context.checker.shown_to_host(address, nbytes)
    return bytes_at(address, nbytes)


class MemoryPointer:
    def __init__(self, mem: BaseMemory, offset: int) -> None:
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __int__(self) -> int:
        return self.ptr

    def __repr__(self) -> str:
        return f"<MemoryPointer {self.ptr:#x} device={self.device_id} mem={self.mem!r}>"

    def __add__(self, offset: int) -> MemoryPointer:
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + operator.index(offset))

    __radd__ = __add__

    def __sub__(self, offset: int) -> MemoryPointer:
        return self + -offset

    @property
    def device(self) -> devices.Device:
        return self.mem.device

    def _range(self, size: int) -> NDArray[np.uint8]:
        offset, mem = self.ptr - self.mem.ptr, self.mem
        is_sized = mem.size or not mem.ptr  # Programs give 0 for unowned memory of unknown size.
        if size < 0 or (size and is_sized and not 0 <= offset <= mem.size - size):
            raise CUDARuntimeError(
                INVALID_VALUE, f"{size} bytes at offset {offset} of an allocation of {mem.size}"
            )
        return host_bytes(self.ptr, size)

    def copy_from(self, mem: Any, size: int) -> None:
        self._range(size)[:] = _range_of(mem, size)

    def copy_to_host(self, mem: Any, size: int) -> None:
        _range_of(mem, size)[:] = self._range(size)

    def memset(self, value: int, size: int) -> None:
        self._range(size).fill(value & 0xFF)

    def copy_from_async(self, mem: Any, size: int, stream: object = None) -> None:
        self.copy_from(mem, size)

    def copy_to_host_async(self, mem: Any, size: int, stream: object = None) -> None:
        self.copy_to_host(mem, size)

    def memset_async(self, value: int, size: int, stream: object = None) -> None:
        self.memset(value, size)

    copy_from_device = copy_from_host = copy_from
    copy_from_device_async = copy_from_host_async = copy_from_async


def _range_of(place: Any, size: int) -> NDArray[np.uint8]:
    if isinstance(place, MemoryPointer):
        return place._range(size)
    address = place.value if isinstance(place, ctypes.c_void_p) else operator.index(place)
    if size and not address:
        raise CUDARuntimeError(INVALID_VALUE, "a null pointer")
    return bytes_at(address or 0, size)


def malloc_managed(size: int) -> MemoryPointer:
    return MemoryPointer(ManagedMemory(size), 0)


def malloc_async(size: int) -> MemoryPointer:
    return MemoryPointer(Memory(size), 0)
