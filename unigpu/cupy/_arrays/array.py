"""`cupy.ndarray`."""

from __future__ import annotations

import functools
import importlib
import operator
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import GenericAlias
from typing import Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike

from unigpu._runtime.native.core import address_of
from unigpu.cupy._arrays import exchange, indexing
from unigpu.cupy._arrays.calls import Call, require_on_device, run
from unigpu.cupy._arrays.storage import (
    Host,
    Stored,
    allocate,
    as_order,
    as_shape,
    on_device,
    on_host,
    require_sort_kind,
    supported,
    view_at,
)
from unigpu.cupy._arrays.ufuncs import ufunc
from unigpu.cupy._cuda.devices import Device
from unigpu.cupy._cuda.memory import MemoryPointer
from unigpu.cupy._device import lend
from unigpu.cupy._missing import lacking

__all__ = ["empty", "flatiter", "from_host", "ndarray", "on_device", "on_host"]

Method = Callable[..., Any]
_OPERANDS = (Stored, int, float, complex, np.generic)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def _method(name: str, parameters: str, host: Method | None = None, **defaults: Any) -> Method:
    """NumPy's method, with CuPy's `parameters`. Those that end in "!" are required."""
    names, function = parameters.split(), host or getattr(np.ndarray, name)
    required = sum(each.endswith("!") for each in names)
    names = [each.rstrip("!") for each in names]

    known = frozenset(names)

    def method(self: ndarray, *args: Any, **kwargs: Any) -> Any:
        call = Call(self)
        if not (args or kwargs or required):
            return call(function, [self], defaults)
        given = dict(zip(names, args, strict=False), **kwargs)
        if len(given) < len(args) + len(kwargs) or not known.issuperset(kwargs):
            raise TypeError(f"CuPy's ndarray.{name} takes ({', '.join(names)}), each once")
        operands = [self]
        for each in names[:required]:
            if each not in given:
                raise TypeError(f"ndarray.{name} is missing its argument {each!r}")
            operands.append(given.pop(each))
        for each in given.keys() & {"out", "min", "max"}:
            require_on_device(given[each], f"{each!r} of ndarray.{name}")
        if isinstance(given.get("axis"), list):
            given["axis"] = tuple(given["axis"])
        given = {key: value for key, value in given.items() if value is not None or key == "axis"}
        return call(function, operands, defaults | given)

    method.__name__ = name
    return method


def _operator(host: np.ufunc, form: str = "") -> Method:
    function = ufunc(host)

    def method(self: ndarray, other: Any) -> Any:
        if form == "in place":
            return function(self, other, self)
        if not isinstance(other, _OPERANDS):
            handler = getattr(other, "__array_ufunc__", ...)
            if handler is None or (
                handler is ... and getattr(other, "__array_priority__", 0) > 100
            ):
                return NotImplemented
            if host in _COMPARISONS and isinstance(other, np.ndarray) and other.ndim == 0:
                other = other.item()
            elif host in _COMPARISONS[:2] and (other is None or _has_no_equality(other)):
                return run(np.full, self.shape, host is np.not_equal)
            elif handler is not ... and not isinstance(other, np.ndarray) and not form:
                return host(self, other)  # Lets the other's `__array_ufunc__` answer.
        return function(other, self) if form == "reflected" else function(self, other)

    return method


def _has_no_equality(value: Any) -> bool:
    return all(getattr(value.__class__, x) is getattr(object, x) for x in ("__eq__", "__ne__"))


def _operators(host: np.ufunc) -> tuple[Method, Method, Method]:
    return _operator(host), _operator(host, "reflected"), _operator(host, "in place")


def _unary(host: np.ufunc) -> Method:
    function = ufunc(host)
    return lambda self: function(self)


def _of_host(name: str) -> Any:
    return property(operator.attrgetter(f"_host.{name}"))


def _round(a: Host, **options: Any) -> Any:
    """NumPy gives an array of integers back as it is, where CuPy gives a new one."""
    result = a.round(**options)
    return a.copy() if result is a and options.get("out") is None else result


