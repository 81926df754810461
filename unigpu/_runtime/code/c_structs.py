"""`ctypes` structures as a kernel's arguments."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from unigpu._compiler.signature import Element


class _Leaf(NamedTuple):
    """A field that is no structure. Of an array, only the first element is listed."""

    name: str
    offset: int
    type: Any


def as_bytes(value: ctypes.Structure | ctypes.Union, element: Element, label: str) -> bytes:
    """Raises `TypeError` where the kernel would certainly misread it."""
    given = f"{label} was given {type(value).__name__}"
    if ctypes.sizeof(value) != element.size:
        raise TypeError(f"{given}, which has {ctypes.sizeof(value)} bytes, not {element.size}")
    for name, offset, leaf in _leaves(type(value), "", 0):
        if leaf is ctypes.py_object:
            raise TypeError(f"{given}, whose field {name} holds a Python object")
        native = getattr(leaf, "__ctype_le__" if np.little_endian else "__ctype_be__", leaf)
        if ctypes.sizeof(leaf) > 1 and not issubclass(leaf, native):
            raise TypeError(f"{given}, whose field {name} is not in the machine's byte order")
        if offset % min(ctypes.alignment(leaf), element.alignment):
            raise TypeError(f"{given}, whose field {name} is misaligned at {offset}: drop _pack_")
        if element.scalar != "struct" and not (
            isinstance(getattr(leaf, "_type_", None), str) and np.dtype(leaf).name == element.scalar
        ):
            raise TypeError(f"{given}, whose field {name} is no {element.scalar}")
    return bytes(value)


def _leaves(cls: Any, path: str, offset: int) -> Iterator[_Leaf]:
    if issubclass(cls, ctypes.Array):
        yield from _leaves(cls._type_, path, offset)
    elif issubclass(cls, ctypes.Structure | ctypes.Union):
        for base in cls.__mro__:
            for name, field, *_ in vars(base).get("_fields_", ()):
                inner = f"{path}.{name}".lstrip(".")
                yield from _leaves(field, inner, offset + getattr(base, name).offset)
    else:
        yield _Leaf(path, offset, cls)
