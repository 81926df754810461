"""Arrays that are passed to a raw kernel. CuPy looks at neither their dtypes nor their strides."""

from __future__ import annotations

from typing import Any

import numpy as np

from unigpu import _allowing
from unigpu._compiler.catalog.signature import Element, Parameter
from unigpu._compiler.warning import warn_user
from unigpu._runtime.code.struct_fields import require_dtype
from unigpu.backend.errors import CheckError, Finding
from unigpu.cupy._arrays.array import ndarray, on_device
from unigpu.cupy._device import device
from unigpu.cupy._kernels.launching import Argument, words
from unigpu.cupy._kernels.origin import caller

_PARTS = {"complex64": "float32", "complex128": "float64"}


def pack(array: ndarray, parameter: Parameter, label: str) -> Argument:
    """CuPy passes a whole `CArray`, of which a pointer is the start."""
    carray = words(0, array.size, *array.shape, *array.strides)
    is_address = parameter.element.scalar in ("int64", "uint64") and array.ndim > 0
    if parameter.kind == "pointer":
        _check(array, parameter.element, label)
    elif parameter.kind == "struct":
        if parameter.size not in (8, 16, len(carray)):
            raise TypeError(
                f"{label} takes {parameter.size} bytes by value, but an array of {array.ndim} "
                f"dimension(s) is passed as a CArray of {len(carray)}"
            )
    elif not (parameter.kind == "number" and is_address):
        raise TypeError(
            f"{label} takes a value, but was given a cupy.ndarray, of which CuPy passes the "
            "address. Pass a NumPy scalar, such as array.get()[()] for a 0-d array."
        )
    return Argument(carray[: parameter.size], on_device(array))


def _check(array: ndarray, element: Element, label: str) -> None:
    if array.size == 0:
        return
    if not _holds(element, array.dtype):
        _report(
            f"reads the bytes of this {array.dtype} array as {element.spelling}. Convert "
            "it with astype, or say that this is meant with view.",
            label,
            may_be_meant=_is_usual_reinterpretation(element, array.dtype),
        )
    if not array.flags.c_contiguous:
        _report(
            f"gets only the first address of an array with the shape {array.shape} and "
            f"the strides {array.strides}, which is not C-contiguous. Unless the kernel allows for "
            "that, pass cupy.ascontiguousarray(...).",
            label,
            may_be_meant=array.flags.f_contiguous and array.base is None,
        )


def _holds(element: Element, dtype: np.dtype[Any]) -> bool:
    part = _PARTS.get(dtype.name, dtype.name)
    if element.scalar != "struct":
        return element.accepts(dtype) or element.scalar == part
    if dtype.fields is None:  # A float32 array may hold structs of three floats.
        return all(field.scalar in (part, "void") for field in element.fields)
    try:
        require_dtype(element, dtype, "")
    except TypeError:
        return False
    return dtype.itemsize == element.size


def _is_usual_reinterpretation(element: Element, dtype: np.dtype[Any]) -> bool:
    """Bytes for anything, anything for bytes, or integers of the other sign."""
    if element.scalar == "struct" or dtype.kind == "V":
        return dtype.fields is None or element.scalar != "struct"
    lane_size = element.size // element.lanes
    if dtype.itemsize == 1 and dtype.kind != "b":
        return True
    are_integers = dtype.kind in "biu" and "float" not in element.scalar
    return (are_integers and dtype.itemsize == lane_size) or element.scalar in ("int8", "uint8")


def _report(message: str, label: str, *, may_be_meant: bool) -> None:
    """Warns, or under the checker raises. The finding's kind is `bounds`, since the kernel would
    read bytes that are not the array's elements."""
    message = f"{label} {message}"
    if may_be_meant or not device().supports("check"):
        warn_user(message)
        return
    file, line = place = _allowing.Line(*caller())
    rule = _allowing.narrowest_rule("bounds", place)
    if any(each.allows(rule.kind, [place]) for each in _allowing.current_rules()):
        _allowing.allowed[str(rule)] += 1
        return
    advice = f"If this is harmless, allow it with {_allowing.VARIABLE}='{rule}'"
    error = CheckError(f"{file}:{line}: {message}\n  {advice}")
    error.findings = (Finding(rule.kind, label.partition(": ")[0], file, line, str(error)),)
    _allowing.raised[str(rule)] = str(error)
    raise error
