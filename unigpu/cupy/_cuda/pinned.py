"""Page-locked host memory."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from unigpu.cupy._device import device


class PinnedMemory:
    def __init__(self, size: int, flags: int = 0) -> None:
        self._bytes = np.asarray(device().empty(size, np.uint8, kind="pinned"))
        self.size, self.ptr = size, self._bytes.ctypes.data if size else 0

    def __int__(self) -> int:
        return self.ptr


class PinnedMemoryPointer(np.ndarray[Any, Any]):
    """It derives from `ndarray` for the buffer protocol, which a class cannot define in 3.11."""

    mem: PinnedMemory
    ptr: int

    def __new__(cls, mem: PinnedMemory, offset: int) -> PinnedMemoryPointer:
        # Not a view of `mem._bytes`, or NumPy would make that the base of arrays made from this.
        window: Any = (ctypes.c_ubyte * (mem.size - offset)).from_buffer(mem._bytes.data, offset)
        self = super().__new__(cls, len(window), np.uint8, window)
        self.mem, self.ptr = mem, mem.ptr + offset
        return self

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: Any) -> Any:
        return PinnedMemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def __sub__(self, offset: Any) -> Any:
        return self + -offset

    __radd__ = __iadd__ = __add__
    __isub__ = __sub__

    def __repr__(self) -> str:
        return f"<PinnedMemoryPointer {self.ptr:#x}>"

    def size(self) -> int:  # type: ignore[override]
        return self.nbytes


Allocator = Callable[[int], PinnedMemoryPointer]


def _malloc(size: int) -> PinnedMemoryPointer:
    return PinnedMemoryPointer(PinnedMemory(size), 0)


class PinnedMemoryPool:
    """Dropped memory goes to unigpu's pool, so this one never holds a free block."""

    def __init__(self, allocator: Allocator = _malloc) -> None:
        self.malloc = allocator

    def free_all_blocks(self) -> None:
        device().trim()

    def n_free_blocks(self) -> int:
        return 0


_default_pinned_memory_pool = PinnedMemoryPool()
_allocator: Allocator = _malloc


def get_default_pinned_memory_pool() -> PinnedMemoryPool:
    return _default_pinned_memory_pool


def set_pinned_memory_allocator(allocator: Allocator | None = None) -> None:
    global _allocator
    _allocator = allocator or _malloc


def alloc_pinned_memory(size: int) -> PinnedMemoryPointer:
    return _allocator(size)


def is_memory_pinned(data: int) -> bool:
    return device().pointer_kind(data) == "pinned"
