"""NumPy arrays over an `Array`'s memory, and the other way round."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from unigpu._runtime import layout
from unigpu._runtime.native import Lease, Resource, new_array

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device
    from unigpu.backend import MemoryKind


class _Shared:
    """The `base` of a NumPy array over our memory, which it keeps valid."""

    def __init__(self, array: Array) -> None:
        self.lease = array._lease
        self.__array_interface__ = {
            "version": 3,
            "data": (array._address, array._readonly),
            "shape": array.shape,
            "strides": array.strides,
            "typestr": f"|V{array.dtype.itemsize}",
        }


def host_view(array: Array) -> NDArray[Any]:
    """Shares memory that the host can reach. Does not wait."""
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    if array.device._checker is not None:
        array.device._checker.note_host_view(array._low, array._high - array._low)
    return np.asarray(_Shared(array)).view(array.dtype)


def address_of(host: NDArray[Any]) -> int:
    return host.ctypes.data


def borrow(device: Device, kind: MemoryKind, host: NDArray[Any]) -> Array:
    """An `Array` that shares a NumPy array's memory and keeps it alive."""
    address, dtype = address_of(host), layout.as_dtype(host.dtype)
    lease = Lease(Resource(device, address, host.nbytes, host))
    readonly = not host.flags.writeable
    return new_array(device, kind, lease, address, host.shape, host.strides, dtype, readonly)


def lend_to_checker(device: Device, array: Array) -> None:
    """Tells a checking device, once, of memory that it did not allocate."""
    resource, root = array._lease.resource, array if array._root is None else array._root
    loan = (resource, root._low, root._high - root._low)
    if device._checker is None or root.size == 0 or loan in device._loans:
        return
    device._checker.note_borrowed(*loan[1:])
    device._loans.add(loan)
    resource.device._lifetime.add_cleanup(resource, partial(_end_loan, device, loan))


def _end_loan(device: Device, loan: tuple[Resource, int, int]) -> None:
    if device._checker is not None:
        device._checker.note_returned(*loan[1:])
    device._loans.discard(loan)
