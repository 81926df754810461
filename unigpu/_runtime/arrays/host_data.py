"""Python's values and NumPy's arrays as data to copy, without NumPy's silent conversions."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

_INTEGERS = (int, np.integer, np.bool_)


def from_python(obj: Any, dtype: np.dtype[Any] | None, converts: bool) -> NDArray[Any]:
    """An array of `dtype`. Unless `converts`, values that it would change, such as floats for an
    integer dtype, come back in their own dtype, which the caller then refuses."""
    if dtype is None or hasattr(obj, "__array__") or isinstance(obj, memoryview):
        return np.asarray(obj)
    if dtype.names is not None and not converts:
        _check_fields(np.asarray(obj, _of_objects(dtype)), dtype, "")
    if dtype.kind in "fc" and not converts:
        plain = np.asarray(obj)
        if plain.dtype.kind == "O":  # NumPy would make NaN of None.
            fits = all(isinstance(item, Number) for item in plain.flat)
        else:
            fits = plain.dtype.kind not in ("SUc" if dtype.kind == "f" else "SU")
        if not fits:
            return plain
    if dtype.kind not in "biu":
        return np.asarray(obj, dtype)
    items = np.asarray(obj, object)
    if not converts and not all(isinstance(item, _INTEGERS) for item in items.flat):
        plain = np.asarray(obj)
        if plain.dtype.kind not in "biu":  # NumPy would cut fractions off.
            return plain
    result = np.asarray(obj, dtype)
    if dtype.kind != "b":
        # NumPy refuses a Python int that is out of range, but wraps its own.
        for item in items[items != result.astype(object)]:
            if isinstance(item, int | np.integer):
                raise OverflowError(f"the integer {item} is out of range for {dtype}")
    return result


def _of_objects(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same fields, each holding Python's own values."""
    if dtype.names is None:
        return np.dtype(object)
    return np.dtype(
        [(name, _of_objects(dtype[name].base), dtype[name].shape) for name in dtype.names]
    )


def _check_fields(items: NDArray[Any], dtype: np.dtype[Any], path: str) -> None:
    """Each field refuses what an array of its dtype would."""
    for name in dtype.names or ():
        field = dtype[name].base
        if field.names is not None:
            _check_fields(items[name], field, f"{path}{name}.")
        elif (given := from_python(items[name].tolist(), field, False).dtype) != field:
            raise TypeError(
                f"cannot copy {given} into the field {path}{name} of {field}: "
                "copy_from never converts"
            )


def unmasked(host: Any) -> NDArray[Any]:
    mask = getattr(host, "_mask", None)  # It is structured if the data is, which `any` refuses.
    if isinstance(mask, np.ndarray | np.generic) and b"\1" in mask.tobytes():
        raise TypeError("a masked array would lose its mask: pass its filled() or data")
    return np.asarray(host)
