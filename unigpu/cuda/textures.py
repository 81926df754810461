"""NVIDIA's texture objects, each with the memory behind it."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from unigpu._vendor.context import Context
from unigpu.backend import TextureFormat
from unigpu.backend.errors import Error

_ELEMENTS = {
    "float32": "FLOAT",
    "float16": "HALF",
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
}

# Marks for the object in a handle's high half: see unigpu/detail/textures_nvidia.h.
_FOR_SAMPLING, _FOR_FETCHING = 1 << 61, 1 << 62

_Release = tuple[str, Any]
"""The name of the driver's call, and the handle to give it."""


class _Object(NamedTuple):
    handle: int
    memory: Any
    is_array: bool
    """Whether the memory is a CUDA array, which is sampled. Linear memory is fetched."""


class CudaTextures:
    """`unigpu.backend.Textures` describes the methods."""

    def __init__(self, context: Context, bindings: Any) -> None:
        self._call, self._release, self._bindings = context.call, context.release, bindings
        self._textures: dict[int, tuple[TextureFormat, list[_Object]]] = {}
        self._unreleased: list[list[_Release]] = []
        """The calls that are still to be made for each object that is being destroyed."""

    def create(self, texture_format: TextureFormat) -> int:
        objects: list[_Object] = []
        try:
            for is_array in _kinds_of_memory(texture_format):
                objects.append(self._create(texture_format, is_array))
        except BaseException:
            self._destroy(objects)
            raise
        texture = objects[0].handle
        for other in objects[1:]:
            texture |= other.handle << 32 | (_FOR_SAMPLING if other.is_array else _FOR_FETCHING)
        self._textures[texture] = texture_format, objects
        return texture

    def fill(self, texture: int, source: int, stream: int) -> None:
        texture_format, objects = self._textures[texture]
        for _, memory, is_array in objects:
            if not is_array:
                self._call("MemcpyAsync", memory, source, _row_bytes(texture_format), stream)
                continue
            copy, kinds = self._bindings.CUDA_MEMCPY3D(), self._bindings.CUmemorytype
            _, copy.Height, copy.Depth = (*texture_format.extent, 1, 1)[:3]
            copy.WidthInBytes = copy.srcPitch = _row_bytes(texture_format)
            copy.srcMemoryType, copy.srcDevice = kinds.CU_MEMORYTYPE_DEVICE, source
            copy.srcHeight = copy.Height
            copy.dstMemoryType, copy.dstArray = kinds.CU_MEMORYTYPE_ARRAY, memory
            self._call("Memcpy3DAsync", copy, stream)

    def destroy(self, texture: int) -> None:
        # Taken first, because another thread's next texture may get the same handle.
        if taken := self._textures.pop(texture, None):
            self._destroy(taken[1])

    def _create(self, texture_format: TextureFormat, is_array: bool) -> _Object:
        resource, kinds = self._bindings.CUDA_RESOURCE_DESC(), self._bindings.CUresourcetype
        element = getattr(
            self._bindings.CUarray_format, f"CU_AD_FORMAT_{_ELEMENTS[texture_format.dtype]}"
        )
        if is_array:
            array = self._bindings.CUDA_ARRAY3D_DESCRIPTOR()
            array.Width, array.Height, array.Depth = (*texture_format.extent, 0, 0)[:3]
            array.Format, array.NumChannels = element, texture_format.channels
            resource.res.array.hArray = memory = self._call("Array3DCreate", array)
            resource.resType = kinds.CU_RESOURCE_TYPE_ARRAY
        else:
            texture_format = replace(
                texture_format, address=("clamp",), is_linear=False, is_normalized=False
            )
            linear = resource.res.linear
            linear.format, linear.numChannels = element, texture_format.channels
            linear.sizeInBytes = _row_bytes(texture_format)
            linear.devPtr = memory = self._call("MemAlloc", linear.sizeInBytes)
            resource.resType = kinds.CU_RESOURCE_TYPE_LINEAR
        try:
            handle = self._call("TexObjectCreate", resource, self._sampling(texture_format), None)
        except BaseException:
            self._release_in_turn([_freeing(memory, is_array)])
            raise
        return _Object(int(handle), memory, is_array)

    def _destroy(self, objects: list[_Object]) -> None:
        for handle, memory, is_array in objects:
            self._release_in_turn([("TexObjectDestroy", handle), _freeing(memory, is_array)])

    def _release_in_turn(self, releases: list[_Release]) -> None:
        """What the driver refuses is tried again here, with the next texture's release.

        Raising would make the core repeat `destroy`, when the handle may be a new texture's.
        """
        self._unreleased.append(releases)
        with contextlib.suppress(IndexError):  # Another thread took the last.
            for _ in range(len(self._unreleased)):
                left = self._unreleased.pop(0)
                try:
                    while left:
                        self._release(*left[0])
                        del left[0]
                except Error:
                    self._unreleased.append(left)

    def _sampling(self, texture_format: TextureFormat) -> Any:
        bindings = self._bindings
        sampling = bindings.CUDA_TEXTURE_DESC()
        # tex1D is compiled as a read of a 2-D texture's only row. So unused axes clamp, or linear
        # filtering would blend that row with the border's zeros.
        sampling.addressMode = [
            getattr(bindings.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{address.upper()}")
            for address in (*texture_format.address, "clamp", "clamp")[:3]
        ]
        filter_name = "LINEAR" if texture_format.is_linear else "POINT"
        sampling.filterMode = getattr(bindings.CUfilter_mode, f"CU_TR_FILTER_MODE_{filter_name}")
        reads_integers = "int" in texture_format.dtype and not texture_format.is_scaled
        sampling.flags = (
            bindings.CU_TRSF_READ_AS_INTEGER * reads_integers
            + bindings.CU_TRSF_NORMALIZED_COORDINATES * texture_format.is_normalized
        )
        return sampling


def _freeing(memory: Any, is_array: bool) -> _Release:
    return "ArrayDestroy" if is_array else "MemFree", memory


def _kinds_of_memory(texture_format: TextureFormat) -> list[bool]:
    """Whether each is an array. Code that unigpu did not compile reaches only the first."""
    if len(texture_format.extent) > 1:
        return [True]
    if texture_format.is_fetch_only:
        return [False]
    is_for_sampling = texture_format.is_linear or texture_format.is_normalized
    return [is_for_sampling, not is_for_sampling]


def _row_bytes(texture_format: TextureFormat) -> int:
    texel_bytes = texture_format.channels * np.dtype(texture_format.dtype).itemsize
    return texture_format.extent[0] * texel_bytes
