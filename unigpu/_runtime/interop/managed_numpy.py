"""NumPy arrays in managed memory. The hook itself is in native/numpy_hook.pxi."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from functools import partial

from unigpu._runtime.memory.context import MemoryContext
from unigpu._runtime.native.core import Lease, NumpyAllocator, NumpyHandlerBlock


def managed_numpy(context: MemoryContext) -> AbstractContextManager[None]:
    """What `Device.managed_numpy` does."""
    context.check_process()
    context.require("managed_memory")
    allocator = context.once(
        "numpy allocator", lambda: NumpyAllocator(context, partial(_allocate, context))
    )
    # NumPy 2 renamed numpy.core.
    core = sys.modules.get("numpy._core._multiarray_umath")
    api = getattr(core, "_ARRAY_API", None) or sys.modules["numpy.core.multiarray"]._ARRAY_API
    return NumpyHandlerBlock(api, allocator.handler)


def _allocate(context: MemoryContext, nbytes: int) -> Lease:
    lease = context.pools["managed"].allocate(nbytes)
    context.checker.shown_to_host(lease.resource.address, nbytes)
    return lease
