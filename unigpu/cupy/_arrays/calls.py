"""The one way in which a function of NumPy or SciPy is run on CuPy's arrays.

The arguments become NumPy views, and NumPy allocates from the device's managed pool during the
call. So a result needs no copy to become an array that a kernel can take.
"""

from __future__ import annotations

import contextvars
import functools
import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import unigpu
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
from unigpu.cupy._device import device, wait_for_launches

PLAIN = frozenset({bool, int, float, complex, str, bytes, type(None), type(...), type})


_NUMBERS = (int, float, complex, np.generic)
_NUMPYS = (np.ndarray, np.generic, np.dtype)
_IS_NUMPY_2 = int(np.__version__.split(".")[0]) >= 2
_allocator_of = importlib.import_module(
    "numpy._core.multiarray" if _IS_NUMPY_2 else "numpy.core.multiarray"
).get_handler_name


@functools.cache
def _settings(dev: unigpu.Device) -> contextvars.Context:
    """NumPy keeps its allocator and its error state in context variables. Running in a copy of
    these costs a tenth of what setting and restoring them would."""
    context = contextvars.Context()
    context.run(dev.managed_numpy().__enter__)
    if _IS_NUMPY_2:
        context.run(np.seterr, all="ignore")  # A GPU gives inf and nan without a word.
    return context


class Call:
    """One call. It remembers its operands, to know a view of one among the results."""

    __slots__ = ("device", "keeps_layout", "like", "operands")

    def __init__(self, like: Stored | None = None, keeps_layout: bool = False) -> None:
        """New arrays have the class of `like`. Unless `keeps_layout`, they are C-ordered, as CuPy
        makes them, where NumPy would follow the input."""
        self.operands: list[Stored] = []
        self.like, self.keeps_layout, self.device = like, keeps_layout, device()
        wait_for_launches()

    def __call__(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        result = self.on_host(function, args, kwargs)
        return self._array(result) if type(result) is np.ndarray else self.to_device(result)

    def on_host(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """Gives the result as NumPy made it."""
        if not PLAIN.issuperset(map(type, kwargs.values())):
            kwargs = {name: self.to_host(arg) for name, arg in kwargs.items()}
        if not _IS_NUMPY_2:
            function = np.errstate(all="ignore")(function)
        args = list(map(self.to_host, args))
        try:
            return _settings(self.device).copy().run(function, *args, **kwargs)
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
            return for_writing(value) if value._memory._is_watched else value._host
        if kind is list or kind is tuple:
            return value if PLAIN.issuperset(map(type, value)) else kind(map(self.to_host, value))
        if kind is slice:
            return slice(*map(self.to_host, (value.start, value.stop, value.step)))
        if isinstance(value, _NUMPYS):
            return value
        return self.other_to_host(value)

    def other_to_host(self, value: Any) -> Any:
        shared = shared_from(value)
        return value if shared is None else self.to_host(shared)

    def to_device(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, np.generic):  # CuPy has no scalars of its own.
            return self._copy(value)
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
        root = host
        if host.base is not None:
            if (view := self._as_view(host)) is not None:
                return view
            while isinstance(root.base, np.ndarray):
                root = root.base
        if host.dtype.hasobject and host.ndim == 1 and any(map(np.ndim, host)):
            return self.to_device(list(host))
        flags = host.flags
        fits = flags.c_contiguous or (self.keeps_layout and flags.f_contiguous)
        # A part of a larger allocation would hide an overrun from the checker.
        is_whole = fits and flags.writeable and root.nbytes == host.nbytes
        if is_whole and type(host) is np.ndarray and _allocator_of(root) == "unigpu_managed":
            return self._adopt(host)
        return self._copy(host)

    def _as_view(self, host: Host) -> Any:
        address = address_of(host)
        for operand in self.operands:
            memory = operand._memory
            if 0 <= (offset := address - memory.ptr) < memory.size:
                # CuPy has no read-only arrays, and no matrices. Strides of 0 are tested first,
                # since NumPy warns when a result of `broadcast_arrays` is asked if it is writeable.
                if 0 in host.strides or not host.flags.writeable or type(host) is not np.ndarray:
                    pointer = MemoryPointer(memory, offset)
                    host = view_at(pointer, host.shape, host.dtype, host.strides)
                return operand._view(host)
        return None

    def _copy(self, host: Any) -> Any:
        dtype = supported(host.dtype.newbyteorder("="))
        order = "K" if self.keeps_layout else "C"
        return self._adopt(self.on_host(np.array, [host, dtype], {"order": order}))

    def _adopt(self, host: Host) -> Any:
        """`host` is a whole allocation of the managed pool, which nothing else uses."""
        supported(host.dtype)
        nbytes, like = host.nbytes, self.like
        memory: Any = PooledMemory._over(
            address_of(host) if nbytes else 0, nbytes, host, self.device
        )
        if not take_over(memory):
            result = allocate_like(host, None, "K")
            for_writing(result)[...] = host
            host, memory = result._host, result._memory
        return (Stored._public if like is None else type(like))._of(host, memory, None, like)


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return Call()(function, args, kwargs)


def require_on_device(value: Any, what: str) -> None:
    """Refuses host data where CuPy takes only its own arrays, a sequence of them, or a number."""
    if isinstance(value, Stored):
        return
    if isinstance(value, list | tuple) and not any(isinstance(x, _NUMBERS) for x in value):
        for each in value:
            require_on_device(each, what)
    elif isinstance(value, np.ndarray | list | tuple | range):
        raise unsupported(value, what)


def unsupported(value: object, what: str) -> TypeError:
    return TypeError(
        f"Unsupported type {type(value)} for {what}: CuPy does not take host data there. "
        "Copy it with cupy.asarray."
    )
