"""An image that is loaded on a device."""

from __future__ import annotations

import threading
from contextvars import Context
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from unigpu._runtime.arrays import fills, layout
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.context import ArrayContext
from unigpu._runtime.native.core import ArrayBase, new_array
from unigpu._runtime.queue.stream import Stream, create_stream

LOCK_TABLE_SYMBOL = "unigpu_lock_table"
LOCK_TABLE_LENGTH = 65536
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
        Context().run(self._connect_lock_table)  # Outside any capture, since it must run now.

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
        # Not on the default stream, which would make loading wait for the program's work.
        context = self.context
        stream = context.once("setup stream", partial(create_stream, context))
        table = context.once("lock table", partial(_make_lock_table, context, stream))
        pointer.fill(table.ptr, stream=stream)
        stream.synchronize()


def _make_lock_table(context: ArrayContext, stream: Stream) -> ArrayBase:
    """The locks that non-exclusive reductions of large elements share, across all modules."""
    table = context.own_array(LOCK_TABLE_LENGTH, np.uint32, "device")
    fills.fill(table, 0, stream)
    stream.synchronize()
    return table
