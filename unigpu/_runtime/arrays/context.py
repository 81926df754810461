"""New arrays on a device, and what arrays need of the layers above them."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from unigpu._runtime.arrays import layout
from unigpu._runtime.arrays.ipc_handle import IpcHandle
from unigpu._runtime.memory.context import MemoryContext
from unigpu._runtime.memory.pool import Pool
from unigpu._runtime.native.core import (
    ArrayBase,
    Lease,
    Resource,
    new_array,
    queue_set,
    size_class,
    take_pending,
)
from unigpu._runtime.queue.pending import REPORT_BYTES
from unigpu._runtime.queue.stream import Stream, create_stream
from unigpu.backend import MemoryKind, PeerAccess

CopyEngine = Callable[[Any, Any, Stream], None]
"""`copy(destination, source, stream)` takes arrays of one shape in any two layouts, even
overlapping ones. If their dtypes differ it converts, as NumPy's `astype` does."""


class Interop(Protocol):
    """Other libraries and processes. The functions of the package `interop` describe each call."""

    def as_operand(self, obj: Any, stream: Stream, name: str) -> ArrayBase: ...

    def is_host_array(self, obj: Any) -> bool: ...

    def as_source(
        self, obj: Any, stream: Stream, dtype: np.dtype[Any] | None, *, converts: bool = False
    ) -> Any: ...

    def dlpack_device(self, array: ArrayBase) -> tuple[int, int]: ...

    def to_dlpack(
        self,
        array: ArrayBase,
        stream: int | None,
        max_version: tuple[int, int] | None,
        dl_device: tuple[int, int] | None,
        copy: bool | None,
    ) -> object: ...

    def cuda_array_interface(self, array: ArrayBase) -> dict[str, Any]: ...

    def export_ipc(self, array: ArrayBase) -> IpcHandle: ...


class ArrayContext(MemoryContext):
    def __init__(
        self,
        *arguments: Any,
        array_type: type[ArrayBase],
        copy_engine: CopyEngine,
        interop: Interop,
    ) -> None:
        super().__init__(*arguments)
        self.array_type, self.copy_engine, self.interop = array_type, copy_engine, interop
        self._peer_turn = itertools.count()

    def allocate_array(
        self, shape: Any, dtype: DTypeLike, kind: MemoryKind, first_user: Stream | None
    ) -> ArrayBase:
        if not isinstance(kind, str) or kind not in self.free_lists:
            raise ValueError(f'kind must be "device", "pinned" or "managed", not {kind!r}')
        if kind == "managed":
            self.require("managed_memory")
        return self._from_pool(self.pools[kind], kind, shape, dtype, first_user)

    def own_array(
        self, length: int, dtype: DTypeLike, kind: MemoryKind, first_user: Stream | None = None
    ) -> ArrayBase:
        """As `scratch`, but from `own_pool`."""
        return self._from_pool(self.own_pool(kind), kind, length, dtype, first_user)

    def pinned_bytes(self, data: bytes) -> ArrayBase:
        """An array of unigpu's own that holds `data`."""
        array = self.own_array(len(data), np.uint8, "pinned")
        self.checker.shown_to_host(array._address, len(data))
        ctypes.memmove(array._address, data, len(data))
        return array

    def setup_stream(self) -> Stream:
        """For unigpu's own work, which must neither wait for the program's nor join a graph."""
        return self.once("setup stream", lambda: create_stream(self))

    def own_zeros(self, nbytes: int, kind: MemoryKind) -> ArrayBase:
        """Waits until they are zeroed, so that any stream may use them at once."""
        array, stream = self.own_array(nbytes, np.uint8, kind), self.setup_stream()
        queue_set(stream, array._address, b"\0", nbytes, array._lease)
        stream._timeline.wait_for_all()
        return array

    def index_report(self, stream: Stream) -> ArrayBase:
        """Where a scatter on the stream reports a bad index. `PendingErrors` has the format."""
        if (recording := stream._recording) is not None:
            if not recording.index_reports:
                recording.index_reports.add(self.pinned_bytes(bytes(REPORT_BYTES)))
            return next(iter(recording.index_reports))
        # The stream that another library replays its graph on is unknown.
        timeline = (self.default_stream if stream._is_recorded() else stream)._timeline
        errors = timeline.errors
        if (report := errors.own_report) is None:
            errors.watch(report := self.pinned_bytes(bytes(REPORT_BYTES)))
            errors.own_report = report
        return report

    def reaches(self, array: ArrayBase) -> bool:
        other = array._context
        if other is self:
            return True
        if other.backend != self.backend:
            return False
        reached = array.kind != "device" or other.index == self.index or self._is_peer(other)
        if reached:
            self.lend_to_checker(array)
        return reached

    def lend_to_checker(self, array: ArrayBase) -> None:
        """For memory that this device did not allocate."""
        root = array if array._root is None else array._root
        self.checker.lend(array._lease.resource, root._low, root._high - root._low)

    def peer_stream(self) -> Stream:
        """The next of the streams for copies from other devices."""
        turn = next(self._peer_turn) % self.config.d2d_streams
        priority = self.config.d2d_stream_priority
        return self.once(("peer stream", turn), lambda: create_stream(self, priority))

    def _is_peer(self, other: ArrayContext) -> bool:
        driver = self.driver
        if not (self.supports("peer_access") and isinstance(driver, PeerAccess)):
            return False
        return self.once(("peer", other), lambda: driver.enable_peer_access(other.driver))

    def _from_pool(
        self, pool: Pool, kind: MemoryKind, shape: Any, dtype: DTypeLike, first_user: Stream | None
    ) -> ArrayBase:
        element = layout.as_dtype(dtype)
        lengths = layout.as_shape(
            layout.as_integers(shape, "a shape") + element.shape, element.base.itemsize
        )
        nbytes, lease = math.prod(lengths) * element.base.itemsize, None
        if nbytes and first_user is not None:
            lease = take_pending(pool.free_lists.get(size_class(nbytes)), first_user)
        lease = lease or (pool.allocate(nbytes) if nbytes else Lease(Resource(self)))
        return new_array(self, kind, lease, lease.resource.address, lengths, None, element.base)
