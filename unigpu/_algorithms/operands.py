"""The checks that an operator's methods make of their arguments."""

from __future__ import annotations

import numpy as np

from unigpu._algorithms.overlap import overlaps_itself
from unigpu._operators.cpp_types import DType
from unigpu._operators.values import as_element
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.interop.locating import Locate, home_of, is_host_array
from unigpu._runtime.interop.operands import as_operand
from unigpu._runtime.queue.stream import Stream


def first_operand(
    obj: object, stream: Stream | None, locate: Locate, what: str, *others: object
) -> tuple[Array, Stream]:
    """The array that decides the device, and the stream that the work goes to.

    Several devices may reach a NumPy array, so that leaves the choice to the other operands.
    """
    if isinstance(obj, Array):
        return obj, obj._context.resolve(stream)
    own = [other for other in others if isinstance(other, Array) and is_host_array(obj)]
    near = stream._context if isinstance(stream, Stream) else home_of((*own, obj)[0], locate)
    queue = near.resolve(stream)
    array = _operand(obj, queue, what)
    return array, queue if array._context is near else array._context.resolve(stream)


def other_operand(obj: object, stream: Stream, what: str) -> Array:
    array = _operand(obj, stream, what)
    if not stream._context.reaches(array):
        raise TypeError(
            f"{what} is in the memory of {array.device}, which {stream.device} cannot reach; "
            "copy it there first"
        )
    return array


def finish(stream: Stream, *originals: object) -> None:
    """Waits if an operand was a NumPy array, which its owner may touch as soon as we return."""
    if any(map(is_host_array, originals)):
        stream.synchronize()


def _operand(obj: object, stream: Stream, what: str) -> Array:
    array = as_operand(obj, stream, what)
    if is_host_array(obj):
        stream._refuse_host_operand(what)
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


def integers_operand(obj: object, stream: Stream, what: str) -> Array:
    """Indices or offsets."""
    array = other_operand(obj, stream, what)
    if array.dtype.kind not in "iu" or not array.dtype.isnative:
        raise TypeError(
            f"{what} has dtype {array.dtype}; it must hold integers, in the machine's byte order"
        )
    if array.ndim != 1:
        raise ValueError(f"{what} has shape {array.shape}; it must have one dimension")
    return array


def require_flag(value: object, name: str) -> None:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")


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
