"""The memory pool of one device and one kind of memory.

A block that no work needs any more lands on the free list for its size, from which `Device.empty`
takes it without coming here. Small blocks are cut from shared segments. A large one is a segment
of its own, so that a small array never keeps a large allocation from being returned.
"""

from __future__ import annotations

import gc
import threading
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from unigpu import _log
from unigpu._runtime.arena import Arena, Segment
from unigpu._runtime.native import Lease, Resource, size_class
from unigpu.backend.errors import Error, OutOfMemoryError

if TYPE_CHECKING:
    from unigpu._runtime.device import Device
    from unigpu.backend import MemoryKind

ALIGNMENT = 256
SEGMENT_BYTES = 2 << 20
LARGEST_SMALL_BYTES = SEGMENT_BYTES // 2


@dataclass(frozen=True)
class PoolUsage:
    """The state of one pool, in bytes."""

    used_bytes: int
    """In live arrays, and in dropped ones that queued work still needs."""
    idle_bytes: int
    """Ready for new arrays."""
    reserved_bytes: int
    """Taken from the driver: the other two together."""


@dataclass(frozen=True)
class MemoryInfo:
    """The device's memory as the driver sees it, and unigpu's pool of each kind."""

    free_bytes: int
    total_bytes: int
    device: PoolUsage
    pinned: PoolUsage
    managed: PoolUsage


