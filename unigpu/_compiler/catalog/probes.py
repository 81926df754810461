"""Reads the parameter types that include/unigpu/signature.h spells into a mangled name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from unigpu._compiler.catalog.signature import (
    Element,
    Field,
    Parameter,
    make_element,
    make_parameter,
)

_COLUMNS = 7
_FIELD_COLUMNS = 5
_FORMS = ("value", "pointer", "view")
_SCALARS = ("void", "struct", "bool", "char", "int", "uint", "float", "bfloat")


class Label(NamedTuple):
    """What the source calls a parameter and its type. Either may be empty."""

    name: str = ""
    type_name: str = ""


def read_probe(symbol: str) -> tuple[int, ...]:
    """The table of integers in a probe's symbol."""
    return tuple(map(int, re.findall(r"Ly([0-9]+)E", symbol)))


def decode(
    table: Sequence[int], labels: Sequence[Label] = (), fields: Sequence[int] = ()
) -> tuple[Parameter, ...]:
    """Raises `ValueError` or `LookupError` for a table that the header cannot have made."""
    count, rest = divmod(len(table), _COLUMNS)
    if rest or any(type(number) is not int or number < 0 for number in (*table, *fields)):
        raise ValueError(f"not a table of parameters: {table}")
    if len(labels) != count:  # A parameter pack has one name for many.
        labels = [Label()] * count
    parameters = []
    for index, label in enumerate(labels):
        form, const, rank, scalar, lane_size, size, alignment = table[index::count]
        element = _element(_SCALARS[scalar], lane_size, size, alignment, label.type_name)
        if element.scalar == "struct":
            element = element._replace(fields=_fields(fields, index))
        parameters.append(make_parameter(_FORMS[form], element, bool(const), rank, label.name))
    return tuple(parameters)


def _fields(table: Sequence[int], parameter: int) -> tuple[Field, ...]:
    """Reads the rows that include/unigpu/fields.h makes."""
    rows = [table[start : start + _FIELD_COLUMNS] for start in range(0, len(table), _FIELD_COLUMNS)]
    fields = []
    for index, offset, scalar, lane_size, size in rows:
        if index == parameter and size:
            family = _SCALARS[scalar]
            is_opaque = family in ("void", "struct")
            lane = "void" if is_opaque else _element(family, lane_size, lane_size, 1, "").scalar
            fields.append(Field(offset, lane, size))
    is_unknown = all(field.scalar == "void" for field in fields)
    return () if is_unknown else tuple(sorted(fields))


def _element(family: str, lane_size: int, size: int, alignment: int, type_name: str) -> Element:
    if family == "void":
        return make_element("void")
    if min(lane_size, size, alignment) < 1:
        raise ValueError("a type has no size")
    if family == "struct":
        is_long_double = type_name == "double" and lane_size == alignment
        spelling = "long double" if is_long_double else type_name or "struct"
        return Element("struct", lane_size, alignment, spelling)
    scalar = family if family in ("bool", "char") else f"{family}{lane_size * 8}"
    return make_element(scalar, size // lane_size, alignment)
