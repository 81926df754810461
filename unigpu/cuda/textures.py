"""NVIDIA's texture objects, each with the memory behind it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from unigpu._vendor.context import Context
from unigpu.backend import TextureFormat

_ELEMENTS = {
    "float32": "FLOAT",
    "float16": "HALF",
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
}


class _Storage(NamedTuple):
    format: TextureFormat
    memory: Any
    """A CUDA array, or linear memory for a texture that is too long for one."""


class CudaTextures:
    """`unigpu.backend.Textures` describes the methods."""

    def __init__(self, context: Context, bindings: Any) -> None:
        self._call, self._release, self._bindings = context.call, context.release, bindings
        self._storage: dict[int, _Storage] = {}

    def create(self, texture_format: TextureFormat) -> int:
        resource, kinds = self._bindings.CUDA_RESOURCE_DESC(), self._bindings.CUresourcetype
        element = getattr(
            self._bindings.CUarray_format, f"CU_AD_FORMAT_{_ELEMENTS[texture_format.dtype]}"
        )
        if texture_format.is_fetch_only:
            linear = resource.res.linear
            linear.format, linear.numChannels = element, texture_format.channels
            linear.sizeInBytes = _row_bytes(texture_format)
            linear.devPtr = memory = self._call("MemAlloc", linear.sizeInBytes)
            resource.resType = kinds.CU_RESOURCE_TYPE_LINEAR
        else:
            array = self._bindings.CUDA_ARRAY3D_DESCRIPTOR()
            array.Width, array.Height, array.Depth = (*texture_format.extent, 0, 0)[:3]
            array.Format, array.NumChannels = element, texture_format.channels
            resource.res.array.hArray = memory = self._call("Array3DCreate", array)
            resource.resType = kinds.CU_RESOURCE_TYPE_ARRAY
        storage = _Storage(texture_format, memory)
        try:
            sampling = self._sampling(texture_format)
            texture = int(self._call("TexObjectCreate", resource, sampling, None))
        except BaseException:
            self._free(storage)
            raise
        self._storage[texture] = storage
        return texture

    def fill(self, texture: int, source: int, stream: int) -> None:
        texture_format, memory = self._storage[texture]
        if texture_format.is_fetch_only:
            self._call("MemcpyAsync", memory, source, _row_bytes(texture_format), stream)
            return
        copy, kinds = self._bindings.CUDA_MEMCPY3D(), self._bindings.CUmemorytype
        _, copy.Height, copy.Depth = (*texture_format.extent, 1, 1)[:3]
        copy.WidthInBytes = copy.srcPitch = _row_bytes(texture_format)
        copy.srcMemoryType, copy.srcDevice = kinds.CU_MEMORYTYPE_DEVICE, source
        copy.srcHeight = copy.Height
        copy.dstMemoryType, copy.dstArray = kinds.CU_MEMORYTYPE_ARRAY, memory
        self._call("Memcpy3DAsync", copy, stream)

    def destroy(self, texture: int) -> None:
        # Taken first, because another thread's next texture may get the same handle.
        storage = self._storage.pop(texture, None)
        self._release("TexObjectDestroy", texture)
        if storage is not None:
            self._free(storage)

    def _free(self, storage: _Storage) -> None:
        self._release("MemFree" if storage.format.is_fetch_only else "ArrayDestroy", storage.memory)

    def _sampling(self, texture_format: TextureFormat) -> Any:
        bindings = self._bindings
        sampling = bindings.CUDA_TEXTURE_DESC()
        # tex1D is compiled as a read of a 2-D texture's only row, which a border in y would dim.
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


def _row_bytes(texture_format: TextureFormat) -> int:
    texel_bytes = texture_format.channels * np.dtype(texture_format.dtype).itemsize
    return texture_format.extent[0] * texel_bytes
