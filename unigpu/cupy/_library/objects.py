"""Objects of SciPy and NumPy that hold arrays, such as sparse matrices, as CuPy's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from unigpu._runtime.native.core import address_of
from unigpu.cupy._arrays.array import ndarray
from unigpu.cupy._arrays.calls import Call
from unigpu.cupy._arrays.storage import extent, on_host
from unigpu.cupy._cuda.memory import BaseMemory

_ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "pow")
_SPECIAL_METHODS = [
    *(f"__{prefix}{name}__" for name in _ARITHMETIC for prefix in ("", "r", "i")),
    *(f"__{name}__" for name in ("call", "getitem", "setitem", "len", "iter", "bool", "repr")),
    *(f"__{name}__" for name in ("neg", "abs", "eq", "ne", "lt", "le", "gt", "ge", "str")),
]


class LibraryCall(Call):
    """Also takes and gives boxes, and lets the host's function call the program's."""

    def other_to_host(self, value: Any) -> Any:
        if isinstance(value, Box):
            return value._inside
        if isinstance(value, dict):
            return {key: self.to_host(each) for key, each in value.items()}
        if callable(value) and not isinstance(value, type):
            return callback(value)
        return super().other_to_host(value)

    def other_to_device(self, value: Any) -> Any:
        if isinstance(value, np.poly1d) or type(value).__module__.startswith("scipy."):
            return boxed_class(type(value))._holding(value)
        if isinstance(value, type(each for each in ())):
            return (LibraryCall().to_device(each) for each in value)
        return value

    def detached(self, value: Any) -> Any:
        """A result for the host, which must not lie in the device's memory."""
        is_ours = isinstance(value, np.ndarray) and value.size and value.base is None
        return value.copy("K") if is_ours and self._is_managed(value) else value

    def attribute(self, value: Any) -> Any:
        """A part of an object. An array is shared, so that a change to it reaches the object."""
        if type(value) is np.ndarray and value.size and self._is_managed(value):
            low, high = extent(value.shape, value.strides, value.itemsize)
            memory = BaseMemory._over(address_of(value) + low, high - low, value, self.device)
            return ndarray._of(value.view(), memory)
        return value.item() if isinstance(value, np.generic) else self.to_device(value)

    def _is_managed(self, host: np.ndarray[Any, Any]) -> bool:
        return self.device.pointer_kind(address_of(host)) == "managed"


def callback(function: Callable[..., Any]) -> Callable[..., Any]:
    """The program's function, for NumPy or SciPy to call with their arrays."""

    def for_host(*args: Any, **kwargs: Any) -> Any:
        # Copies, since the caller may go on using its arrays, and the program may keep them.
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in args]
        result = function(*LibraryCall().to_device(copies), **kwargs)
        return on_host(result) if isinstance(result, ndarray) else LibraryCall().to_host(result)

    return for_host


class Box:
    """Holds the host's object, whose arrays lie in managed memory."""

    __array_priority__ = 101
    _host_class: ClassVar[type]
    _inside: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self)["_inside"] = LibraryCall().on_host(self._host_class, args, kwargs)

    @classmethod
    def _holding(cls, inside: object) -> Box:
        self = object.__new__(cls)
        vars(self)["_inside"] = inside
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        call = LibraryCall()
        value = call.on_host(getattr, [self, name], {})
        if callable(value) and hasattr(value, "__self__"):
            return functools.partial(_call_method, self, name)
        return call.attribute(value)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_inside" in vars(self) and hasattr(self._inside, name):
            LibraryCall().on_host(setattr, [self, name, value], {})
        else:
            object.__setattr__(self, name, value)


def _call_method(box: Box, name: str, /, *args: Any, **kwargs: Any) -> Any:
    call = LibraryCall()
    result = call.on_host(getattr(box._inside, name), args, kwargs)
    return box if result is box._inside else call.to_device(result)


@functools.cache
def boxed_class(host: type) -> type[Box]:
    """Its bases mirror the host's, so that `isinstance` agrees."""
    bases = [boxed_class(base) for base in host.__bases__ if base.__module__.startswith("scipy.")]
    members: dict[str, Any] = {
        name: functools.partialmethod(_call_method, name)
        for name in _SPECIAL_METHODS
        if vars(host).get(name) is not None
    }
    return type(host.__name__, tuple(bases) or (Box,), members | {"_host_class": host})
