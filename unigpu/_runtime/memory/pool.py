"""The memory pool of one device and one kind of memory.

A block that no work needs any more lands on the free list for its size, from which `Device.empty`
takes it without coming here. Small blocks are cut from shared segments. A large one is a segment
of its own, so that a small array never keeps a large allocation from being returned.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable
from dataclasses import dataclass

from unigpu import _log
from unigpu._runtime.native.core import Lease, PoolBase, Resource, size_class
from unigpu._runtime.queue.context import QueueContext
from unigpu.backend import MemoryKind
from unigpu.backend.errors import OutOfMemoryError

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


class Pool(PoolBase):
    """Thread-safe. The `owner` of each block's resource is the `Segment` that it lies in.

    `trim_all` returns the idle memory of all the device's pools.
    """

    def __init__(
        self,
        context: QueueContext,
        kind: MemoryKind,
        free_lists: dict[int, list[Resource]],
        trim_all: Callable[[], object],
        limit: int | None,
        limit_flags: str,
        segment_bytes: int,
    ) -> None:
        self._pooled = not context.checker.is_on
        super().__init__(context, free_lists, self._pooled)
        self._context, self._kind, self._trim_all = context, kind, trim_all
        self._limit, self._limit_flags, self._segment_bytes = limit, limit_flags, segment_bytes
        self._lock = threading.RLock()

    def reserve(self, nbytes: int) -> None:
        """Takes memory now, and keeps it for good."""
        if nbytes and self._pooled:
            try:
                self.keep_segment(nbytes)
            except OutOfMemoryError:
                raise self._out_of_memory(nbytes, " for fb_mem_size (-ll:fsize)") from None

    def allocate(self, nbytes: int) -> Lease:
        """A block of at least `nbytes`, which is positive, that no queued work uses.

        When memory is short it waits for dropped arrays, releases what is idle and tries again.
        """
        return self.allocate_if_room(nbytes) or self._retry(nbytes)

    def allocate_if_room(self, nbytes: int) -> Lease | None:
        """As `allocate`, but gives None where that would wait."""
        rounds = self._pooled and (self._limit is None or nbytes <= LARGEST_SMALL_BYTES)
        size = size_class(nbytes) if rounds else self._exact_size(nbytes)
        if lease := self.reuse_listed(size) or self._reuse(size):
            return lease
        self._context.reclaim()
        try:
            return self._reuse_or_grow(size)
        except OutOfMemoryError:
            return None

    def trim(self) -> int:
        """Returns idle memory to the driver, and says how many bytes that was."""
        with self._lock:
            before = self.reserved_bytes
            self.merge_idle_blocks()
            self.free_idle_segments(shared_too=True)
            return before - self.reserved_bytes

    def usage(self) -> PoolUsage:
        with self._lock:
            idle = self.idle_bytes()
            return PoolUsage(self.reserved_bytes - idle, idle, self.reserved_bytes)

    def allocate_segment(self, nbytes: int) -> int:
        driver = self._context.driver
        if self._limit is not None and self.reserved_bytes + nbytes > self._limit:
            raise OutOfMemoryError
        if self._kind == "managed":
            # The vendors would accept more than there is, and then thrash or be killed.
            free_bytes, total_bytes = driver.memory_info()
            if nbytes > free_bytes or self.reserved_bytes + nbytes > total_bytes:
                raise OutOfMemoryError
        address = driver.allocate(nbytes, self._kind)
        _log.debug("memory", "%s: reserved %d bytes (%s)", self._context.spec, nbytes, self._kind)
        return address

    def free_segment(self, address: int) -> None:
        self._context.driver.free(address, self._kind)

    def _exact_size(self, nbytes: int) -> int:
        return -(-nbytes // ALIGNMENT) * ALIGNMENT if self._pooled else nbytes

    def _retry(self, nbytes: int) -> Lease:
        _log.debug("memory", "short of %s memory for %d bytes: releasing", self._kind, nbytes)
        size = self._exact_size(nbytes)
        gc.collect()
        self._context.reclaim(wait=True)
        if lease := self._reuse(size):
            return lease
        self._trim_all()
        try:
            return self._reuse_or_grow(size)
        except OutOfMemoryError:
            raise self._out_of_memory(nbytes) from None

    def _reuse(self, size: int) -> Lease | None:
        # Huge sizes come in fine steps, so a block that is a little larger will also do.
        for candidate in range(size, min(size + size // 8, size + (2 << 30)) + 1, SEGMENT_BYTES):
            if lease := self.reuse_listed(candidate):
                return lease
        with self._lock:
            return self.reuse_range(size)

    def _reuse_or_grow(self, size: int) -> Lease:
        small = self._pooled and size <= LARGEST_SMALL_BYTES
        with self._lock:
            lease = self._reuse(size)
            if lease is None and (small or self.kept_segment is not None):
                self.merge_idle_blocks()
                lease = self._reuse(size)
            if lease is not None:
                return lease
            if small:
                nbytes = self._segment_bytes
                if self._limit is not None:
                    nbytes = min(nbytes, self._limit - self.reserved_bytes)
                return self.grow(max(size, nbytes), size, True)
            # Sizes that never come again must not crowd out the process's other libraries.
            if self.listed_bytes() > self._context.info.properties.total_memory_bytes // 8:
                self.free_idle_segments(shared_too=False)
            return self.grow(size, size, False)

    def _out_of_memory(self, nbytes: int, purpose: str = "") -> OutOfMemoryError:
        free_bytes, total_bytes = self._context.driver.memory_info()
        limit = "" if self._limit is None else f" The cap is {self._limit:,} ({self._limit_flags})."
        return OutOfMemoryError(
            f"cannot allocate {nbytes:,} bytes of {self._kind} memory on {self._context.spec}"
            f"{purpose}. Arrays of this kind hold {self.usage().used_bytes:,} bytes, and the "
            f"device has {free_bytes:,} of {total_bytes:,} free.{limit}"
        )
