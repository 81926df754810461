"""Objects of SciPy and NumPy that hold arrays, such as sparse matrices, as CuPy's."""

from __future__ import annotations

import contextvars
import copy
import functools
import inspect
from collections.abc import Callable
from types import GeneratorType
from typing import Any, ClassVar

import numpy as np

from unigpu._runtime.native.core import address_of
from unigpu.cupy._arrays.array import ndarray
from unigpu.cupy._arrays.calls import Call, require_on_device
from unigpu.cupy._arrays.storage import extent
from unigpu.cupy._cuda.memory import BaseMemory

_ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "pow")
_SPECIAL_METHODS = [
    *(f"__{prefix}{name}__" for name in _ARITHMETIC for prefix in ("", "r", "i")),
    *(f"__{name}__" for name in ("call", "getitem", "setitem", "len", "iter", "bool", "repr")),
    *(f"__{name}__" for name in ("neg", "abs", "eq", "ne", "lt", "le", "gt", "ge", "str")),
]


class Holder:
    """One of CuPy's objects, which stands for the host's object inside it."""

    _inside: Any


class LibraryCall(Call):
    """Also takes and gives boxes, and lets the host's function call the program's."""

    def other_to_host(self, value: Any) -> Any:
        if isinstance(value, Holder):
            return value._inside
        if isinstance(value, dict):
            return {key: self.to_host(each) for key, each in value.items()}
        if callable(value) and not isinstance(value, type):
            return callback(value)
        return super().other_to_host(value)

    def other_to_device(self, value: Any) -> Any:
        kind = type(value)
        if kind.__module__.startswith("scipy.") or kind.__name__ in ("poly1d", "SuperLU"):
            return box(value)
        if inspect.isroutine(value):
            return lambda *args, **kwargs: LibraryCall()(value, args, kwargs)
        if isinstance(value, GeneratorType):
            return (LibraryCall().to_device(each) for each in value)
        return value

    def attribute(self, value: Any) -> Any:
        """A part of an object. An array is shared, so that a change to it reaches the object."""
        if type(value) is np.ndarray and value.size and self.is_managed(value):
            low, high = extent(value.shape, value.strides, value.itemsize)
            memory = BaseMemory._over(address_of(value) + low, high - low, value, self.device)
            return ndarray._of(value.view(), memory)
        return value.item() if isinstance(value, np.generic) else self.to_device(value)

    def is_managed(self, host: np.ndarray[Any, Any]) -> bool:
        return self.device.pointer_kind(address_of(host)) == "managed"


def callback(function: Callable[..., Any]) -> Callable[..., Any]:
    """The program's function, for NumPy or SciPy to call with their arrays."""

    outside = contextvars.copy_context()  # Where NumPy allocates as usual.

    def for_host(*args: Any, **kwargs: Any) -> Any:
        call = LibraryCall()
        given = [call.attribute(each) if isinstance(each, np.ndarray) else each for each in args]
        result = outside.copy().run(function, *given, **kwargs)
        return LibraryCall().to_host(result)

    return for_host


class _BoxType(type):
    def __getattr__(cls, name: str) -> Any:
        """The host's class methods."""
        found = None if name.startswith("_") else getattr(cls._host_class, name, None)
        if not callable(found):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return lambda *args, **kwargs: LibraryCall()(found, args, kwargs)


class Box(Holder, metaclass=_BoxType):
    """Holds the host's object, whose arrays lie in managed memory."""

    __array_priority__ = 101
    _host_class: ClassVar[type] = object

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self)["_inside"] = LibraryCall().on_host(self._make, args, kwargs)

    def _make(self, *args: Any, **kwargs: Any) -> Any:
        host = self._host_class
        if "_host_class" not in vars(type(self)):  # The program's subclass, as of LinearOperator.
            names = [name for name in dir(self) if name[0] == "_" and not name.endswith("__")]
            hooks = {x: staticmethod(callback(getattr(self, x))) for x in names if hasattr(host, x)}
            host = type(host.__name__, (host,), hooks)
        # SciPy would share the arrays of a matrix that it is given, and those are the host's.
        inside = host(*(each.copy() if _is_sparse(each) else each for each in args), **kwargs)
        if _is_sparse(inside) and inside.dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        return inside

    @classmethod
    def _holding(cls, inside: object) -> Box:
        self = object.__new__(cls)
        vars(self)["_inside"] = inside
        return self

    def __reduce__(self) -> Any:
        return box, (LibraryCall().to_host(self),)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        inside, call = self._inside, LibraryCall()
        if name == "get" and (_is_sparse(inside) or isinstance(inside, np.poly1d)):
            return lambda stream=None: copy.deepcopy(LibraryCall().to_host(self))
        value = call.on_host(getattr, [self, name], {})
        if callable(value) and hasattr(value, "__self__"):
            return functools.partial(_call_method, self, name)
        is_own = isinstance(value, np.ndarray) and value is getattr(inside, "__dict__", {}).get(
            name
        )
        if is_own and value.size and not call.is_managed(value):
            value = vars(inside)[name] = call.on_host(np.array, [value], {})
        return call.attribute(value)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_inside" in vars(self) and hasattr(self._inside, name):
            LibraryCall().on_host(setattr, [self, name, value], {})
        else:
            object.__setattr__(self, name, value)


def _is_sparse(value: object) -> bool:
    return hasattr(type(value), "tocsr")


def _call_method(self: Box, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name.strip("_").lstrip("ri") in _ARITHMETIC or name in ("dot", "multiply"):
        require_on_device(args[0] if args else None, f"{type(self).__name__}.{name}")
    call = LibraryCall(None, name in ("toarray", "todense") and bool(args or kwargs))
    result = call.on_host(getattr(self._inside, name), args, kwargs)
    return self if result is self._inside else call.to_device(result)


def box(inside: Any) -> Box:
    return boxed_class(inside.__class__)._holding(inside)


@functools.cache
def boxed_class(host: type) -> type[Box]:
    """Its bases mirror the host's, so that `isinstance` agrees."""
    bases = [boxed_class(base) for base in host.__bases__ if base.__module__.startswith("scipy.")]
    members: dict[str, Any] = {
        name: functools.partialmethod(_call_method, name)
        for name in _SPECIAL_METHODS
        if any(vars(base).get(name) for base in host.__mro__[:-1])
    }
    home = host.__module__.replace("scipy", "cupyx.scipy").replace("numpy", "cupy")
    members |= {"_host_class": host, "__module__": home}
    return type(host.__name__, tuple(bases) or (Box,), members)
