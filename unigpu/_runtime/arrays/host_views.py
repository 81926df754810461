"""NumPy arrays over an array's memory, and the other way round."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigpu._runtime.arrays import layout
from unigpu._runtime.native.core import (
    ArrayBase,
    ContextBase,
    Lease,
    Resource,
    address_of,
    new_array,
)
from unigpu.backend import MemoryKind


class _Base:
    """The `base` of a NumPy array at an address, which keeps the memory's owner alive."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def numpy_at(
    address: int,
    shape: layout.Shape,
    strides: layout.Shape | None,
    typestr: str,
    owner: object = None,
    *,
    readonly: bool = False,
) -> NDArray[Any]:
    """A NumPy array at any address, which keeps `owner` alive. Nothing is read or checked."""
    interface = {
        "version": 3,
        "data": (address, readonly),
        "shape": shape,
        "strides": strides,
        "typestr": typestr,
    }
    return np.asarray(_Base(interface, owner))


def host_view(array: ArrayBase) -> NDArray[Any]:
    """Shares memory that the host can reach. Does not wait."""
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    array._context.checker.shown_to_host(array._low, array._high - array._low)
    place = array._address, array.shape, array.strides
    raw = numpy_at(*place, f"|V{array.dtype.itemsize}", array._lease, readonly=array._readonly)
    return raw.view(array.dtype)


def borrow(context: ContextBase, kind: MemoryKind, host: NDArray[Any]) -> ArrayBase:
    """An array that shares a NumPy array's memory and keeps it alive."""
    address, dtype = address_of(host), layout.as_dtype(host.dtype)
    lease = Lease(Resource(context, address, host.nbytes, host))
    readonly = not host.flags.writeable
    return new_array(context, kind, lease, address, host.shape, host.strides, dtype, readonly)
