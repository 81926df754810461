"""`cupy.ufunc`: NumPy's, with CuPy's rules for arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from unigpu.cupy._arrays import indexing
from unigpu.cupy._arrays.calls import Call, require_on_device, run, unsupported
from unigpu.cupy._arrays.exchange import shared_from
from unigpu.cupy._arrays.storage import Stored

_OPTIONS = frozenset({"out", "dtype", "casting", "_where"})
_SCALARS = (int, float, complex, np.number, np.bool_)
_WIDE_INTEGERS = ("int32", "int64", "uint32", "uint64")
# CuPy scatters with atomic operations, which exist for these types only.
_SCATTERS = {
    "add": (*_WIDE_INTEGERS, "float16", "float32", "float64"),
    "subtract": ("int32", "uint32"),
    **dict.fromkeys(("maximum", "minimum"), (*_WIDE_INTEGERS, "float32", "float64")),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), _WIDE_INTEGERS),
}


def _power(x: Any, y: Any, *out: Any, **options: Any) -> Any:
    """A kernel cannot refuse an integer's negative power, so CuPy cuts the fraction off."""
    if np.result_type(x, y).kind == "i" and np.any(np.less(y, 0)):
        is_fraction = np.less(y, 0) & (np.abs(x) != 1)
        x, y = np.where(is_fraction, 0, x).astype(np.result_type(x, y)), abs(y)
    return np.power(x, y, *out, **options)


class ufunc:
    def __init__(self, host: np.ufunc, module: str = "cupy", name: str | None = None) -> None:
        self._host, self.__module__, self.__name__ = host, module, name or host.__name__
        self.name, self.nin, self.nout = f"cupy_{host.__name__}", host.nin, host.nout
        self.nargs = host.nargs

    def __repr__(self) -> str:
        return f"<ufunc {self.name!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    @property
    def types(self) -> list[str]:
        return [each for each in self._host.types if set(each).isdisjoint("gGmMO")]

    def __call__(self, *args: Any, **options: Any) -> Any:
        if options:
            if not (_OPTIONS.issuperset(options) or self._host.signature):
                raise TypeError(f"Wrong arguments {sorted(options.keys() - _OPTIONS)} for {self!r}")
            if (where := options.pop("_where", None)) is not None:
                options["where"] = where
            if options.get("out") is None:
                options.pop("out", None)
            require_on_device(options.get("out"), f"the output of {self.__name__}")
        like = None
        for position, arg in enumerate(args):
            if isinstance(arg, Stored):
                if like is None and type(arg) is not Stored._public:
                    like = arg
            elif not (isinstance(arg, _SCALARS) or shared_from(arg) is not None) and (
                arg is not None or position < self.nin
            ):
                raise unsupported(arg, f"an operand of {self.__name__}")
        # `order` also fixes the order of NumPy's loop, which is slow for an `out` in another one.
        if "out" not in options and len(args) == self.nin:
            options.setdefault("order", "C")
        return Call(like)(_power if self._host is np.power else self._host, args, options)

    def outer(self, A: Any, B: Any, **options: Any) -> Any:
        return run(self._host.outer, A, B, **options)

    def at(self, a: Any, indices: Any, b: Any = None) -> None:
        self._require("at", *_SCATTERS)
        require_on_device(a, f"{self.__name__}.at")
        index, is_basic = indexing.on_host(indices)
        dtypes = _SCATTERS[self._host.__name__]
        if not is_basic and a.dtype.name not in dtypes:
            raise TypeError(f"cupy.{self.__name__}.at only supports {', '.join(dtypes)}")
        run(indexing.with_wrapped_indices, self._host.at, a, index, run(np.asarray, b, a.dtype))

    def reduce(
        self, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any:
        self._require("reduce", "add", "multiply")
        return (array.sum if self._host is np.add else array.prod)(axis, dtype, out, keepdims)

    def accumulate(self, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
        self._require("accumulate", "add", "multiply")
        return (array.cumsum if self._host is np.add else array.cumprod)(axis, dtype, out)

    def reduceat(
        self, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
    ) -> Any:
        self._require("reduceat", "add")
        require_on_device(array, "add.reduceat")
        return run(self._host.reduceat, array, indices, axis, dtype, out)

    def _require(self, method: str, *names: str) -> None:
        if self._host.__name__ not in names:
            raise NotImplementedError(f"CuPy does not support `{self.name}.{method}`")
