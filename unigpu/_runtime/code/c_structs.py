"""`ctypes` structures as a kernel's arguments."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from unigpu._runtime.code.struct_fields import require_fields

if TYPE_CHECKING:
    from unigpu._compiler.catalog.signature import Element


class _Leaf(NamedTuple):
    """A field that is no structure. Of an array of structures, only the first is listed."""

    name: str
    offset: int
    type: Any
    dtype: np.dtype[Any]
    """Of the whole field, if it is an array."""


def as_bytes(value: ctypes.Structure | ctypes.Union, element: Element, label: str) -> bytes:
    """Raises `TypeError` where the kernel would certainly misread it."""
    _require_layout(type(value), element, label)
    return bytes(value)


@functools.lru_cache(maxsize=256)
def _require_layout(cls: Any, element: Element, label: str) -> None:
    given = f"{label} was given {cls.__name__}"
    if ctypes.sizeof(cls) != element.size:
        raise TypeError(f"{given}, which has {ctypes.sizeof(cls)} bytes, not {element.size}")
    leaves = list(_leaves(cls, "", 0, element.size))
    for name, offset, leaf, _ in leaves:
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
    if not any(_overlap(first, second) for first, second in itertools.pairwise(leaves)):
        require_fields(element, [(name, offset, dtype) for name, offset, _, dtype in leaves], label)


def _overlap(first: _Leaf, second: _Leaf) -> bool:
    """As in a union or among bit-fields, where it is not known which field is meant."""
    return first.offset + first.dtype.itemsize > second.offset


def _leaves(cls: Any, path: str, offset: int, nbytes: int) -> Iterator[_Leaf]:
    """`nbytes` is that of the outermost array of `cls`."""
    if issubclass(cls, ctypes.Array):
        yield from _leaves(cls._type_, path, offset, nbytes)
    elif issubclass(cls, ctypes.Structure | ctypes.Union):
        for base in reversed(cls.__mro__):
            for name, field, *_ in vars(base).get("_fields_", ()):
                inner, start = f"{path}.{name}".lstrip("."), getattr(base, name).offset
                yield from _leaves(field, inner, offset + start, ctypes.sizeof(field))
    else:
        code = getattr(cls, "_type_", None)
        is_number = isinstance(code, str) and code in "bBhHiIlLqQfd"
        lane = np.dtype(code if is_number else f"V{ctypes.sizeof(cls)}")
        yield _Leaf(path, offset, cls, np.dtype((lane, nbytes // lane.itemsize)))
