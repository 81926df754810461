"""The views and questions that copies and fills share with `Array`'s methods."""

from __future__ import annotations

from unigpu._runtime.arrays import layout
from unigpu._runtime.native.core import ArrayBase


def broadcast(array: ArrayBase, shape: layout.Shape) -> ArrayBase:
    """A read-only view, or `ValueError`."""
    strides = layout.broadcast(array.shape, array.strides, shape)
    return array._view(shape, strides, 0, array.dtype, True)


def is_dense(array: ArrayBase) -> bool:
    return array._contiguous or layout.is_dense(array.shape, array.strides, array.dtype.itemsize)


def require_open(array: ArrayBase) -> None:
    """Raises `ClosedError` or `ForkError`, for a call that would otherwise not touch the memory."""
    _ = array._lease


def require_writable(array: ArrayBase) -> None:
    _ = array._lease  # As `require_open`, which would cost every small copy a call.
    if array._readonly:
        raise ValueError("the array is read-only: it is a broadcast, or its producer said so")
