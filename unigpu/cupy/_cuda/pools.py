"""CuPy's allocators, pools and hooks. unigpu's pool holds the memory, so these only keep count."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import unigpu
from unigpu.cupy._cuda.errors import OutOfMemoryError
from unigpu.cupy._cuda.memory import (
    Memory,
    MemoryPointer,
    UnownedMemory,
    malloc_async,
    malloc_managed,
)
from unigpu.cupy._device import device, wait_for_launches

Allocator = Callable[[int], MemoryPointer]
_UNIT_BYTES = 512
_MOST_IDLE_BYTES = 128 << 20
_PLAIN = (malloc_async, malloc_managed)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.allocator: Allocator | None = None
        self.hooks: dict[str, MemoryHook] = {}


_thread = _PerThread()


class MemoryHook:
    name = "MemoryHook"

    def __enter__(self) -> Self:
        if self.name in _thread.hooks:
            raise KeyError(f"memory hook {self.name} already exists")
        _thread.hooks[self.name] = self
        return self

    def __exit__(self, *exception: object) -> None:
        del _thread.hooks[self.name]

    def alloc_preprocess(self, **kwargs: int) -> None:
        """Subclasses override the events that they want."""

    alloc_postprocess = malloc_preprocess = malloc_postprocess = alloc_preprocess
    free_preprocess = free_postprocess = alloc_preprocess


def get_memory_hooks() -> dict[str, MemoryHook]:
    return _thread.hooks


def _tell_hooks(event: str, **facts: int) -> None:
    for hook in list(_thread.hooks.values()):
        getattr(hook, event)(device_id=0, **facts)


class PooledMemory(Memory):
    """What a pool's pointers point into."""

    _pool: MemoryPool | None = None

    def free(self) -> None:
        """Gives it back to the pool's count. The bytes last until it is dropped."""
        pool, self._pool = self._pool, None
        if pool is not None:
            pool._uncount(self)

    _when_dropped = free


