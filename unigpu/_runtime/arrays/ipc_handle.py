"""The picklable name of an array that another process may map.

Drivers share whole allocations, while an array is a view of a block within one. So a handle holds
the driver's handle for the pool's segment, and the array's place and layout in it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from unigpu._runtime.native.core import ArrayBase, Lease

_FORMAT_VERSION = 1


class ExportedSegment(NamedTuple):
    name: bytes
    """Never used twice, which no driver promises of its handles."""
    handle: bytes
    nbytes: int


class IpcHandle:
    """What `Array.export_ipc` gives. The original keeps the memory valid; a pickled copy cannot."""

    def __init__(self, array: ArrayBase, memory: ExportedSegment | None, offset: int) -> None:
        self._lease: Lease | None = array._lease
        self._backend, self._memory, self._offset = array._context.backend, memory, offset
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
