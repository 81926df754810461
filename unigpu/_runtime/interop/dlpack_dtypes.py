"""DLPack's numbers for dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from unigpu._runtime.arrays.layout import bfloat16
from unigpu._runtime.native.core import remember_dlpack_dtype

_BFLOAT = 4
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DTYPES: dict[tuple[int, int], np.dtype[Any]] = {
    (_CODES[dtype.kind], 8 * dtype.itemsize): dtype for dtype in map(np.dtype, "?bBhHiIlLefdFD")
}

for _key, _dtype in _DTYPES.items():
    remember_dlpack_dtype(*_key, _dtype)


def type_code(dtype: np.dtype[Any]) -> int:
    code = _CODES.get(dtype.kind, -1)
    if dtype.isnative and (code, 8 * dtype.itemsize) in _DTYPES and dtype.isbuiltin != 2:
        return code
    if dtype.name == "bfloat16":
        return _BFLOAT
    raise BufferError(f"DLPack cannot describe {dtype}: export a field, or a view as uint8")


def dtype_of(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    dtype = bfloat16() if (code, bits) == (_BFLOAT, 16) else _DTYPES.get((code, bits))
    if dtype is None or lanes != 1:
        raise TypeError(
            f"DLPack's type {code}, with {bits} bits and {lanes} lane(s), is not supported: "
            "view the data as uint8 first"
        )
    remember_dlpack_dtype(code, bits, dtype)
    return dtype
