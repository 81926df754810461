"""The one way in which a function of NumPy or SciPy is run on CuPy's arrays.

The arguments become NumPy views, and NumPy allocates from the device's managed pool during the
call. So a result needs no copy to become an array that a kernel can take.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from unigpu._runtime.native.core import address_of
from unigpu.cupy._arrays.exchange import shared_from
from unigpu.cupy._arrays.storage import (
    Host,
    Stored,
    allocate_like,
    for_writing,
    supported,
    view_at,
)
from unigpu.cupy._cuda.errors import OutOfMemoryError
from unigpu.cupy._cuda.memory import MemoryPointer
from unigpu.cupy._cuda.pools import PooledMemory, take_over
from unigpu.cupy._device import device, settle

MOST_IDLE_BYTES = 256 << 20
_LARGE_BYTES = 1 << 20
PLAIN = frozenset({bool, int, float, complex, str, bytes, type(None), type(...), type})


class Call:
    """One call. It remembers its operands, to know a view of one among the results."""

    keeps_layout = False
    """Otherwise a new array is C-ordered, as CuPy makes it, where NumPy would follow the input."""

    def __init__(self, like: Stored | None = None) -> None:
        """New arrays have the class of `like`."""
        self.operands: list[Stored] = []
        self.like, self.device = like, device()
        settle()

    def __call__(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return self.to_device(self.on_host(function, args, kwargs))

    def on_host(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """Gives the result as NumPy made it."""
        args = [self.to_host(arg) for arg in args]
        kwargs = {name: self.to_host(arg) for name, arg in kwargs.items()}
        # A GPU gives inf and nan without a word.
        try:
            with self.device.managed_numpy(), np.errstate(all="ignore"):
                return function(*args, **kwargs)
        except MemoryError as error:
            if not hasattr(error, "dtype"):  # NumPy's own has the array's shape and dtype.
                raise
            size = math.prod(vars(error)["shape"]) * error.dtype.itemsize
            raise OutOfMemoryError(size, self.device.memory_info().managed.used_bytes) from None

    def to_host(self, value: Any) -> Any:
        kind = type(value)
        if kind in PLAIN:
            return value
        if isinstance(value, Stored):
            self.operands.append(value)
            return for_writing(value)
        if kind is list or kind is tuple:
            return value if PLAIN.issuperset(map(type, value)) else kind(map(self.to_host, value))
        if kind is slice:
            return slice(*map(self.to_host, (value.start, value.stop, value.step)))
        if isinstance(value, np.ndarray | np.generic | np.dtype):
            return value
        return self.other_to_host(value)

    def other_to_host(self, value: Any) -> Any:
        shared = shared_from(value)
        return value if shared is None else self.to_host(shared)

    def to_device(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, np.generic):  # CuPy has no scalars of its own.
            return self._copy(np.asarray(value))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(self.to_device, value))
        if type(value) is list or type(value) is tuple:
            return type(value)(map(self.to_device, value))
        if type(value) is dict:
            return {key: self.to_device(each) for key, each in value.items()}
        return self.other_to_device(value)

    def other_to_device(self, value: Any) -> Any:
        return value

    def _array(self, host: Host) -> Any:
        for operand in self.operands:
            if host is operand._host:
                return operand
        if not host.size or type(host) is not np.ndarray:
            return self._copy(np.asarray(host))
        address, root = address_of(host), host
        while isinstance(root.base, np.ndarray):
            root = root.base
        for operand in self.operands if host.base is not None else ():
            memory = operand._memory
            if 0 <= (offset := address - memory.ptr) < memory.size:
                if not host.flags.writeable:  # CuPy has no read-only arrays.
                    pointer = MemoryPointer(memory, offset)
                    host = view_at(pointer, host.shape, host.dtype, host.strides)
                return operand._view(host)
        flags = host.flags
        fits = flags.c_contiguous or (self.keeps_layout and flags.f_contiguous)
        # A part of a larger allocation would hide an overrun from the checker.
        is_whole = fits and flags.writeable and root.nbytes == host.nbytes
        if is_whole and self.device.pointer_kind(address) == "managed":
            supported(host.dtype)
            memory = PooledMemory._over(address, host.nbytes, host, self.device)
            if take_over(memory):
                self._limit_idle(host.nbytes)
                return self._new(host, memory)
        return self._copy(host)

    def _copy(self, host: Host) -> Any:
        result = allocate_like(host, None, "K" if self.keeps_layout else "C")
        for_writing(result)[...] = host
        return result if self.like is None else self._new(result._host, result._memory)

    def _new(self, host: Host, memory: Any) -> Any:
        cls = Stored._public if self.like is None else type(self.like)
        return cls._of(host, memory, None, self.like)

    def _limit_idle(self, nbytes: int) -> None:
        """A suite's arrays come in many sizes, and the pool would keep some of each."""
        if nbytes > _LARGE_BYTES:
            pool = self.device._context.pools["managed"]
            if pool.listed_bytes() > MOST_IDLE_BYTES + 4 * nbytes:
                pool.trim()


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return Call()(function, args, kwargs)


def require_on_device(value: Any, what: str) -> None:
    """Refuses host data where CuPy takes only its own arrays, a sequence of them, or a number."""
    if isinstance(value, list | tuple) and not any(map(np.isscalar, value)):
        for each in value:
            require_on_device(each, what)
    elif isinstance(value, np.ndarray | list | tuple | range):
        raise unsupported(value, what)


def unsupported(value: object, what: str) -> TypeError:
    return TypeError(
        f"Unsupported type {type(value)} for {what}: CuPy does not take host data there. "
        "Copy it with cupy.asarray."
    )
