"""Whatever the program gives for an array, as something to work on or to copy from."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.host_data import from_python, unmasked
from unigpu._runtime.arrays.host_views import host_view
from unigpu._runtime.dlpack_numbers import ROCM
from unigpu._runtime.interop.importing import is_ordinary, wrap
from unigpu._runtime.interop.locating import is_host_array
from unigpu._runtime.native.core import ArrayBase
from unigpu._runtime.queue.stream import Stream


def as_operand(obj: Any, stream: Stream, name: str) -> Array:
    """An `Array` as it is, or memory that a device can reach, wrapped for work on `stream`.

    If `is_host_array(obj)`, the caller must wait for that work.
    """
    # Only AMD's kernels differ by kind: some atomics do nothing outside the device's own memory.
    needs_kind = stream._context.gpu_dlpack_type == ROCM
    array = obj if isinstance(obj, ArrayBase) else wrap(obj, stream, needs_kind=needs_kind)
    if array is None:
        raise TypeError(f"{name} must be an array on a device, not {_describe(obj)}")
    if not (is_host_array(obj) and is_ordinary(array)):
        return cast(Array, array)
    raise TypeError(
        f"{name} is a {type(obj).__name__} in ordinary host memory, which a device cannot reach. "
        "Copy it with dev.asarray, or use pinned or managed memory."
    )


def as_source(
    obj: Any, stream: Stream, dtype: np.dtype[Any] | None, *, converts: bool = False
) -> Any:
    """Data to copy from: an `Array`, or else a NumPy array. Python's own numbers take `dtype`.

    With `converts`, so does whatever else NumPy would convert, such as a float to an integer.
    """
    if type(obj) is np.ndarray or isinstance(obj, ArrayBase):
        return obj
    if isinstance(obj, np.ndarray | np.generic):
        return unmasked(obj)
    array = wrap(obj, stream)
    if array is None:
        return from_python(obj, dtype, converts)
    # The cpu device exports its own memory as host memory, and must get it back as its own.
    if is_host_array(obj) and array._context.pointer_kind(array._low) != "device":
        return host_view(array)
    return array


def _describe(obj: object) -> str:
    if isinstance(obj, int | np.integer) and not isinstance(obj, bool):
        return "a plain int. Wrap a raw address in ctypes.c_void_p"
    return type(obj).__name__