class MemoryPool:
    def __init__(self, allocator: Allocator | None = None) -> None:
        self._allocator = None if allocator in _PLAIN else allocator
        self._used = self._total = self._free_blocks = self._bytes_since_trim = 0
        self._limit: int | None = None

    def malloc(self, size: int) -> MemoryPointer:
        if self._allocator is not None:
            pointer = self._allocator(size)
            memory = PooledMemory._over(pointer.ptr, size, pointer, device())
            memory._is_watched = True
        else:
            memory = PooledMemory(size)
        self._count(memory)
        return MemoryPointer(memory, 0)

    def _count(self, memory: PooledMemory) -> None:
        size = memory.size
        if not size:
            return
        rounded, has_hooks = -(-size // _UNIT_BYTES) * _UNIT_BYTES, bool(_thread.hooks)
        if self._limit != 0 and 0 < self.get_limit() < self._used + rounded:
            gc.collect()
            if self._used + rounded > self.get_limit():
                raise OutOfMemoryError(rounded, self._total, self.get_limit())
        if has_hooks:
            _tell_hooks("malloc_preprocess", size=size, mem_size=rounded)
            if self._used + rounded > self._total:
                _tell_hooks("alloc_preprocess", mem_size=rounded)
                _tell_hooks("alloc_postprocess", mem_size=rounded, mem_ptr=memory.ptr)
        self._used += rounded
        memory._pool = self
        if self._used > self._total:
            self._total = self._used
        if self._free_blocks:
            self._free_blocks -= 1
        if has_hooks:
            place = {"mem_size": rounded, "mem_ptr": memory.ptr, "pmem_id": id(memory)}
            _tell_hooks("malloc_postprocess", size=size, **place)
        self._bytes_since_trim += size
        if self._bytes_since_trim > _MOST_IDLE_BYTES:
            self._trim_if_idle(memory._home, size)

    def _uncount(
        self, memory: PooledMemory, thread: _PerThread = _thread, unit: int = _UNIT_BYTES
    ) -> None:
        """Globals are bound as defaults, since this may run at exit, after they are gone."""
        rounded = -(-memory.size // unit) * unit
        self._used -= rounded
        self._free_blocks += 1
        if thread.hooks:
            place = {"mem_size": rounded, "mem_ptr": memory.ptr, "pmem_id": id(memory)}
            _tell_hooks("free_preprocess", **place)
            _tell_hooks("free_postprocess", **place)

    def _trim_if_idle(self, home: unigpu.Device, latest_size: int) -> None:
        """A suite's arrays come in many sizes, and unigpu's pool would keep some of each."""
        self._bytes_since_trim, pool = 0, home._context.pools["managed"]
        if pool.listed_bytes() > _MOST_IDLE_BYTES + 4 * latest_size:
            pool.trim()

    def free_all_blocks(self, stream: object = None) -> None:
        self._total, self._free_blocks = self._used, 0
        wait_for_launches()
        device().trim()

    free_all_free = free_all_blocks

    def used_bytes(self) -> int:
        return self._used

    def free_bytes(self) -> int:
        return self._total - self._used

    def total_bytes(self) -> int:
        return self._total

    def n_free_blocks(self) -> int:
        return self._free_blocks if self.free_bytes() else 0

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        if size is not None and fraction is not None:
            raise ValueError("size and fraction cannot be specified at one time")
        if fraction is not None:
            if not 0 <= fraction <= 1:
                raise ValueError(f"memory limit fraction out of range: {fraction}")
            size = int(fraction * device().properties.total_memory_bytes)
        if size is not None and size < 0:
            raise ValueError(f"memory limit size out of range: {size}")
        self._limit = int(size or 0)

    def get_limit(self) -> int:
        if self._limit is None:
            text = os.environ.get("CUPY_GPU_MEMORY_LIMIT") or "0"
            if text.endswith("%"):
                self.set_limit(fraction=float(text[:-1]) / 100)
            else:
                self.set_limit(int(text))
        return self._limit or 0


class MemoryAsyncPool(MemoryPool):
    def __init__(self, pool_handles: object = "current") -> None:
        super().__init__()


class PythonFunctionAllocator:
    def __init__(
        self, malloc_func: Callable[[int, int], int], free_func: Callable[[int, int], object]
    ) -> None:
        self._malloc, self._free = malloc_func, free_func

    def malloc(self, size: int) -> MemoryPointer:
        address = self._malloc(size, 0) if size else 0
        memory = UnownedMemory(address, size, None, 0)
        if size:
            vars(memory)["_when_dropped"] = partial(self._free, address, 0)
        return MemoryPointer(memory, 0)


_default_memory_pool = MemoryPool()
_allocator: Allocator = _default_memory_pool.malloc


def get_default_memory_pool() -> MemoryPool:
    return _default_memory_pool


def get_allocator() -> Allocator:
    return _thread.allocator or _allocator


def set_allocator(allocator: Allocator | None = None) -> None:
    global _allocator
    if _thread.allocator is not None:
        raise ValueError("Can't change the global allocator inside `using_allocator`")
    _allocator = allocator or malloc_async


@contextmanager
def using_allocator(allocator: Allocator | None = None) -> Iterator[None]:
    before, _thread.allocator = _thread.allocator, allocator or malloc_async
    try:
        yield
    finally:
        _thread.allocator = before


def alloc(size: int) -> MemoryPointer:
    return get_allocator()(size)


def take_over(memory: PooledMemory) -> bool:
    """Counts what NumPy allocated as the current allocator's, unless that is the program's own."""
    allocator = _thread.allocator or _allocator
    pool: Any = getattr(allocator, "__self__", None)
    if getattr(allocator, "__func__", None) is MemoryPool.malloc and pool._allocator is None:
        pool._count(memory)
        return True
    return allocator in _PLAIN
