"""What a checked launch needs to know about each of a kernel's parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

ParameterKind = Literal["number", "vector", "struct", "pointer", "view"]

SCALARS = {
    "void": (0, "void", ""),
    "bool": (1, "bool", ""),
    "char": (1, "char", ""),
    "int8": (1, "int8_t", "char"),
    "uint8": (1, "uint8_t", "uchar"),
    "int16": (2, "short", "short"),
    "uint16": (2, "unsigned short", "ushort"),
    "int32": (4, "int", "int"),
    "uint32": (4, "unsigned int", "uint"),
    "int64": (8, "int64_t", "longlong"),
    "uint64": (8, "uint64_t", "ulonglong"),
    "float16": (2, "__half", "__half"),
    "bfloat16": (2, "__nv_bfloat16", "__nv_bfloat16"),
    "float32": (4, "float", "float"),
    "float64": (8, "double", "double"),
}
"""For each kind of lane: its size, its C++ spelling, and the stem of its vector types' names."""

_COMPLEX_OF_PAIR = {"float32": "complex64", "float64": "complex128"}


class Field(NamedTuple):
    """A number, a vector or an array in a struct, or in a struct inside it."""

    offset: int
    scalar: str
    """As an `Element`'s. `"void"` for bytes of which nothing is known."""
    size: int


class Element(NamedTuple):
    """The type of a value, or of what a pointer or a `View` refers to."""

    scalar: str
    """NumPy's name for one lane (`"float32"`, `"bfloat16"`, `"bool"`...), or
    `"struct"`, or `"void"` where any data will do. Enums and pointers count as integers."""
    size: int
    """Of the whole element, all lanes together. Zero for `void`."""
    alignment: int
    spelling: str
    """As C++ writes it: `float4`."""
    lanes: int = 1
    """4 for `float4` and for `float[4]`; 2 for `__half2` and for the vendors' complex types."""
    fields: tuple[Field, ...] = ()
    """Those of a struct that are known."""

    def accepts(self, dtype: np.dtype[Any]) -> bool:
        """Whether an array of `dtype` holds such elements, or their lanes."""
        if self.scalar == "void":
            return True
        if not dtype.isnative or self.spelling == "long double":
            return False
        if self.scalar == "struct":
            return dtype.itemsize == self.size and _is_laid_out_as_struct(dtype, self.alignment)
        if self.spelling.partition("[")[0] == "char":  # Its sign differs between processors.
            return dtype.itemsize == 1 and dtype.kind in "iuS"
        if self.lanes == 2 and dtype.name == _COMPLEX_OF_PAIR.get(self.scalar):
            return True
        return dtype.name == self.scalar

    @property
    def expected(self) -> str:
        """The dtypes that `accepts` takes, in words for a message."""
        if self.scalar == "void":
            return "any dtype"
        if self.spelling == "long double":
            return "no dtype: long double differs between backends, so declare it double"
        if self.scalar == "struct":
            return (
                f"a structured dtype of {self.size} bytes, laid out as C does (align=True) "
                "in the machine's byte order"
            )
        if self.lanes == 2 and self.scalar in _COMPLEX_OF_PAIR:
            return f"{self.scalar} or {_COMPLEX_OF_PAIR[self.scalar]}"
        return self.scalar


class Parameter(NamedTuple):
    """One parameter of a kernel."""

    kind: ParameterKind
    """A `"number"` has one lane, and may be a bool or a 16-bit float. A `"vector"` has `lanes`."""
    size: int
    """Of the argument itself: 8 for a pointer."""
    alignment: int
    element: Element
    const: bool = False
    """Whether what a pointer or a view refers to is const."""
    rank: int = 0
    """A view's number of dimensions."""
    name: str = ""
    """Empty where it is not known."""

    @property
    def spelling(self) -> str:
        """The type as C++ writes it: `const float*`."""
        element = ("const " if self.const else "") + self.element.spelling
        if self.kind == "view":
            return f"unigpu::View<{element}, {self.rank}>"
        return element + "*" if self.kind == "pointer" else element

    def __str__(self) -> str:
        return f"{self.spelling} {self.name}".rstrip()


def make_element(scalar: str, lanes: int = 1, alignment: int = 0) -> Element:
    """`scalar` is a key of `SCALARS`. The alignment defaults to that of CUDA's vector types."""
    lane_size, spelling, vector_stem = SCALARS[scalar]
    size = lane_size * lanes
    if alignment == lane_size and lanes != 3:  # An array: vector types are aligned more strictly.
        vector_stem = ""
    if lanes > 1:
        spelling = f"{vector_stem}{lanes}" if lanes <= 4 and vector_stem else f"{spelling}[{lanes}]"
    alignment = alignment or max(1, lane_size if lanes % 2 else min(size, 16))
    return Element("int8" if scalar == "char" else scalar, size, alignment, spelling, lanes)


def make_parameter(
    form: str, element: Element, const: bool = False, rank: int = 0, name: str = ""
) -> Parameter:
    """A parameter that passes `element` by `"value"`, by `"pointer"` or by `"view"`."""
    if form == "pointer":
        return Parameter("pointer", 8, 8, element, const, name=name)
    if form == "view":
        return Parameter("view", 8 + 16 * rank, 8, element, const, rank, name)
    if element.scalar == "void":
        raise ValueError("void is not the type of a value")
    kind: ParameterKind = "number" if element.lanes == 1 else "vector"
    if element.scalar == "struct":
        kind = "struct"
    return Parameter(kind, element.size, element.alignment, element, name=name)


def layout(parameters: Sequence[Parameter]) -> tuple[tuple[int, int], ...]:
    """Each parameter's offset and size in a kernel's block of arguments."""
    places = []
    offset = 0
    for parameter in parameters:
        offset += -offset % parameter.alignment
        places.append((offset, parameter.size))
        offset += parameter.size
    return tuple(places)


def _is_laid_out_as_struct(dtype: np.dtype[Any], alignment: int) -> bool:
    """Whether a C struct with this alignment could have its fields where `dtype` has them.

    A packed struct has a small alignment, which then also bounds that of its fields.
    """
    if dtype.fields is None:
        return False
    for field, offset, *_ in dtype.fields.values():
        # A dtype's own `isnative` overlooks its fields that are arrays.
        if offset % min(_natural_alignment(field), alignment) or not field.base.isnative:
            return False
        if field.base.fields is not None and not _is_laid_out_as_struct(field.base, alignment):
            return False
    return True


def _natural_alignment(dtype: np.dtype[Any]) -> int:
    fields = dtype.base.fields
    if fields is None:
        return dtype.base.alignment
    return max((_natural_alignment(field[0]) for field in fields.values()), default=1)
