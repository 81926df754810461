"""Python and NumPy values as single elements."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigpu._reduction.cpp_types import DType


def as_element(value: Any, dtype: DType, what: str) -> NDArray[Any]:
    """A 0-d array. Floats are rounded, but an integer dtype must hold the value exactly."""
    if value is None or isinstance(value, str | bytes):
        raise TypeError(f"{what} must be a value of dtype {dtype}, not {value!r}")
    element = np.zeros((), dtype)
    if dtype.kind in "biu":
        number = value.item() if isinstance(value, np.generic | np.ndarray) else value
        if not isinstance(number, int):
            raise TypeError(f"{what} must be an integer for dtype {dtype}, not {value!r}")
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= number <= high:
            raise OverflowError(f"{what} is {number}, which is out of range for {dtype}")
    elif dtype.kind != "c" and dtype.names is None and np.iscomplexobj(value):
        raise TypeError(f"{what} must be real for dtype {dtype}, not {value!r}")
    try:
        element[()] = value
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} is {value!r}, which is no value of {dtype}: {error}") from None
    return element
