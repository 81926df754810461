"""Python and NumPy values as single elements."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigpu._operators.cpp_types import DType


def as_element(value: Any, dtype: DType, what: str) -> NDArray[Any]:
    """A 0-d array. Floats are rounded, but an integer dtype must hold the value exactly."""
    _check(value, dtype, what)
    element = np.zeros((), dtype)
    try:
        element[()] = value
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} is {value!r}, which is no value of {dtype}: {error}") from None
    return element


def _check(value: Any, dtype: DType, what: str) -> None:
    """Refuses values that NumPy would silently change. A wrong shape is left for it to refuse."""
    if isinstance(value, np.ndarray):
        value = value.reshape(())[()] if value.size == 1 else value
    if value is None or isinstance(value, str | bytes):
        raise TypeError(f"{what} must be a value of dtype {dtype}, not {value!r}")
    if dtype.shape:
        inner = np.dtype((dtype.base, dtype.shape[1:]))
        is_row = isinstance(value, list | np.ndarray) or (
            isinstance(value, tuple) and dtype.base.names is None
        )
        for item in value if is_row else [value]:
            _check(item, inner, what)
    elif dtype.names is not None:
        # NumPy assigns one record to another by position, whatever the fields are called.
        if isinstance(value, np.void) and value.dtype.names != dtype.names:
            raise TypeError(f"{what} has the fields {value.dtype.names}, not {dtype.names}")
        is_record = isinstance(value, tuple | np.void)
        parts = value if is_record else [value] * len(dtype.names)
        for name, part in zip(dtype.names, parts, strict=False):
            _check(part, dtype[name], f"{what}.{name}")
    elif dtype.kind in "biu":
        number = value.item() if isinstance(value, np.generic) else value
        if not isinstance(number, int):
            raise TypeError(f"{what} must be an integer for dtype {dtype}, not {value!r}")
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= number <= high:
            raise OverflowError(f"{what} is {number}, which is out of range for {dtype}")
    elif dtype.kind != "c" and np.iscomplexobj(value):
        raise TypeError(f"{what} must be real for dtype {dtype}, not {value!r}")
