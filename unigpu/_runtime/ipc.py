"""Device arrays shared between processes.

Drivers share whole allocations, while an array is a view of a block within one. So a handle holds
the driver's handle for the pool's segment, and the array's place and layout in it.
"""

from __future__ import annotations

import os
import threading
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from unigpu._runtime.arena import Segment
from unigpu._runtime.native import Lease, new_array
from unigpu.backend.errors import UnsupportedError

if TYPE_CHECKING:
    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device
    from unigpu.backend import Ipc

_FORMAT_VERSION = 1

_NAME_PREFIX = os.urandom(8)


class _Memory(NamedTuple):
    """An exported segment."""

    name: bytes
    """Never used twice, which no driver promises of its handles."""
    handle: bytes
    nbytes: int


class IpcHandle:
    """What `Array.export_ipc` gives. The original keeps the memory valid; a pickled copy cannot."""

    def __init__(self, array: Array, memory: _Memory | None, offset: int) -> None:
        self._lease: Lease | None = array._lease
        self._backend, self._memory, self._offset = array.device.backend, memory, offset
        self._shape, self._strides, self._dtype = array.shape, array.strides, array.dtype
        self._readonly = array._readonly

    def __repr__(self) -> str:
        return f"<unigpu IPC handle of {self._shape} {self._dtype} on {self._backend}>"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _FORMAT_VERSION, self.__dict__ | {"_lease": None}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        if state[0] != _FORMAT_VERSION:
            raise ValueError(
                f"the IPC handle has format {state[0]}, and this unigpu reads {_FORMAT_VERSION}: "
                "run the same version in both processes"
            )
        self.__dict__.update(state[1])


class _Mapping:
    """Another process's segment, mapped once however many arrays lie in it."""

    def __init__(self, memory: _Memory, address: int) -> None:
        self.memory, self.address = memory, address
        self.users = 0


class _Mappings:
    """Those of one device."""

    def __init__(self, device: Device) -> None:
        self.lock = threading.RLock()
        self._device, self._driver = device, cast("Ipc", device._driver)
        self._by_name: dict[bytes, _Mapping] = {}

    def lease(self, memory: _Memory) -> Lease:
        lifetime = self._device._lifetime
        if memory.name not in self._by_name:
            # Old mappings keep the exporter from really freeing, and may be in the new one's way.
            lifetime.reclaim()
            lifetime.collect(slow=True)
        with self.lock:
            if (mapping := self._by_name.get(memory.name)) is None:
                address = lifetime.adopt("import", self._driver.import_memory(memory.handle))
                mapping = self._by_name[memory.name] = _Mapping(memory, address)
            mapping.users += 1
        lease = lifetime.lease(partial(self._leave, mapping))
        lease.resource.owner = mapping
        return lease

    def _leave(self, mapping: _Mapping) -> None:
        with self.lock:
            mapping.users -= 1
            if mapping.users == 0:
                self._device._lifetime.slow_releases.append(partial(self._unmap, mapping))

    def _unmap(self, mapping: _Mapping) -> None:
        with self.lock:
            if mapping.users == 0 and self._by_name.get(mapping.memory.name) is mapping:
                release = self._driver.release_import
                self._device._lifetime.destroy("import", mapping.address, release)
                del self._by_name[mapping.memory.name]


def export_array(array: Array) -> IpcHandle:
    """What `Array.export_ipc` does."""
    device, lease = array.device, array._lease
    mappings, owner = _mappings_of(device), lease.resource.owner
    if array.kind != "device" or (array.size and not isinstance(owner, Segment | _Mapping)):
        what = "another owner's" if array.kind == "device" else array.kind
        raise ValueError(
            f"only device memory that unigpu allocated can be exported, and this is {what} "
            "memory. Copy it into an array from dev.empty."
        )
    array.synchronize()
    if array.size == 0:
        return IpcHandle(array, None, 0)
    if isinstance(owner, _Mapping):
        return IpcHandle(array, owner.memory, array._address - owner.address)
    with mappings.lock:
        if owner.export is None:
            handle = cast("Ipc", device._driver).export_memory(owner.address)
            owner.export = (_process_name() + os.urandom(12), handle)
    if device._checker is not None:  # It cannot see what the other process writes.
        device._checker.note_host_view(array._low, array._high - array._low)
    name, handle = owner.export
    return IpcHandle(array, _Memory(name, handle, owner.nbytes), array._address - owner.address)


def import_array(device: Device, handle: IpcHandle) -> Array:
    """What `Device.import_ipc` does."""
    mappings = _mappings_of(device)
    if not isinstance(handle, IpcHandle):
        raise TypeError(
            f"import_ipc takes what Array.export_ipc returned, not {type(handle).__name__}"
        )
    if handle._backend != device.backend:
        raise ValueError(
            f"the handle is of {handle._backend} memory, which {device._spec} cannot map"
        )
    memory, shape, dtype = handle._memory, handle._shape, np.dtype(handle._dtype)
    if memory is None:
        return device.empty(shape, dtype)
    if memory.name.startswith(_process_name()):
        raise ValueError("the handle was made by this process: use the array itself")
    lease = mappings.lease(memory)
    start = lease.resource.owner.address
    place = (start + handle._offset, shape, handle._strides)
    array = new_array(device, "device", lease, *place, dtype, handle._readonly)
    if not start <= array._low <= array._high <= start + memory.nbytes:
        raise ValueError("the handle is damaged: its array does not lie within its memory")
    return array


def _mappings_of(device: Device) -> _Mappings:
    device._check_process()
    if not device._config.use_ipc:
        raise UnsupportedError("sharing between processes is turned off by use_ipc (-hip:ipc)")
    device._require("ipc")
    return device._once("ipc mappings", lambda: _Mappings(device))


def _process_name() -> bytes:
    """The id alone repeats across containers, and the prefix alone across a fork."""
    return _NAME_PREFIX + os.getpid().to_bytes(4, "little")
