"""Parameter lists such as `"raw T x, float32 y"`, and the types that a call gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

TEXTURE = "cudaTextureObject_t"

_CPP_NAMES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float16": "float16",
    "bfloat16": "bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "thrust::complex<float>",
    "complex128": "thrust::complex<double>",
    TEXTURE: TEXTURE,
}


class ParameterInfo(NamedTuple):
    name: str
    dtype: np.dtype[Any] | None
    """None for a placeholder."""
    ctype: str
    """The type in C++, or the placeholder's letter."""
    raw: bool
    is_const: bool


def type_name(dtype: np.dtype[Any]) -> str:
    """NumPy's name for a dtype that a generated kernel can have."""
    if dtype.name not in _CPP_NAMES or not dtype.isnative:
        if dtype.kind == "V":
            raise NotImplementedError(
                f"the stand-in's ElementwiseKernel and ReductionKernel take no structured dtypes, "
                f"such as {dtype}. A RawKernel does."
            )
        raise ValueError(f"Unsupported dtype {dtype}")
    return dtype.name


def cpp_name(name: str) -> str:
    return _CPP_NAMES[name]


def get_typename(dtype: DTypeLike, type_decls: set[str] | None = None) -> str:
    """A dtype's name in C++. It is private in CuPy, but libraries that generate source call it."""
    if dtype is None:
        raise TypeError("dtype is None")
    name = type_name(np.dtype(dtype))
    if type_decls is not None and name.endswith("float16"):
        type_decls.add(f"#include <cupy/{name}.cuh>")
    return cpp_name(name)


def parse(text: str, *, is_const: bool) -> tuple[ParameterInfo, ...]:
    """A mistake raises a plain `Exception`, as in CuPy."""
    if not isinstance(text, str):
        raise TypeError(f"parameters are a str such as 'T x, T y', not {type(text).__name__}")
    return tuple(_parse_one(part, is_const) for part in text.split(",")) if text else ()


def _parse_one(text: str, is_const: bool) -> ParameterInfo:
    if len(text.split()) < 2:
        raise Exception(f"Syntax error: {text!r} is not a type and a name, such as 'T x'")
    *keywords, kind, name = text.split()
    for keyword in keywords:
        if keyword not in ("raw", "_non_const"):
            raise Exception(f'Unknown keyword "{keyword}" in {text.strip()!r}')
    dtype = None if len(kind) == 1 else np.dtype(kind)
    ctype = kind if dtype is None else cpp_name(type_name(dtype))
    is_const = is_const and "_non_const" not in keywords
    return ParameterInfo(name, dtype, ctype, "raw" in keywords, is_const)


def decide_types(
    parameters: Sequence[ParameterInfo], given: Sequence[str | None]
) -> tuple[list[str], dict[str, str]]:
    """Each parameter's type and each placeholder's, from those of the arrays and textures.

    As in CuPy, a scalar decides nothing.
    """
    placeholders: dict[str, str] = {}
    for parameter, found in zip(parameters, given, strict=False):
        if found is None:
            continue
        if parameter.dtype is None:
            wanted = placeholders.setdefault(parameter.ctype, found)
            reason = f"another argument makes {parameter.ctype} {wanted}"
        else:
            wanted, reason = parameter.dtype.name, f"it is declared {parameter.dtype}"
        if found != wanted:
            raise TypeError(f"Type is mismatched. {parameter.name} was given {found}, but {reason}")
    for parameter in parameters:
        if parameter.dtype is None and parameter.ctype not in placeholders:
            raise KeyError(
                f"{parameter.ctype}: no array gives the type of {parameter.name}, and a scalar "
                "cannot. Pass an array, or declare a dtype."
            )
    types = [placeholders[p.ctype] if p.dtype is None else p.dtype.name for p in parameters]
    return types, placeholders
