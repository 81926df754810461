"""An image that is loaded on a device."""

from __future__ import annotations

import threading
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from unigpu._runtime.arrays import fills, layout
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.context import ArrayContext
from unigpu._runtime.native.core import new_array

LOCK_TABLE_SYMBOL = "unigpu_lock_table"
LOCK_TABLE_BYTES = 65536 * 4
_MOST_SLOW_RELEASES = 32


class LoadedImage:
    """It is unloaded once it, its kernels and its variables are dropped and their work is done."""

    def __init__(self, context: ArrayContext, image: bytes) -> None:
        context.check_process()
        # This bounds the modules that a program piles up if it never waits for the device.
        context.reclaim()
        context.collect(slow=len(context.ledger.slow_releases) >= _MOST_SLOW_RELEASES)
        driver, self.context = context.driver, context
        load = partial(driver.load_module, image)
        self.lease = context.ledger.make("module", load, driver.unload_module, slow=True)
        self.handle = self.lease.resource.address
        self._lock = threading.Lock()
        self._shared_bytes: dict[int, int] = {}
        self._connect_lock_table()

    def allow_shared_bytes(self, function: int, nbytes: int) -> int:
        """Returns the allowance, which never falls: two `Kernel`s can stand for one function."""
        with self._lock:
            if nbytes > self._shared_bytes.get(function, 0):
                self.context.driver.allow_shared_bytes(function, nbytes)
                self._shared_bytes[function] = nbytes
            return self._shared_bytes[function]

    def variable(self, symbol: str, dtype: DTypeLike) -> Array:
        """A 1-D array over a variable. Waiting for it waits for every kernel of the image."""
        self.context.check_process()
        element = layout.as_dtype(dtype)
        address, nbytes = self.context.driver.get_variable(self.handle, symbol)
        if nbytes % element.itemsize:
            raise ValueError(
                f"the variable {symbol} has {nbytes} bytes, which is not a multiple of the "
                f"{element.itemsize} of {element}"
            )
        shape = (nbytes // element.itemsize, *element.shape)
        return new_array(self.context, "device", self.lease, address, shape, None, element.base)

    def _connect_lock_table(self) -> None:
        try:
            pointer = self.variable(LOCK_TABLE_SYMBOL, np.uint64)
        except KeyError:
            return
        # Non-exclusive reductions of large elements share these locks, across all modules.
        context, stream = self.context, self.context.setup_stream()
        table = context.once("lock table", partial(context.own_zeros, LOCK_TABLE_BYTES, "device"))
        fills.fill(pointer, table.ptr, stream)
        stream._timeline.wait_for_all()
