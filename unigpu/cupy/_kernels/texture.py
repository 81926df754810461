"""CuPy's texture objects and the memory behind them.

A texture of CuPy's sees later writes to its memory, whereas `Device.texture` takes a snapshot. So a
launch compares the two first, and refills the snapshot in place if they differ.
"""

from __future__ import annotations

import operator
import threading
import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.texture import Texture
from unigpu._runtime.device import Device
from unigpu.backend import Textures
from unigpu.cupy._arrays.array import ndarray, on_host
from unigpu.cupy._cuda.errors import INVALID_VALUE, CUDARuntimeError
from unigpu.cupy._cuda.memory import bytes_at
from unigpu.cupy._device import device, park, wait_for_launches
from unigpu.cupy._kernels.texture_descriptors import (
    ChannelFormatDescriptor,
    TextureDescriptor,
)

_PITCH_ALIGNMENT = 32
_ARRAY, _MIPMAPPED_ARRAY, _LINEAR, _PITCHED = range(4)  # cudaResourceType
_SURFACE_LOAD_STORE = 2

_lock = threading.RLock()
_exposed: weakref.WeakSet[TextureObject] = weakref.WeakSet()
"""Those whose `ptr` was read. Any kernel may have that number, in a table or a struct."""


class CUDAarray:
    """Texels that only `copy_from` writes. They wait on the host until a texture needs them."""

    def __init__(
        self,
        desc: ChannelFormatDescriptor,
        width: int,
        height: int = 0,
        depth: int = 0,
        flags: int = 0,
    ) -> None:
        lengths = [operator.index(length) for length in (depth, height, width)]
        if width == 0 or (height == 0 and depth > 0):
            raise ValueError(f"a CUDA array cannot be {width} wide, {height} high and {depth} deep")
        if flags & ~_SURFACE_LOAD_STORE:
            raise NotImplementedError("the stand-in has no layered, cubemap or gather textures")
        dtype, channels = desc._element()
        self._texels = np.zeros((*filter(None, lengths), channels), dtype)
        self._version = 0
        self.desc, self.flags, self.ndim = desc, flags, self._texels.ndim - 1
        self.depth, self.height, self.width = lengths
        self.ptr = self._texels.ctypes.data

    def copy_from(self, in_arr: ndarray | NDArray[Any], stream: object = None) -> None:
        """The last axis has `width` times the channels. Waits for the device."""
        source = self._fitting(in_arr)
        self._texels[...] = source.reshape(self._texels.shape)
        self._version += 1

    def copy_to(self, out_arr: ndarray | NDArray[Any], stream: object = None) -> None:
        """The reverse of `copy_from`."""
        if not out_arr.flags.c_contiguous:
            raise ValueError("The output array must be C-contiguous")
        target = self._fitting(out_arr)
        target[...] = self._texels.reshape(target.shape)

    def _fitting(self, array: ndarray | NDArray[Any]) -> NDArray[Any]:
        *outer, width, channels = self._texels.shape
        if array.shape != (shape := (*outer, width * channels)):
            raise ValueError(f"shape mismatch: the CUDA array takes {shape}, not {array.shape}")
        if array.dtype != self._texels.dtype:
            raise ValueError(
                f"dtype mismatch: the CUDA array holds {self._texels.dtype}, not {array.dtype}"
            )
        return on_host(array) if isinstance(array, ndarray) else array


