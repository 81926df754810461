"""Numbers and structs that are passed by value to a raw kernel.

CuPy converts nothing: the kernel reads the value's own bytes, cut short or followed by zeros. So a
value is accepted only if the kernel would read the same number from those bytes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from unigpu._compiler.catalog.signature import Element, Field, Parameter
from unigpu._runtime.code.struct_fields import require_fields

_COMPLEX = {"float32": "complex64", "float64": "complex128"}


def as_numpy(value: object) -> np.generic:
    """A Python number in the width that CuPy gives it. Raises `TypeError` for anything else."""
    if isinstance(value, np.generic) and value.dtype.kind not in "OSU":
        return value
    if type(value) is int:
        return np.uint64(value) if value >= 1 << 63 else np.int64(value)
    if type(value) in (bool, float, complex):
        number: np.generic = np.array(value)[()]  # type: ignore[assignment]
        return number
    advice = ". Move it to the device with cupy.asarray" * isinstance(value, np.ndarray)
    raise TypeError(f"Unsupported type {type(value)}{advice}")


def pack(value: object, parameter: Parameter, label: str) -> bytes:
    """Raises `TypeError` if the kernel would read something else than `value`."""
    if isinstance(value, np.ndarray):
        if value.size != 1:
            raise TypeError(
                f"{label} was given a numpy.ndarray of shape {value.shape}. Only one of size one "
                "is passed, by value. For a pointer, pass a cupy.ndarray."
            )
        value = value.reshape(())[()]
    given = as_numpy(0 if value is None else value)
    data = given.tobytes()[: parameter.size].ljust(parameter.size, b"\0")
    element = parameter.element
    read_as = "uint64" if parameter.kind == "pointer" else element.scalar
    if parameter.kind == "vector":
        read_as = _COMPLEX.get(element.scalar, "struct") if element.lanes == 2 else "struct"
        element = element._replace(fields=(Field(0, element.scalar, element.size),))

    if read_as == "struct" or _is_record(given):
        if parameter.kind in ("pointer", "number"):
            element = Element(read_as, parameter.size, parameter.alignment, parameter.spelling)
            element = element._replace(fields=(Field(0, read_as, parameter.size),))
        _check_struct(given, element, label)
    elif given.dtype.name != read_as and not _reads_back(given, data, read_as):
        advice = "a cupy.ndarray" if parameter.kind == "pointer" else f"numpy.{read_as}(...)"
        if _is_integer(given) and "int" in read_as and given.itemsize >= parameter.size:
            advice = "a number that fits"
        raise TypeError(
            f"{label} would misread {value!r}: CuPy passes the {given.itemsize} bytes of its "
            f"{given.dtype} as they are. Pass {advice}."
        )
    return data


def _is_record(value: np.generic) -> bool:
    return isinstance(value, np.void)


def _is_integer(value: np.generic) -> bool:
    return value.dtype.kind in "biu"


def _reads_back(given: Any, data: bytes, read_as: str) -> bool:
    if not any(given.tobytes()):
        return True
    if given.dtype.kind in "mM":
        given = given.astype(np.int64)
    if read_as == "bool":
        return _is_integer(given) and int(given) == 1
    if "int" in read_as:  # Either sign will do, as in C: -1 is a way to write an unsigned mask.
        readings = (int.from_bytes(data, "little", signed=signed) for signed in (True, False))
        return _is_integer(given) and int(given) in readings
    if read_as in ("float16", "bfloat16") and given.dtype == np.uint16:
        return True  # 16-bit floats often travel as their bits.
    return read_as != "bfloat16" and bool(np.frombuffer(data, read_as)[0] == given)


def _check_struct(given: np.generic, element: Element, label: str) -> None:
    # Only the padding at a struct's end may be left out, and only an integer may be cut short.
    ends = [field.offset + field.size for field in element.fields]
    is_short = given.itemsize < max(ends, default=element.size - element.alignment + 1)
    is_long = given.itemsize > element.size and not _is_record(given)
    if (is_short or is_long) and any(given.tobytes()):
        data = given.tobytes()[: element.size].ljust(element.size, b"\0")
        is_one_integer = all("int" in field.scalar for field in element.fields) and len(ends) < 2
        if not (is_one_integer and element.lanes == 1 and _reads_back(given, data, "int")):
            raise TypeError(
                f"{label} takes {element.size} bytes, but CuPy passes the {given.itemsize} of "
                f"this {given.dtype} as they are"
            )
    elif not (is_short or is_long):
        require_fields(element, [("value" * (not _is_record(given)), 0, given.dtype)], label)
