"""The checks that apply, fold, scatter and reduce make of their arrays."""

from __future__ import annotations

import numpy as np

from unigpu._reduction.cpp_types import DType
from unigpu._reduction.overlap import overlaps_itself
from unigpu._reduction.values import as_element
from unigpu._runtime.array import Array
from unigpu._runtime.importing import as_operand, is_host_array
from unigpu._runtime.stream import Stream


def first_operand(
    obj: object, stream: Stream | None, what: str, *others: object
) -> tuple[Array, Stream]:
    """The array that decides the device, and the stream that the work goes to.

    Several devices may reach a NumPy array, so that leaves the choice to the other operands.
    """
    if stream is None and is_host_array(obj):
        stream = next((a.device._resolve_stream(None) for a in others if type(a) is Array), None)
    array = as_operand(obj, stream, what)
    return array, array.device._resolve_stream(stream)


def other_operand(obj: object, stream: Stream, what: str) -> Array:
    array = as_operand(obj, stream, what)
    if not stream.device._reaches(array):
        raise TypeError(
            f"{what} is in the memory of {array.device}, which {stream.device} cannot reach; "
            "copy it there first"
        )
    return array


def source_operand(obj: object, dtype: DType, stream: Stream, what: str) -> Array:
    """An array of exactly this dtype. A single number stands for an array of no dimensions."""
    if isinstance(obj, np.generic):
        require_dtype(obj.dtype, dtype, what)
    if isinstance(obj, int | float | complex | np.generic):
        return stream.device.full((), as_element(obj, dtype, what)[()], dtype, stream=stream)
    array = other_operand(obj, stream, what)
    require_dtype(array.dtype, dtype, what)
    return array


def require_dtype(found: DType, wanted: DType, what: str) -> None:
    if found != wanted:
        raise TypeError(f"{what} has dtype {found}, but the operator takes {wanted} there")


def require_writable(array: Array, what: str, *, exclusive: bool) -> None:
    if exclusive and overlaps_itself(array):
        raise ValueError(
            f"{what} overlaps itself (shape {array.shape}, strides {array.strides}), "
            "so some of its elements would be written more than once"
        )
    if array._readonly:
        raise ValueError(f"{what} is read-only")


def broadcast(array: Array, shape: tuple[int, ...], what: str) -> Array:
    try:
        return array if array.shape == shape else array.broadcast_to(shape)
    except ValueError:
        raise ValueError(
            f"{what} has shape {array.shape}, which does not broadcast to {shape}"
        ) from None