class ResourceDescriptor:
    """The memory that a texture reads: a `CUDAarray`, or an `ndarray` as one row or as several."""

    def __init__(
        self,
        restype: int,
        cuArr: CUDAarray | None = None,
        arr: ndarray | None = None,
        chDesc: ChannelFormatDescriptor | None = None,
        sizeInBytes: int = 0,
        width: int = 0,
        height: int = 0,
        pitchInBytes: int = 0,
    ) -> None:
        if restype == _MIPMAPPED_ARRAY:
            raise NotImplementedError("CuPy does not support cudaResourceTypeMipmappedArray")
        if restype == _ARRAY:
            if not isinstance(cuArr, CUDAarray):
                raise TypeError(f"cuArr must be a CUDAarray, not {type(cuArr).__name__}")
        elif not (isinstance(arr, ndarray) and isinstance(chDesc, ChannelFormatDescriptor)):
            raise TypeError("arr must be a cupy.ndarray, and chDesc a ChannelFormatDescriptor")
        self.cuArr: Any = cuArr
        self.arr: Any = arr
        self.chDesc: Any = chDesc
        self._type, self._nbytes = restype, sizeInBytes
        self._rows = {"width": width, "height": height, "pitchInBytes": pitchInBytes}

    def get_resource_desc(self) -> dict[str, Any]:
        if self._type == _ARRAY:
            return {"resType": self._type, "array": {"array": self.cuArr.ptr}}
        memory = {"devPtr": self.arr.data.ptr, "desc": self.chDesc.get_channel_format()}
        if self._type == _LINEAR:
            return {"resType": self._type, "linear": {**memory, "sizeInBytes": self._nbytes}}
        return {"resType": self._type, "pitch2D": {**memory, **self._rows}}

    def _texels(self) -> NDArray[Any]:
        """As they are now, with an axis of channels. Waits for the device, to read an `ndarray`."""
        if self._type == _ARRAY:
            texels: NDArray[Any] = self.cuArr._texels
            return texels
        dtype, channels = self.chDesc._element()
        size = dtype.itemsize * channels
        width, height, pitch = self._rows.values()
        if self._type == _LINEAR:
            shape, strides, nbytes = [self._nbytes // size], [size], self._nbytes
        elif self._type != _PITCHED:
            raise CUDARuntimeError(INVALID_VALUE, f"{self._type} is no type of resource")
        elif pitch % _PITCH_ALIGNMENT or pitch < width * size:
            raise CUDARuntimeError(
                INVALID_VALUE,
                f"pitchInBytes is {pitch}, but must be a multiple of {_PITCH_ALIGNMENT} that holds "
                f"a row of {width * size} bytes",
            )
        else:
            shape, strides = [height, width], [pitch, size]
            nbytes = (height - 1) * pitch + width * size

        memory, address = self.arr.data.mem, self.arr.data.ptr
        room = memory.ptr + memory.size - address if self.arr.size else 0
        if nbytes > room or 0 in shape:
            raise CUDARuntimeError(
                INVALID_VALUE, f"the texture spans {max(0, nbytes)} bytes, but its array has {room}"
            )
        wait_for_launches()
        data = bytes_at(address, nbytes, memory)
        return np.ndarray((*shape, channels), dtype, data, 0, (*strides, dtype.itemsize))

    def _state(self) -> object:
        """Changes whenever the texels do."""
        is_array = self._type == _ARRAY
        return self.cuArr._version if is_array else self._texels().tobytes()


class TextureObject:
    """Passed to a kernel for a `cudaTextureObject_t`."""

    def __init__(self, ResDesc: ResourceDescriptor, TexDesc: TextureDescriptor) -> None:
        if not (isinstance(ResDesc, ResourceDescriptor) and isinstance(TexDesc, TextureDescriptor)):
            raise TypeError("a TextureObject takes a ResourceDescriptor and a TextureDescriptor")
        self.ResDesc, self.TexDesc = ResDesc, TexDesc
        self._snapshots: dict[Device, tuple[Texture, object]] = {}
        self._for_launch()

    def __del__(self, park: Callable[[object, int], None] = park) -> None:
        # A queued kernel may have only the number that `ptr` gave.
        for texture, _ in vars(self).get("_snapshots", {}).values():
            park(texture, texture._argument.nbytes)

    @property
    def ptr(self) -> int:
        """The handle, which stays the same on one device."""
        with _lock:
            _exposed.add(self)
        return self._for_launch().ptr

    def _for_launch(self) -> Array:
        """An array whose address is the handle. Waits for the device if the texels changed."""
        dev = device()
        with _lock:
            state = self.ResDesc._state()
            texture, seen = self._snapshots.get(dev, (None, None))
            if texture is None:
                texture = self._create(dev)
            elif state != seen:
                wait_for_launches()  # Earlier launches may still read the old texels.
                _refill(texture, np.ascontiguousarray(self.ResDesc._texels()))
            self._snapshots[dev] = texture, state
        return cast(Array, texture._argument)

    def _create(self, dev: Device) -> Texture:
        texels = np.ascontiguousarray(self.ResDesc._texels())
        is_sampled = self.ResDesc._type != _LINEAR
        keywords = self.TexDesc._keywords(texels.dtype, texels.ndim - 1, is_sampled=is_sampled)
        channels = texels.shape[-1]
        try:
            texture = dev.texture(
                texels if channels > 1 else texels[..., 0], channels=channels, **keywords
            )
        except ValueError as error:
            raise CUDARuntimeError(INVALID_VALUE, str(error)) from None
        dev.default_stream.synchronize()  # It may be read on any stream.
        return texture


class SurfaceObject:
    def __init__(self, ResDesc: ResourceDescriptor) -> None:
        raise NotImplementedError("the stand-in has no surfaces: let the kernel write an ndarray")


def refresh_exposed_textures() -> None:
    """Call it before any launch."""
    if _exposed:
        with _lock:
            for texture in list(_exposed):
                if device() in texture._snapshots:
                    texture._for_launch()


def _refill(texture: Texture, texels: NDArray[Any]) -> None:
    dev, data = texture.device, texels.reshape(-1).view(np.uint8)
    driver = dev._context.driver
    if isinstance(driver, Textures):
        source = dev.asarray(data)
        driver.fill_texture(texture.handle, source.ptr, dev.default_stream.handle)
    else:  # The texels are the end of the texture's storage.
        cast(Array, texture._argument)[-data.size :].copy_from(data)
    dev.synchronize()
