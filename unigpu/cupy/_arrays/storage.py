"""What an array is made of, and the ways between it, NumPy and a kernel."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.native.core import address_of
from unigpu.cupy._cuda.memory import BaseMemory, MemoryPointer, bytes_at
from unigpu.cupy._cuda.pools import alloc
from unigpu.cupy._device import wait_for_launches

Host = NDArray[Any]
_NUMBERS = frozenset("?bhilqBHILQefdFD")


class Stored:
    """The base of `ndarray`. Making a view of one never waits for the device."""

    __slots__ = ("__weakref__", "_base", "_host", "_memory")
    _host: Host
    _memory: BaseMemory
    _base: Stored | None
    _public: ClassVar[type[Stored]]
    """The class `ndarray`, for the modules that it imports and that therefore cannot import it."""

    @classmethod
    def _of(
        cls, host: Host, memory: BaseMemory, base: Stored | None = None, like: object = None
    ) -> Self:
        self = object.__new__(cls)
        self._host, self._memory, self._base = host, memory, base
        if cls is not cls._public:
            self.__array_finalize__(like)
        return self

    def _view(self, host: Host, cls: type[Stored] | None = None) -> Any:
        base = self if self._base is None else self._base
        return (cls or type(self))._of(host, self._memory, base, self)

    def __array_finalize__(self, obj: object) -> None:
        """For subclasses, as in NumPy."""


def supported(dtype: DTypeLike | None) -> np.dtype[Any]:
    found = np.dtype(dtype)
    if found.isnative and found.char in _NUMBERS:
        return found
    is_plain_bytes = found.kind == "V" and found.itemsize and not (found.hasobject or found.shape)
    if not is_plain_bytes:
        raise ValueError(f"Unsupported dtype {found}")
    return found


def as_shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is int and shape >= 0:
        return (shape,)
    lengths = shape if np.iterable(shape) else (shape,)
    found = tuple(map(operator.index, lengths))
    if min(found, default=0) < 0:
        raise ValueError(f"Negative dimensions are not allowed: {found}")
    return found


def as_order(order: str | None, default: str, allowed: str = "CFAK") -> Any:
    letter = (order or default)[0].upper()
    if letter not in allowed:
        raise ValueError(f"order not understood: {order!r}")
    return letter


def as_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def require_sort_kind(kind: str | None) -> None:
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")


def extent(shape: Iterable[int], strides: Iterable[int], itemsize: int) -> tuple[int, int]:
    """The offsets of the lowest byte, and of the one after the highest."""
    steps = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(step for step in steps if step < 0), sum(s for s in steps if s > 0) + itemsize


def view_at(
    pointer: MemoryPointer, shape: Any, dtype: np.dtype[Any], strides: Any, order: Any = "C"
) -> Host:
    """Raises `ValueError` if the view would leave its allocation."""
    memory, nbytes = pointer.mem, math.prod(shape) * dtype.itemsize
    if not nbytes:
        return np.empty(shape, dtype, order)
    low, high = (0, nbytes) if strides is None else extent(shape, strides, dtype.itemsize)
    offset = pointer.ptr - memory.ptr
    if memory.ptr and not memory.size:  # Programs give 0 for unowned memory of unknown size.
        memory.size, memory._whole = offset + high, None
    if offset + low < 0 or offset + high > memory.size:
        raise ValueError(
            f"an array of the shape {shape} and {dtype} needs bytes {offset + low} to "
            f"{offset + high} of an allocation that has {memory.size}"
        )
    whole = bytes_at(memory.ptr, memory.size, memory._owner)
    return np.ndarray(shape, dtype, whole.data, offset, strides, order)


def allocate(shape: Any, dtype: DTypeLike | None, order: Any = "C", strides: Any = None) -> Any:
    lengths, element = as_shape(shape), supported(dtype)
    pointer = alloc(math.prod(lengths) * element.itemsize)
    return Stored._public._of(view_at(pointer, lengths, element, strides, order), pointer.mem)


def allocate_like(model: Any, dtype: DTypeLike | None, order: str | None, shape: Any = None) -> Any:
    """With the order "K", the axes lie in memory as the model's do."""
    lengths = model.shape if shape is None else as_shape(shape)
    letter, flags = as_order(order, "K"), model.flags
    element = supported(model.dtype if dtype is None else dtype)
    if (letter == "A" or (letter == "K" and len(lengths) == model.ndim)) and not flags.c_contiguous:
        if flags.f_contiguous:
            return allocate(lengths, element, "F")
        if letter == "K":
            strides, step = [0] * len(lengths), element.itemsize
            for axis in sorted(range(len(lengths)), key=lambda i: (abs(model.strides[i]), -i)):
                strides[axis], step = step, step * lengths[axis]
            return allocate(lengths, element, strides=strides)
    return allocate(lengths, element, "F" if letter == "F" else "C")


def for_writing(a: Stored) -> Host:
    """As `on_host`, for a caller that has waited, or whose array no launch has seen."""
    host, memory = a._host, a._memory
    if memory._is_watched and host.size:
        low, high = extent(host.shape, host.strides, host.itemsize)
        memory._home._context.checker.shown_to_host(address_of(host) + low, high - low)
    return host


def on_host(a: Stored) -> Host:
    """Waits for every launch, and gives a NumPy view. Raises a kernel's fault or finding."""
    wait_for_launches()
    return for_writing(a)


def on_device(a: Stored) -> Array:
    """A view that a kernel takes. Does not wait."""
    host, memory = a._host, a._memory
    offset = address_of(host) - memory.ptr if host.size else 0
    return cast(Array, memory._on_device()._view(host.shape, host.strides, offset, host.dtype))
