"""DLPack's numbers for devices, streams and dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from unigpu._runtime.layout import bfloat16
from unigpu._runtime.native import remember_dlpack_dtype

CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13
HOST_TYPES = (CPU, CUDA_HOST, ROCM_HOST)
BACKENDS = {
    CPU: "cpu",
    **dict.fromkeys((CUDA, CUDA_HOST, CUDA_MANAGED), "cuda"),
    **dict.fromkeys((ROCM, ROCM_HOST), "hip"),
}

NO_ORDERING, CUDA_LEGACY_STREAM, CUDA_PER_THREAD_STREAM = -1, 1, 2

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


def stream_number(device_type: int, handle: int) -> int:
    """How a consumer names one of its streams."""
    return CUDA_LEGACY_STREAM if handle == 0 and device_type == CUDA else handle


def stream_handle(device_type: int, number: int | None, default: int) -> int:
    """The stream that a consumer named."""
    if number is None or number == (CUDA_LEGACY_STREAM if device_type == CUDA else 0):
        return default
    illegal = {CUDA: (0,), ROCM: (1, 2)}.get(device_type, ())
    if not 0 <= number < 2**64 or number in illegal:
        raise ValueError(f"DLPack does not allow stream={number} for this device")
    return number