class Pool:
    """Thread-safe. The `owner` of each block's resource is the `Segment` that it lies in."""

    def __init__(
        self,
        device: Device,
        kind: MemoryKind,
        free_lists: dict[int, list[Resource]],
        limit: int | None = None,
        limit_flags: str = "",
        segment_bytes: int = SEGMENT_BYTES,
    ) -> None:
        self.reserved_bytes = 0
        self._device = device
        self._kind = kind
        self._free_lists = free_lists
        self._limit = limit
        self._limit_flags = limit_flags
        self._segment_bytes = segment_bytes
        self._pooled = device._checker is None  # A checker must see each array's exact bounds.
        self._arena = Arena()
        self._reserve: Segment | None = None
        self._lock = threading.RLock()

    def reserve(self, nbytes: int) -> None:
        """Takes memory now, and keeps it for good."""
        if nbytes and self._pooled:
            try:
                self._reserve = self._new_segment(nbytes, shared=True)
            except OutOfMemoryError:
                raise self._out_of_memory(nbytes, " for fb_mem_size (-ll:fsize)") from None
            self._arena.give(self._reserve.address, nbytes, self._reserve)

    def allocate(self, nbytes: int) -> Lease:
        """A block of at least `nbytes`, which is positive, that no queued work uses.

        When memory is short it waits for dropped arrays, releases what is idle and tries again.
        """
        exact = -(-nbytes // ALIGNMENT) * ALIGNMENT if self._pooled else nbytes
        rounds = self._pooled and (self._limit is None or nbytes <= LARGEST_SMALL_BYTES)
        size = size_class(nbytes) if rounds else exact
        resource = self._reuse(size)
        if resource is None:
            self._device._lifetime.reclaim()
            try:
                resource = self._reuse_or_grow(size)
            except OutOfMemoryError:
                resource = self._retry(exact, nbytes)
        return Lease(resource)

    def trim(self) -> int:
        """Returns idle memory to the driver, and says how many bytes that was."""
        with self._lock:
            before = self.reserved_bytes
            self._merge_idle_blocks()
            self._free_idle_segments()
            for segment in self._arena.unused_segments():
                if segment is not self._reserve:
                    self._free(segment)
                    self._arena.withdraw(segment)
            return before - self.reserved_bytes

    def usage(self) -> PoolUsage:
        with self._lock:
            idle = self._arena.free_bytes + self._listed_bytes()
            return PoolUsage(self.reserved_bytes - idle, idle, self.reserved_bytes)

    def _retry(self, size: int, requested: int) -> Resource:
        _log.debug("memory", "short of %s memory for %d bytes: releasing", self._kind, requested)
        gc.collect()
        self._device._lifetime.reclaim(wait=True)
        if (resource := self._reuse(size)) is not None:
            return resource
        self._device.trim()
        try:
            return self._reuse_or_grow(size)
        except OutOfMemoryError:
            raise self._out_of_memory(requested) from None

    def _reuse(self, size: int) -> Resource | None:
        # Huge sizes come in fine steps, so a block that is a little larger will also do.
        for candidate in range(size, min(size + size // 8, size + (2 << 30)) + 1, SEGMENT_BYTES):
            if (resource := _pop(self._free_lists.get(candidate))) is not None:
                return resource
        with self._lock:
            place = self._arena.take(size)
            return None if place is None else self._block(*place, size)

    def _reuse_or_grow(self, size: int) -> Resource:
        small = self._pooled and size <= LARGEST_SMALL_BYTES
        with self._lock:
            resource = self._reuse(size)
            if resource is None and (small or self._reserve is not None):
                self._merge_idle_blocks()
                resource = self._reuse(size)
            if resource is not None:
                return resource
            if small:
                nbytes = self._segment_bytes
                if self._limit is not None:
                    nbytes = min(nbytes, self._limit - self.reserved_bytes)
                segment = self._new_segment(max(size, nbytes), shared=True)
                if segment.nbytes > size:
                    self._arena.give(segment.address + size, segment.nbytes - size, segment)
            else:
                # Sizes that never come again must not crowd out the process's other libraries.
                if self._listed_bytes() > self._device.properties.total_memory_bytes // 8:
                    self._free_idle_segments()
                segment = self._new_segment(size, shared=False)
            return self._block(segment.address, segment, size)

    def _block(self, address: int, segment: Segment, size: int) -> Resource:
        resource = Resource(self._device, address, size, segment)
        if self._pooled:
            resource.home = self._free_lists.setdefault(size, [])
        else:
            self._device._lifetime.add_cleanup(resource, partial(self._free, segment))
        return resource

    def _listed_bytes(self) -> int:
        return sum(size * len(blocks) for size, blocks in list(self._free_lists.items()))

    def _take_idle_blocks(self, *, shared: bool) -> list[Resource]:
        taken: list[Resource] = []
        for blocks in list(self._free_lists.values()):
            others: list[Resource] = []
            while (resource := _pop(blocks)) is not None:
                (taken if resource.owner.shared == shared else others).append(resource)
            blocks.extend(others)
        return taken

    def _merge_idle_blocks(self) -> None:
        for resource in self._take_idle_blocks(shared=True):
            self._arena.give(resource.address, resource.nbytes, resource.owner)

    def _free_idle_segments(self) -> None:
        idle = self._take_idle_blocks(shared=False)
        try:
            while idle:
                self._free(idle[-1].owner)
                idle.pop()
        except Error:
            for resource in idle:
                self._free_lists[resource.nbytes].append(resource)
            raise

    def _new_segment(self, nbytes: int, *, shared: bool) -> Segment:
        driver = self._device._driver
        if self._limit is not None and self.reserved_bytes + nbytes > self._limit:
            raise OutOfMemoryError
        if self._kind == "managed":
            # The vendors would accept more than there is, and then thrash or be killed.
            free_bytes, total_bytes = driver.memory_info()
            if nbytes > free_bytes or self.reserved_bytes + nbytes > total_bytes:
                raise OutOfMemoryError
        address = self._device._lifetime.adopt("allocation", driver.allocate(nbytes, self._kind))
        self.reserved_bytes += nbytes
        _log.debug("memory", "%s: reserved %d bytes (%s)", self._device._spec, nbytes, self._kind)
        return Segment(address, nbytes, shared=shared)

    def _free(self, segment: Segment) -> None:
        free = partial(self._device._driver.free, kind=self._kind)
        self._device._lifetime.destroy("allocation", segment.address, free)
        with self._lock:
            self.reserved_bytes -= segment.nbytes

    def _out_of_memory(self, nbytes: int, purpose: str = "") -> OutOfMemoryError:
        free_bytes, total_bytes = self._device._driver.memory_info()
        limit = "" if self._limit is None else f" The cap is {self._limit:,} ({self._limit_flags})."
        return OutOfMemoryError(
            f"cannot allocate {nbytes:,} bytes of {self._kind} memory on {self._device._spec}"
            f"{purpose}. Arrays of this kind hold {self.usage().used_bytes:,} bytes, and the "
            f"device has {free_bytes:,} of {total_bytes:,} free.{limit}"
        )


def _pop(blocks: list[Resource] | None) -> Resource | None:
    """`Device.empty` takes from the free lists with no lock, so looking first would not do."""
    try:
        return blocks.pop() if blocks else None
    except IndexError:
        return None
