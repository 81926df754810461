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


class _Shared:
    """The `base` of a NumPy array over our memory, which it keeps valid."""

    def __init__(self, array: ArrayBase) -> None:
        self.lease = array._lease
        self.__array_interface__ = {
            "version": 3,
            "data": (array._address, array._readonly),
            "shape": array.shape,
            "strides": array.strides,
            "typestr": f"|V{array.dtype.itemsize}",
        }


def host_view(array: ArrayBase) -> NDArray[Any]:
    """Shares memory that the host can reach. Does not wait."""
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    array._context.checker.shown_to_host(array._low, array._high - array._low)
    return np.asarray(_Shared(array)).view(array.dtype)


def borrow(context: ContextBase, kind: MemoryKind, host: NDArray[Any]) -> ArrayBase:
    """An array that shares a NumPy array's memory and keeps it alive."""
    address, dtype = address_of(host), layout.as_dtype(host.dtype)
    lease = Lease(Resource(context, address, host.nbytes, host))
    readonly = not host.flags.writeable
    return new_array(context, kind, lease, address, host.shape, host.strides, dtype, readonly)
