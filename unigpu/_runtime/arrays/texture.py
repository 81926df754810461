"""`Texture`: a snapshot of an array, which kernels read through `tex2D` and its kin."""

from __future__ import annotations

import struct
from functools import partial
from typing import Any, cast

import numpy as np

from unigpu._runtime.arrays import fills, transfers
from unigpu._runtime.arrays.context import ArrayContext
from unigpu._runtime.arrays.texture_formats import ADDRESSES, DTYPES, checked_format
from unigpu._runtime.native.core import ArrayBase, new_array
from unigpu._runtime.queue.stream import Stream
from unigpu.backend import TextureFormat, Textures
from unigpu.backend.errors import ClosedError, OutOfMemoryError, UnsupportedError

# `Description` in unigpu/detail/textures.h.
_DESCRIPTION = struct.Struct("=3i3B3B4?10x")


class Texture:
    """Made by `Device.texture`, and passed for a `cudaTextureObject_t` or `hipTextureObject_t`.

    It is released when it is dropped or closed, and no queued work or graph needs it.
    """

    __slots__ = ("__weakref__", "_argument", "_dtype", "_shape")

    _argument: ArrayBase
    """What a launch is given: its address is the handle, and its lease keeps the texture."""
    _shape: tuple[int, ...]
    _dtype: np.dtype[Any]

    def __init__(self) -> None:
        raise TypeError("textures are made by a device: use dev.texture")

    def __repr__(self) -> str:
        state = ", closed," if self._argument._closed else ""
        spec = self._argument._context.spec
        return f"<unigpu.Texture {self._shape} {self._dtype}{state} on {spec}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Texture cannot be pickled or copied: make another from the array")

    @property
    def device(self) -> Any:
        """The `Device` whose kernels can read it."""
        return self._argument.device

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array, with its axis of channels."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the array."""
        return self._dtype

    @property
    def handle(self) -> int:
        """The texture object, for a struct or a table. A number keeps nothing alive."""
        if self._argument._closed:
            raise ClosedError("the texture was closed")
        return self._argument._address

    def close(self) -> None:
        """Gives it up without blocking. Queued work and graphs keep it while they need it."""
        self._argument._close()
        if not self._argument._context.inherited:
            self._argument._context.collect()


def create_texture(context: ArrayContext, array: Any, stream: Stream, **settings: Any) -> Texture:
    """What `Device.texture` does."""
    context.refuse_in_capture("the making of a texture")
    stream._timeline.refuse_if_captured()
    source = context.interop.as_source(array, stream, None)
    texture_format = checked_format(source.shape, source.dtype, **settings)
    texture = Texture.__new__(Texture)
    texture._shape, texture._dtype = source.shape, source.dtype
    if isinstance(context.driver, Textures):
        texture._argument = _in_hardware(context, context.driver, texture_format, source, stream)
    elif context.info.target.startswith("cuda:"):
        raise UnsupportedError(f"{context.spec} runs NVIDIA's code, but cannot make its textures")
    else:
        texture._argument = _in_memory(context, texture_format, source, stream)
    return texture


def describe(texture_format: TextureFormat) -> bytes:
    """What precedes the texels in memory, on a device with no texture unit."""
    rank = len(texture_format.extent)
    return _DESCRIPTION.pack(
        *texture_format.extent + (1,) * (3 - rank),
        *map(ADDRESSES.index, texture_format.address + ("clamp",) * (3 - rank)),
        *(rank, texture_format.channels, DTYPES.index(texture_format.dtype)),
        *(texture_format.is_linear, texture_format.is_normalized),
        *(texture_format.is_scaled, texture_format.is_fetch_only),
    )


def _in_memory(
    context: ArrayContext, texture_format: TextureFormat, source: Any, stream: Stream
) -> ArrayBase:
    description = describe(texture_format)
    size = len(description)
    storage: Any = context.scratch(size + source.nbytes, np.uint8, stream)
    transfers.copy(storage[size:].view(source.dtype).reshape(source.shape), source, stream)
    fills.fill_bytes(storage[:size], description, stream)
    return cast(ArrayBase, storage)


def _in_hardware(
    context: ArrayContext,
    driver: Textures,
    texture_format: TextureFormat,
    source: Any,
    stream: Stream,
) -> ArrayBase:
    is_own = isinstance(source, ArrayBase) and source._context is context
    if not (is_own and source._contiguous and source.kind == "device"):
        source, given = context.scratch(source.shape, source.dtype, stream), source
        transfers.copy(source, given, stream)
    source_lease = source._lease
    # A loop that never waits for the whole device would otherwise pile up its dropped textures.
    context.reclaim()
    context.collect(slow=True)
    create = partial(driver.create_texture, texture_format)
    make = partial(context.ledger.make, "texture", create, driver.destroy_texture, slow=True)
    try:
        lease = make()
    except OutOfMemoryError:
        context.reclaim(wait=True)
        context.trim()
        lease = make()
    handle = lease.resource.address
    try:
        driver.fill_texture(handle, source._address, stream._timeline.handle)
    finally:  # An exception can arrive after the copy was queued.
        stream._timeline.stamp(lease, source_lease)
    return new_array(context, "device", lease, handle, (0,), None, np.dtype(np.uint8))