def _position(function: Method) -> Method:
    """CuPy's `argmax` and `argmin` also take a dtype, and several axes."""

    def find(a: Host, axis: Any = None, out: Any = None, dtype: Any = None, **options: Any) -> Any:
        if isinstance(axis, tuple):
            axes = sorted(range(a.ndim)[each] for each in axis)
            merged = np.moveaxis(a, axes, range(-len(axes), 0))
            found = function(merged.reshape(*merged.shape[: a.ndim - len(axes)], -1), -1)
            found = np.expand_dims(found, axes) if options.get("keepdims") else found
        else:
            found = function(a, axis, **options)
        if out is None:
            return found.astype(dtype or np.int64, copy=False)
        out[...] = found
        return out

    return find


def _sum(a: Host, dtype: Any = None, **options: Any) -> Any:
    if a.dtype != np.float16 or dtype is not None or "out" in options:
        return a.sum(dtype=dtype, **options)
    return a.sum(dtype=np.float32, **options).astype(np.float16)  # As CuPy accumulates.


def _stable(function: Method) -> Method:
    def sort(a: Host, axis: Any = -1, kind: str | None = None) -> Any:
        require_sort_kind(kind)
        if function is np.ndarray.sort and not a.flags.c_contiguous:
            raise NotImplementedError("CuPy sorts only a C-contiguous array in place")
        # Only positions show whether equal elements kept their order.
        return function(a, axis, kind="stable" if function is np.ndarray.argsort else None)

    return sort


