"""Device arrays shared between processes."""

from __future__ import annotations

import os
import threading
from functools import partial
from typing import cast

import numpy as np

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.context import ArrayContext
from unigpu._runtime.arrays.ipc_handle import ExportedSegment, IpcHandle
from unigpu._runtime.native.core import (
    ArrayBase,
    Lease,
    Resource,
    Segment,
    new_array,
    uninterrupted,
)
from unigpu.backend import Ipc
from unigpu.backend.errors import UnsupportedError

_NAME_PREFIX = os.urandom(8)


class _Mapping:
    """Another process's segment, mapped once however many arrays lie in it."""

    def __init__(self, context: ArrayContext, memory: ExportedSegment) -> None:
        driver = cast(Ipc, context.driver)
        self.memory, self.address = memory, driver.import_memory(memory.handle)
        self.unmap = context.ledger.adopt("import", self.address, driver.release_import)
        self.users: set[int] = set()


class _Mappings:
    """All the segments of other processes that one device has mapped."""

    def __init__(self, context: ArrayContext) -> None:
        self.lock = threading.RLock()
        self._context = context
        self._by_name: dict[bytes, _Mapping] = {}

    def lease(self, memory: ExportedSegment) -> Lease:
        if memory.name not in self._by_name:
            # Old mappings keep the exporter from really freeing, and may be in the new one's way.
            self._context.reclaim()
            self._context.collect(slow=True)
        return self._join(memory)

    @uninterrupted
    def _join(self, memory: ExportedSegment) -> Lease:
        with self.lock:
            if (mapping := self._by_name.get(memory.name)) is None:
                mapping = self._by_name[memory.name] = _Mapping(self._context, memory)
            lease = Lease(Resource(self._context, owner=mapping))
            lease.resource.add_cleanup(partial(self._leave, mapping, id(lease.resource)))
            mapping.users.add(id(lease.resource))
        return lease

    def _leave(self, mapping: _Mapping, user: int) -> None:
        mapping.users.discard(user)
        if not mapping.users:
            self._context.ledger.slow_releases.append(partial(self._unmap, mapping))

    def _unmap(self, mapping: _Mapping) -> None:
        with self.lock:
            if not mapping.users:
                # It is forgotten first, so that no array is ever made in memory that is gone.
                if self._by_name.get(mapping.memory.name) is mapping:
                    del self._by_name[mapping.memory.name]
                mapping.unmap()


def export_ipc(array: ArrayBase) -> IpcHandle:
    """What `Array.export_ipc` does."""
    context, lease = array._context, array._lease
    mappings, owner = _mappings_of(context), lease.resource.owner
    if array.kind != "device" or (array.size and not isinstance(owner, Segment | _Mapping)):
        what = "another owner's" if array.kind == "device" else array.kind
        raise ValueError(
            f"only device memory that unigpu allocated can be exported, and this is {what} "
            "memory. Copy it into an array from dev.empty."
        )
    context.wait_for(lease)
    if array.size == 0:
        return IpcHandle(array, None, 0)
    if isinstance(owner, _Mapping):
        return IpcHandle(array, owner.memory, array._address - owner.address)
    with mappings.lock:
        if owner.export is None:
            handle = cast(Ipc, context.driver).export_memory(owner.address)
            owner.export = (_process_name() + os.urandom(12), handle)
    context.checker.shown_to_host(array._low, array._high - array._low)
    name, handle = owner.export
    return IpcHandle(
        array, ExportedSegment(name, handle, owner.nbytes), array._address - owner.address
    )


def import_ipc(context: ArrayContext, handle: IpcHandle) -> Array:
    """What `Device.import_ipc` does."""
    mappings = _mappings_of(context)
    if not isinstance(handle, IpcHandle):
        raise TypeError(
            f"import_ipc takes what Array.export_ipc returned, not {type(handle).__name__}"
        )
    if handle._backend != context.backend:
        raise ValueError(
            f"the handle is of {handle._backend} memory, which {context.spec} cannot map"
        )
    memory, shape, dtype = handle._memory, handle._shape, np.dtype(handle._dtype)
    if memory is None:
        return context.empty(shape, dtype)
    if memory.name.startswith(_process_name()):
        raise ValueError("the handle was made by this process: use the array itself")
    lease = mappings.lease(memory)
    start = lease.resource.owner.address
    place = (start + handle._offset, shape, handle._strides)
    array = new_array(context, "device", lease, *place, dtype, handle._readonly)
    if not start <= array._low <= array._high <= start + memory.nbytes:
        raise ValueError("the handle is damaged: its array does not lie within its memory")
    return array


def _mappings_of(context: ArrayContext) -> _Mappings:
    context.check_process()
    if not context.config.use_ipc:
        raise UnsupportedError("sharing between processes is turned off by use_ipc (-hip:ipc)")
    context.require("ipc")
    return context.once("ipc mappings", lambda: _Mappings(context))


def _process_name() -> bytes:
    """The id alone repeats across containers, and the prefix alone across a fork."""
    return _NAME_PREFIX + os.getpid().to_bytes(4, "little")
