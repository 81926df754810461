"""Compares the fields of a structured value with those that the compiler reported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from unigpu._compiler.catalog.signature import Element

_BYTES = ("void", "bool", "int8", "uint8")


class _Run(NamedTuple):
    """Numbers of one type, side by side."""

    start: int
    end: int
    scalar: str
    name: str = ""

    @property
    def lane_size(self) -> int:
        return int(self.scalar.lstrip("bfloatuin")) // 8

    def shared_with(self, other: _Run) -> range:
        return range(max(self.start, other.start), min(self.end, other.end))

    def __str__(self) -> str:
        return f"{self.scalar} at bytes {self.start} to {self.end}"


def require_fields(
    element: Element, given: Iterable[tuple[str, int, np.dtype[Any]]], label: str
) -> None:
    """`given` has names, offsets and dtypes. Raises `TypeError` if a kernel would misread one.

    Bytes fit any field, and an integer fits one of the other sign. A field of the struct may be
    left out, and a given field may lie in the struct's padding. But if both happen to fields of one
    type, the given field is taken to be misplaced.
    """
    if not element.fields:
        return
    declared = [_Run(offset, offset + size, scalar) for offset, scalar, size in element.fields]
    runs = [run for name, offset, dtype in given for run in _runs(dtype, offset, name)]
    for run in (run for run in runs if run.scalar not in _BYTES):
        under = [field for field in declared if field.shared_with(run)]
        fitting = [field for field in under if _fits(run, field, is_alone=len(under) == 1)]
        # In a union, one member that fits is enough.
        wrong = [f for f in under if f not in fitting and not _is_covered(f, fitting, run)]
        if not wrong and not _is_covered(run, declared, run):
            unfilled = (f for f in declared if not _is_covered(f, runs, f))
            wrong = [field for field in unfilled if field.scalar == run.scalar]
        if wrong:
            raise TypeError(
                f"{label} would misread the field {run.name!r}: that is {run}, but "
                f"{element.spelling} has {wrong[0]}. Give the fields the types and offsets of C++."
            )


def require_dtype(element: Element, dtype: np.dtype[Any], label: str) -> None:
    """As `require_fields`, for a structured dtype of the struct's size."""
    if dtype.fields is not None and dtype.itemsize == element.size:
        require_fields(element, [("", 0, dtype)], label)


def _runs(dtype: np.dtype[Any], offset: int, name: str) -> Iterator[_Run]:
    base, end = dtype.base, offset + dtype.itemsize
    if base.fields is not None:
        for inner, (field, start, *_) in base.fields.items():
            yield from _runs(field, offset + start, f"{name}.{inner}".lstrip("."))
        yield _Run(offset + base.itemsize, end, "void", name)  # The rest of an array is alike.
    elif base.kind in "iuf" or base.name == "bfloat16":
        yield _Run(offset, end, base.name, name)
    elif base.kind in "cmM":
        yield _Run(offset, end, f"float{base.itemsize * 4}" if base.kind == "c" else "int64", name)
    else:
        yield _Run(offset, end, "void", name)


def _fits(run: _Run, field: _Run, *, is_alone: bool) -> bool:
    if field.scalar in _BYTES:
        return True
    if run.scalar.startswith("uint") and run.lane_size > field.lane_size:
        return True  # Several narrow fields, packed into one word.
    are_integers = "int" in run.scalar and "int" in field.scalar
    if are_integers and is_alone and run.start == field.start:
        # The upper half of a wider integer may lie in the padding.
        return run.lane_size == field.lane_size or run.lane_size > field.end - field.start
    # NumPy has no bfloat16 of its own, so 16-bit floats often travel as their bits.
    is_same_kind = are_integers or run.scalar == field.scalar or run.scalar.endswith("int16")
    is_in_step = (run.start - field.start) % field.lane_size == 0
    return is_same_kind and run.lane_size == field.lane_size and is_in_step


def _is_covered(run: _Run, others: list[_Run], within: _Run) -> bool:
    """Whether `others` have all of the bytes that `run` shares with `within`."""
    span = run.shared_with(within)
    position = span.start
    for other in sorted(others):
        if other.start <= position:
            position = max(position, other.end)
    return position >= span.stop