@dataclass(frozen=True, repr=False)
class Flags:
    c_contiguous: bool
    f_contiguous: bool
    owndata: bool
    fnc: bool
    forc: bool

    def __getitem__(self, name: str) -> bool:
        if name not in ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA"):
            raise KeyError(f"{name} is not defined for cupy.ndarray.flags")
        return bool(getattr(self, name.lower()))

    def __repr__(self) -> str:
        return "\n".join(f"  {x} : {self[x]}" for x in ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA"))


class ndarray(Stored):
    __module__ = "cupy"
    __slots__ = ()
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    def __new__(
        cls,
        shape: Any,
        dtype: DTypeLike = float,
        memptr: MemoryPointer | None = None,
        strides: Any = None,
        order: str | None = "C",
    ) -> Self:
        letter = "C" if as_order(order, "C") == "C" else "F"
        if memptr is None:
            new = allocate(shape, dtype, letter, strides)
            return cls._of(new._host, new._memory)
        if not isinstance(memptr, MemoryPointer):
            raise TypeError(f"memptr must be a cupy.cuda.MemoryPointer, not {type(memptr)}")
        return cls._of(
            view_at(memptr, as_shape(shape), np.dtype(dtype), strides, letter), memptr.mem
        )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Takes a subclass's call, as `__new__` has done the work."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    # Layout and views. None of these waits.

    dtype: np.dtype[Any] = _of_host("dtype")
    strides: tuple[int, ...] = _of_host("strides")
    ndim: int = _of_host("ndim")
    size: int = _of_host("size")
    itemsize: int = _of_host("itemsize")
    nbytes: int = _of_host("nbytes")
    _c_contiguous: bool = _of_host("flags.c_contiguous")
    _f_contiguous: bool = _of_host("flags.f_contiguous")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._host.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        host = self._host.reshape(shape)
        if host.size and not np.may_share_memory(host, self._host):
            raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`.")
        self._host = host

    @property
    def base(self) -> Stored | None:
        return self._base

    @property
    def flags(self) -> Flags:
        host = self._host.flags
        return Flags(host.c_contiguous, host.f_contiguous, self._base is None, host.fnc, host.forc)

    @property
    def data(self) -> MemoryPointer:
        memory = self._memory
        return MemoryPointer(memory, address_of(self._host) - memory.ptr if self.size else 0)

    @property
    def device(self) -> Device:
        return Device(0)

    @property
    def T(self) -> Self:
        return self if self.ndim < 2 else self.transpose()

    @property
    def mT(self) -> Self:
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        return self.swapaxes(-1, -2)

    @property
    def flat(self) -> flatiter:
        return flatiter(self)

    @property
    def real(self) -> Any:
        return self._view(self._host.real) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Any:
        if self.dtype.kind == "c":
            return self._view(self._host.imag)
        return Call(self)(np.zeros, [self.shape, self.dtype], {})

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("cupy.ndarray does not have imaginary part to set")
        self.imag[...] = value

    def transpose(self, *axes: Any) -> Self:
        return cast(Self, self._view(self._host.transpose(*axes)))

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        return cast(Self, self._view(self._host.swapaxes(axis1, axis2)))

    def squeeze(self, axis: Any = None) -> Self:
        return cast(Self, self._view(self._host.squeeze(axis).view()))

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        if ndarray in getattr(dtype, "__mro__", ()):
            if type is not None:
                raise ValueError("Cannot specify output type twice.")
            dtype, type = None, dtype
        if type is not None and ndarray not in getattr(type, "__mro__", ()):
            raise ValueError("Type must be a sub-type of ndarray type")
        return self._view(self._host.view(self.dtype if dtype is None else np.dtype(dtype)), type)

    def reshape(self, *shape: Any, order: str | None = "C", copy: bool | None = None) -> Any:
        letter = as_order(order, "C", "CFA")
        if self._c_contiguous and letter == "C" and not copy:
            return self._view(self._host.reshape(*shape))
        options = {"order": letter} | ({} if copy is None else {"copy": copy})
        return Call(self, keeps_layout=True)(np.ndarray.reshape, [self, *shape], options)

    def ravel(self, order: str | None = "C") -> Any:
        letter = as_order(order, "C")
        if self._c_contiguous and letter == "C":
            return self.reshape(-1)
        return Call(self)(np.ndarray.ravel, [self, letter], {})

    def __len__(self) -> int:
        return len(self._host)

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        index, is_basic = indexing.on_host(key)
        if is_basic:
            return self._view(self._host[index])
        return Call(self)(indexing.with_wrapped_indices, [indexing.gather, self, index], {})

    # Copies

    def __setitem__(self, key: Any, value: Any) -> None:
        index, is_basic = indexing.on_host(key)
        if not is_basic:
            run(indexing.with_wrapped_indices, operator.setitem, self, index, value)
        elif (source := exchange.shared_from(value)) is not None:
            run(operator.setitem, self._view(self._host[index]), ..., source)
        else:
            self._view(self._host[index], ndarray).fill(value)

    def fill(self, value: Any) -> None:
        source = exchange.shared_from(value)
        scalar = np.asarray(value, self.dtype) if source is None else on_host(source)
        if scalar.ndim:
            kind = "numpy" if source is None else "cupy"
            raise ValueError(f"non-scalar {kind}.ndarray cannot be used for fill")
        on_host(self)[...] = scalar

    def astype(
        self,
        dtype: DTypeLike,
        order: str | None = "K",
        casting: None = None,
        subok: None = None,
        copy: bool | None = True,
    ) -> ndarray:
        if casting is not None or subok is not None:
            raise TypeError("casting and subok are not supported by CuPy's astype")
        letter, c, f = as_order(order, "K"), self._c_contiguous, self._f_contiguous
        fits = {"K": True, "A": c or f, "C": c, "F": f}[letter]
        if not copy and fits and np.dtype(dtype) == self.dtype:
            return self
        letter = "CF"[f and not c] if letter == "A" else letter
        copied: ndarray = Call(keeps_layout=True)(
            np.array, [self, supported(dtype)], {"order": letter}
        )
        return copied

    def copy(self, order: str | None = "C") -> ndarray:
        return self.astype(self.dtype, order)

    def __copy__(self) -> ndarray:
        return self.copy()

    def __deepcopy__(self, memo: object) -> ndarray:
        return self.copy()

    def conj(self) -> Any:
        return _conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def dot(self, b: ndarray, out: ndarray | None = None) -> Any:
        if not isinstance(b, ndarray) or not isinstance(out, ndarray | None):
            raise TypeError(f"dot takes cupy.ndarray, not {type(b)} and {type(out)}")
        product = run(np.dot, self, b)
        if out is None:
            return product
        if out.size != product.size:
            raise ValueError(f"out has the shape {out.shape}, and the product {product.shape}")
        if out.dtype != product.dtype:
            raise ValueError(f"out has the dtype {out.dtype}, and the product {product.dtype}")
        out[...] = product.reshape(out.shape)  # NumPy would refuse another layout.
        return out

    # To and from the host

    def get(
        self, stream: object = None, order: str = "C", out: Any = None, blocking: bool = True
    ) -> Host:
        if out is None:
            return on_host(self).copy(as_order(order, "C", "CFA"))
        self._require_match(out)
        if not out.flags.forc:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        out[...] = on_host(self)
        return cast(Host, out)

    def set(self, arr: Host, stream: object = None) -> None:
        self._require_match(arr)
        if not self._host.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        on_host(self)[...] = arr

    def _require_match(self, host: Any) -> None:
        if not isinstance(host, np.ndarray):
            raise TypeError(f"Only numpy.ndarray can be copied this way, not {type(host)}")
        if host.dtype != self.dtype:
            raise TypeError(f"the host's array is {host.dtype}, and the device's {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(
                f"Shape mismatch: {host.shape} on the host, {self.shape} on the device"
            )

    def item(self) -> Any:
        return on_host(self).item()

    def tolist(self) -> Any:
        return on_host(self).tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return self.get().tobytes(order)

    def tofile(self, fid: Any, sep: str = "", format: str = "%s") -> None:
        on_host(self).tofile(fid, sep, format)

    def dump(self, file: Any) -> None:
        pickle.dump(self, file, -1)

    def dumps(self) -> bytes:
        return pickle.dumps(self, -1)

    def __reduce__(self) -> Any:
        return importlib.import_module("cupy").array, (self.get(order="A"),)

    def __bool__(self) -> bool:
        return bool(self.size and on_host(self))

    def __int__(self) -> int:
        return int(on_host(self))

    def __float__(self) -> float:
        return float(on_host(self))

    def __complex__(self) -> complex:
        return complex(on_host(self))

    def __bytes__(self) -> bytes:
        return bytes(self.get())

    def __repr__(self) -> str:
        return repr(on_host(self))

    def __str__(self) -> str:
        return str(on_host(self))

    def __format__(self, spec: str) -> str:
        return format(on_host(self), spec)

    # Other libraries

    def __array__(self, dtype: object = None, copy: object = None) -> Host:
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, host: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        modules = map(importlib.import_module, ("cupy", "cupyx.scipy.special"))
        home = next((each for each in modules if hasattr(each, host.__name__)), None)
        operands = inputs[:1] if method == "at" else (*inputs, *options.get("out", ()))
        known = Stored | np.ndarray | np.generic | int | float | complex
        if home is None or not all(isinstance(x, known) or _is_shared(x) for x in operands):
            return NotImplemented
        if host in _COMPARISONS:  # NumPy turns its scalar into a 0-d array on the way here.
            inputs = tuple(x.item() if type(x) is np.ndarray and not x.ndim else x for x in inputs)
        if len(options.get("out", ())) == 1:
            options["out"] = options["out"][0]
        return getattr(getattr(home, host.__name__), method)(*inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        path = [*function.__module__.split(".")[1:], function.__name__]
        try:
            ours: Any = functools.reduce(getattr, path, importlib.import_module("cupy"))
        except AttributeError:
            return NotImplemented
        if ours is function or not all(issubclass(each, Stored | np.ndarray) for each in types):
            return NotImplemented
        return ours(*args, **kwargs)

    __cuda_array_interface__ = property(exchange.array_interface)

    def __dlpack__(self, **options: Any) -> Any:
        on_host(self)
        lend(self._memory)
        return on_device(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return on_device(self).__dlpack_device__()

    def toDlpack(self) -> Any:
        return self.__dlpack__()

    def mdspan(self, **options: object) -> Any:
        raise lacking("ndarray.mdspan")

    def reduced_view(self, dtype: object = None) -> Any:
        raise lacking("ndarray.reduced_view")

    def scatter_add(self, slices: Any, value: Any) -> None:
        ufunc(np.add).at(self, slices, value)

    def scatter_max(self, slices: Any, value: Any) -> None:
        ufunc(np.maximum).at(self, slices, value)

    def scatter_min(self, slices: Any, value: Any) -> None:
        ufunc(np.minimum).at(self, slices, value)

    # NumPy's methods

    all = _method("all", "axis out keepdims")
    any = _method("any", "axis out keepdims")
    argmax = _method("argmax", "axis out dtype keepdims", _position(np.argmax))
    argmin = _method("argmin", "axis out dtype keepdims", _position(np.argmin))
    argpartition = _method("argpartition", "kth! axis")
    argsort = _method("argsort", "axis kind", _stable(np.ndarray.argsort))
    byteswap = _method("byteswap", "inplace")
    choose = _method("choose", "choices! out mode")
    clip = _method("clip", "min max out")
    compress = _method("compress", "condition! axis out")
    cumprod = _method("cumprod", "axis dtype out")
    cumsum = _method("cumsum", "axis dtype out")
    diagonal = _method("diagonal", "offset axis1 axis2")
    flatten = _method("flatten", "order")
    max = _method("max", "axis out keepdims")
    mean = _method("mean", "axis dtype out keepdims")
    min = _method("min", "axis out keepdims")
    nonzero = _method("nonzero", "")
    partition = _method("partition", "kth! axis")
    prod = _method("prod", "axis dtype out keepdims")
    ptp = _method("ptp", "axis out keepdims", np.ptp)
    put = _method("put", "indices! values! mode", mode="wrap")
    repeat = _method("repeat", "repeats! axis")
    round = _method("round", "decimals out", _round)
    searchsorted = _method("searchsorted", "v! side sorter")
    sort = _method("sort", "axis kind", _stable(np.ndarray.sort))
    std = _method("std", "axis dtype out ddof keepdims")
    sum = _method("sum", "axis dtype out keepdims", _sum)
    take = _method("take", "indices! axis out", indexing.take)
    trace = _method("trace", "offset axis1 axis2 dtype out")
    var = _method("var", "axis dtype out ddof keepdims")

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    _power, __rpow__, __ipow__ = _operators(np.power)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __matmul__, __rmatmul__ = _operators(np.matmul)[:2]  # In CuPy, `@=` makes a new array.
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_operator, _COMPARISONS)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __pow__(self, other: Any) -> Any:
        kinds = "iufc" if type(other) is int and other >= 0 else "fc"
        if type(other) in (int, float) and self.dtype.kind in kinds:
            # NumPy's operator takes short cuts for squares and roots, as CuPy's does.
            return Call(self)(operator.pow, [self, other], {})
        return self._power(other)


Stored._public = ndarray
_conjugate = ufunc(np.conjugate)


def _is_shared(value: object) -> bool:
    return exchange.shared_from(value) is not None


class flatiter:
    def __init__(self, a: ndarray) -> None:
        self.base, self._next = a, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._next >= len(self):
            raise StopIteration
        self._next += 1
        return self[self._next - 1]

    def __getitem__(self, key: Any) -> Any:
        return run(lambda a, key: a.flat[key], self.base, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        run(lambda a, key, value: operator.setitem(a.flat, key, value), self.base, key, value)

    def copy(self) -> Any:
        return self.base.flatten()


def empty(shape: Any, dtype: DTypeLike | None = float, order: str | None = "C") -> ndarray:
    """Does not wait."""
    return ndarray(shape, np.dtype(dtype), order=order)


def from_host(host: Host, dtype: DTypeLike | None = None, order: str = "C") -> ndarray:
    """A copy of a NumPy array."""
    wanted = supported(host.dtype if dtype is None else dtype)
    result: ndarray = Call(keeps_layout=True)(np.array, [host, wanted], {"order": order})
    return result
