"""An image that is loaded on a device."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unigpu._runtime import layout
from unigpu._runtime.host_memory import address_of
from unigpu._runtime.kernel import Kernel
from unigpu._runtime.native import new_array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from unigpu._compiler.signature import Parameter
    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device
    from unigpu._runtime.stream import Stream

LOCK_TABLE_SYMBOL = "unigpu_lock_table"
LOCK_TABLE_LENGTH = 65536


class LoadedImage:
    """It is unloaded once it, its kernels and its variables are dropped and their work is done."""

    def __init__(self, device: Device, image: bytes) -> None:
        device._check_process()
        lifetime, driver = device._lifetime, device._driver
        lifetime.unload_if_many()
        self.device = device
        self.handle = lifetime.adopt("module", driver.load_module(image))
        unload = partial(lifetime.destroy, "module", self.handle, driver.unload_module)
        self.lease = lifetime.lease(unload, slow=True)
        lifetime.images.add(self)
        self._lock = threading.Lock()
        self._shared_bytes: dict[int, int] = {}
        self._connect_lock_table()

    def kernel(self, name: str, symbol: str, parameters: Sequence[Parameter]) -> Kernel:
        """Raises `KeyError` if the image has no such kernel."""
        self.device._check_process()
        function = self.device._driver.get_function(self.handle, symbol)
        return Kernel(self, function, name, parameters)

    def allow_shared_bytes(self, function: int, nbytes: int) -> int:
        """Returns the allowance, which never falls: two `Kernel`s can stand for one function."""
        with self._lock:
            if nbytes > self._shared_bytes.get(function, 0):
                self.device._driver.allow_shared_bytes(function, nbytes)
                self._shared_bytes[function] = nbytes
            return self._shared_bytes[function]

    def variable(self, symbol: str, dtype: DTypeLike) -> Array:
        """A 1-D array over a variable. Waiting for it waits for every kernel of the image."""
        self.device._check_process()
        element = layout.as_dtype(dtype)
        address, nbytes = self.device._driver.get_variable(self.handle, symbol)
        if nbytes % element.itemsize:
            raise ValueError(
                f"the variable {symbol} has {nbytes} bytes, which is not a multiple of the "
                f"{element.itemsize} of {element}"
            )
        shape = (nbytes // element.itemsize, *element.shape)
        return new_array(self.device, "device", self.lease, address, shape, None, element.base)

    def _connect_lock_table(self) -> None:
        try:
            pointer = self.variable(LOCK_TABLE_SYMBOL, np.uint64)
        except KeyError:
            return
        # Not on the default stream, which would make loading wait for the program's work.
        stream = self.device._once("setup stream", self.device.create_stream)
        table = self.device._once("lock table", partial(_make_lock_table, stream))
        address = np.array([table.ptr], np.uint64)
        with stream._using(pointer, address) as handle:
            self.device._driver.copy(pointer.ptr, address_of(address), address.nbytes, handle)
        stream.synchronize()


def _make_lock_table(stream: Stream) -> Array:
    """The locks that non-exclusive reductions of large elements share, across all modules."""
    table = stream.device._bookkeeping_array(LOCK_TABLE_LENGTH, np.uint32, "device")
    table.fill(0, stream=stream)
    table.synchronize()
    return table
