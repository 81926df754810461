"""Making arrays, and moving them between the host and the device."""

from __future__ import annotations

import importlib
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from unigpu.cupy._arrays.array import from_host, ndarray
from unigpu.cupy._arrays.calls import Call, require_on_device, run
from unigpu.cupy._arrays.exchange import shared_from
from unigpu.cupy._arrays.storage import allocate_like, as_order, as_shape
from unigpu.cupy._library.objects import Box


def array(
    obj: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    *,
    blocking: bool = False,
) -> ndarray:
    if subok:
        raise NotImplementedError("CuPy does not support subok")
    result: ndarray
    if (source := shared_from(obj)) is not None:
        result = source.astype(source.dtype if dtype is None else dtype, order, copy=copy)
        if copy is False and result is not source:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
    else:
        # A list may hold CuPy's arrays only if it holds nothing else. Otherwise NumPy refuses.
        host = np.asarray(Call().to_host(obj) if _holds_only_arrays(obj) else obj, dtype)
        letter = as_order(order, "K")
        is_fortran = letter == "F" or (letter != "C" and host is obj and host.flags.fnc)
        result = from_host(host, host.dtype.newbyteorder("="), "F" if is_fortran else "C")
    if result.ndim < ndmin:
        result = result.reshape((1,) * (ndmin - result.ndim) + result.shape)
    return result


def _holds_only_arrays(obj: Any) -> bool:
    if isinstance(obj, list | tuple):
        return bool(obj) and all(map(_holds_only_arrays, obj))
    return shared_from(obj) is not None


def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
    blocking: bool = False,
) -> ndarray:
    return array(a, dtype, copy, order)


asanyarray = asarray


def asnumpy(
    a: Any, stream: object = None, order: Any = "C", out: Any = None, *, blocking: bool = True
) -> Any:
    if (source := shared_from(a)) is not None:
        return source.get(order=order, out=out)
    if out is None:
        return np.asarray(a, order=order)
    out[...] = a
    return out


def zeros(shape: Any, dtype: Any = float, order: str | None = "C") -> Any:
    """This and `ones` are so quick that the general wrapper would cost a third as much again."""
    return Call(keeps_layout=True)(np.zeros, [as_shape(shape), dtype, order], {})


def ones(shape: Any, dtype: Any = float, order: str | None = "C") -> Any:
    result = Call(keeps_layout=True)(np.empty, [as_shape(shape), dtype, order], {})
    result._host.fill(1)
    return result


def empty_like(
    prototype: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None
) -> ndarray:
    if subok is not None:
        raise TypeError("subok is not supported by CuPy")
    result: ndarray = allocate_like(prototype, dtype, order, shape)
    return result


def get_array_module(*args: object) -> Any:
    return (
        importlib.import_module("cupy")
        if any(isinstance(arg, ndarray | Box) for arg in args)
        else np
    )


def copyto(dst: ndarray, src: Any, casting: str = "same_kind", where: Any = None) -> None:
    if isinstance(src, np.ndarray) and src.size != 1:
        raise ValueError("non-scalar numpy.ndarray cannot be used for copyto")
    for operand in (dst, None if isinstance(src, np.ndarray) else src, where):
        require_on_device(operand, "copyto")
    run(np.copyto, dst, src, casting, True if where is None else where)


def load(file: Any, mmap_mode: Any = None, allow_pickle: bool | None = None) -> Any:
    found = np.load(file, mmap_mode, bool(allow_pickle))
    return _Archive(found) if isinstance(found, np.lib.npyio.NpzFile) else asarray(found)


class _Archive(AbstractContextManager["_Archive"]):
    def __init__(self, npz_file: Any) -> None:
        self.npz_file, self.close = npz_file, npz_file.close

    def __getitem__(self, key: str) -> ndarray:
        return array(self.npz_file[key])

    def __exit__(self, *exception: object) -> None:
        self.close()


NDArray = ndarray
