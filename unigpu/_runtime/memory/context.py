"""A device's pools."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from unigpu._runtime.memory.pool import SEGMENT_BYTES, Pool, PoolUsage
from unigpu._runtime.native.core import Resource
from unigpu._runtime.queue.context import QueueContext
from unigpu.backend import MemoryKind


@dataclass(frozen=True)
class MemoryInfo:
    """The device's memory as the driver sees it, and unigpu's pool of each kind."""

    free_bytes: int
    total_bytes: int
    device: PoolUsage
    pinned: PoolUsage
    managed: PoolUsage


class MemoryContext(QueueContext):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pools: dict[str, Pool] = {}
        """By name. Those for the program's arrays are called "device", "pinned" and "managed"."""
        config = self.config
        growth = config.dynfb_max_size if config.use_dynamic_fb else 0
        device_limit = None if growth is None else config.fb_mem_size + growth
        limits: dict[MemoryKind, tuple[int | None, str]] = {
            "device": (device_limit, "-ll:fsize, -hip:dynfb and -hip:dynfb_max"),
            "pinned": (config.zc_mem_size, "-ll:zsize"),
            "managed": (config.uvm_mem_size, "-ll:msize"),
        }
        for kind, (limit, flags) in limits.items():
            self.add_pool(kind, kind, limit, flags, free_lists=self.free_lists[kind])

    def add_pool(
        self,
        name: str,
        kind: MemoryKind,
        limit: int | None = None,
        limit_flags: str = "",
        *,
        segment_bytes: int = SEGMENT_BYTES,
        free_lists: dict[int, list[Resource]] | None = None,
    ) -> Pool:
        """The pool of this name, which is made if there is none."""
        free_lists = {} if free_lists is None else free_lists
        pool = Pool(self, kind, free_lists, self.trim, limit, limit_flags, segment_bytes)
        return self.pools.setdefault(name, pool)

    def own_pool(self, kind: MemoryKind) -> Pool:
        """For unigpu's own small buffers. It has no cap, so they never fail on the program's."""
        name = f"own {kind}"
        return self.pools.get(name) or self.add_pool(name, kind, segment_bytes=4096)

    def memory_info(self) -> MemoryInfo:
        self.check_process()
        self.reclaim()
        usage = [self.pools[kind].usage() for kind in ("device", "pinned", "managed")]
        return MemoryInfo(*self.driver.memory_info(), *usage)

    def trim(self) -> int:
        self.check_process()
        self.reclaim()
        self.release(slow=True, spare_events=0)
        return sum(pool.trim() for pool in list(self.pools.values()))
