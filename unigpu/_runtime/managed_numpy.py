"""NumPy arrays in managed memory. The hook itself is in native_source/numpy_hook.pxi."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from unigpu._runtime.native import Lease, NumpyAllocator, set_numpy_handler

if TYPE_CHECKING:
    from unigpu._runtime.device import Device


def managed_numpy(device: Device) -> AbstractContextManager[None]:
    """What `Device.managed_numpy` does."""
    device._check_process()
    device._require("managed_memory")
    allocator = device._once(
        "numpy allocator", lambda: NumpyAllocator(device, partial(_allocate, device))
    )
    return _installed(allocator.handler)


def _allocate(device: Device, nbytes: int) -> Lease:
    lease = device._pools["managed"].allocate(nbytes)
    if device._checker is not None:
        device._checker.note_host_view(lease.resource.address, nbytes)
    return lease


@contextmanager
def _installed(handler: object) -> Iterator[None]:
    # NumPy 2 renamed numpy.core.
    core = sys.modules.get("numpy._core._multiarray_umath")
    api = getattr(core, "_ARRAY_API", None) or sys.modules["numpy.core.multiarray"]._ARRAY_API
    before = set_numpy_handler(api, handler)
    try:
        yield
    finally:
        set_numpy_handler(api, before)
