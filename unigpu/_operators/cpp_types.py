"""The C++ types that stand for NumPy's dtypes in an operator's code."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

DType = np.dtype[Any]

NAMESPACE = "unigpu::detail::reduction"

_SCALARS = {
    "bool": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": f"::{NAMESPACE}::Complex<float>",
    "complex128": f"::{NAMESPACE}::Complex<double>",
}
_INCLUDES = {"float16": "cuda_fp16.h", "bfloat16": "cuda_bf16.h"}
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t
    class compl const const_cast constexpr continue decltype default delete do double dynamic_cast
    else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast return short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true try typedef typeid typename union unsigned using virtual
    void volatile wchar_t while xor xor_eq
"""


def is_short_float(dtype: DType) -> bool:
    return dtype.name in _INCLUDES


def is_identifier(name: object) -> bool:
    return isinstance(name, str) and name.isascii() and name.isidentifier()


def is_number(dtype: DType) -> bool:
    """Whether kernels can compute with it."""
    return dtype.name in _SCALARS and dtype.isnative


def scalar_type(dtype: DType) -> str:
    """Raises `TypeError` for a dtype that is no number that kernels can compute with."""
    if not is_number(dtype):
        raise TypeError(
            f"reductions do not support dtype {dtype}; the numbers that they take are "
            f"{', '.join(_SCALARS)}, in the machine's byte order"
        )
    return _SCALARS[dtype.name]


def stored_type(dtype: DType) -> str:
    """As `scalar_type`, for elements that may hold any bits."""
    return f"::{NAMESPACE}::Truth" if dtype.kind == "b" else scalar_type(dtype)


def includes_for(*dtypes: DType) -> str:
    """The `#include` lines that these dtypes need. They are slow to compile, so only those."""
    return "".join(f"#include <{header}>\n" for header in dict.fromkeys(_headers(dtypes)))


def _headers(dtypes: Iterable[DType]) -> Iterator[str]:
    for base in (dtype.base for dtype in dtypes):
        if base.names is not None:
            yield from _headers(base[name] for name in base.names)
        elif is_short_float(base):
            yield _INCLUDES[base.name]


def _c_alignment(dtype: DType) -> int | None:
    """The alignment of the plain C type with this layout, or None if there is no such type."""
    base = dtype.base
    if base.names is None:
        return base.alignment
    end, widest = 0, 1
    for _, field, offset in _fields(base):
        alignment = _c_alignment(field) or 1
        if offset != end + -end % alignment:
            return None
        end, widest = offset + field.itemsize, max(widest, alignment)
    return widest if base.itemsize == end + -end % widest else None


def _has_packing(dtype: DType) -> bool:
    return _c_alignment(dtype) is None or any(_has_packing(f.base) for _, f, _ in _fields(dtype))


def _member(cpp_type: str, name: str, field: DType) -> str:
    return f"{cpp_type} {name}{''.join(f'[{extent}]' for extent in field.shape)};"


def _fields(dtype: DType) -> list[tuple[str, DType, int]]:
    fields = dtype.fields
    if fields is None:
        return []
    found = [(name, fields[name][0], fields[name][1]) for name in dtype.names or ()]
    return sorted(found, key=lambda field: field[2])


class Structs:
    """Collects the definition of a struct for each structured dtype that is asked for."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[DType, str] = {}
        self._twins: dict[DType, str] = {}

    def type_of(self, dtype: DType) -> str:
        """The type that has the dtype's layout."""
        if dtype.names is None:
            return scalar_type(dtype)
        if dtype not in self._names:
            self._define(dtype)
        return self._names[dtype]

    def aligned_type_of(self, dtype: DType) -> str:
        """As `type_of`, but a packed struct gives its twin: the same fields, naturally aligned.
        kernels/user_operator.h converts between the two."""
        stored = self.type_of(dtype)
        if not _has_packing(dtype):
            return stored
        if dtype not in self._twins:
            self._define_twin(dtype, f"Aligned{stored}")
        return self._twins[dtype]

    def _define_twin(self, dtype: DType, twin: str) -> None:
        members, moves = [], []
        for name, field, offset in _fields(dtype):
            inner = self.aligned_type_of(field.base)
            members.append(_member(inner, name, field))
            if _has_packing(field.base):
                moves.append(
                    f"for (int i = 0; i < {math.prod(field.shape)}; ++i) "
                    f"{inner}::move_fields<Unpack>(reinterpret_cast<{inner}*>(&twin.{name})[i], "
                    f"stored + {offset} + i * {field.base.itemsize});"
                )
            else:
                moves.append(f"::{NAMESPACE}::move_field<Unpack>(twin.{name}, stored + {offset});")
        self._twins[dtype] = twin
        self.definitions.append(
            f"struct {twin} {{ {' '.join(members)}\n"
            f"template <bool Unpack> static UNIGPU_DETAIL_INLINE "
            f"void move_fields({twin}& twin, char* stored) {{ {' '.join(moves)} }} }};"
        )

    def _define(self, dtype: DType) -> None:
        if dtype.itemsize == 0:
            raise TypeError(f"dtype {dtype} is empty; an element needs at least one byte")
        # Padding is spelled out only where C would not put it, since it would otherwise take
        # the place of a field in the user's braced initialisers.
        packed = _c_alignment(dtype) is None
        members, end = [], 0
        for name, field, offset in _fields(dtype):
            if not is_identifier(name):
                raise TypeError(f"the field name {name!r} of {dtype} is not a C++ identifier")
            if name in _KEYWORDS.split():
                raise TypeError(
                    f"the field name {name!r} of {dtype} is a C++ keyword; give the field another "
                    "name, in a view of the array if need be"
                )
            if offset < end:
                raise TypeError(f"the field {name!r} of {dtype} overlaps the one before it")
            if packed and offset > end:
                members.append(f"char unigpu_padding_{end}[{offset - end}];")
            members.append(_member(self.type_of(field.base), name, field))
            end = offset + field.itemsize
        if packed and dtype.itemsize > end:
            members.append(f"char unigpu_padding_{end}[{dtype.itemsize - end}];")

        struct = self._names[dtype] = f"Record{len(self._names)}"
        definition = f"struct {struct} {{ {' '.join(members)} }};"
        if packed:
            definition = f"#pragma pack(push, 1)\n{definition}\n#pragma pack(pop)"
        self.definitions += [definition, f"static_assert(sizeof({struct}) == {dtype.itemsize});"]


def constant(cpp_type: str, value: bytes) -> str:
    """An expression of this type with exactly these bytes."""
    return f"bit_cast<{cpp_type}>(Bits<{len(value)}, 1>{{{{{', '.join(map(str, value))}}}}})"
