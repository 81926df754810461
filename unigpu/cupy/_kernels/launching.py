"""Queues a kernel whose arguments are packed as CuPy packs them."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.native.core import PreparedLaunch
from unigpu._runtime.queue.stream import Stream
from unigpu.backend import Dim3
from unigpu.cupy._cuda.errors import INVALID_VALUE, CUDADriverError
from unigpu.cupy._device import note_launch, queue
from unigpu.cupy._kernels.texture import refresh_exposed_textures


class Argument(NamedTuple):
    """The bytes of one parameter."""

    data: bytes
    array: Array | None = None
    """Its address is added to the first eight bytes, and the launch keeps it alive."""


def words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}q", *numbers)


def stream_for(stream: Any) -> Stream:
    """For the `stream=` of a launch."""
    return queue() if stream is None else stream._here()


def launch(
    kernel: Kernel,
    arguments: Sequence[Argument],
    grid: Dim3,
    block: Dim3,
    shared_bytes: int,
    stream: Stream,
) -> None:
    """Does not wait. Raises `CUDADriverError` for a grid or a block beyond the limits."""
    arrays = {i: each.array for i, each in enumerate(arguments) if each.array is not None}
    values = [argument.data for argument in arguments]
    try:
        geometry = kernel._check_geometry(grid, block, shared_bytes)
    except ValueError as error:
        raise CUDADriverError(INVALID_VALUE, str(error)) from None
    prepared = PreparedLaunch(kernel, values, [(i, 0) for i in arrays], *geometry)
    refresh_exposed_textures()
    try:
        prepared(stream, *arrays.values())
    finally:  # An interruption can arrive after the launch was queued.
        note_launch()
