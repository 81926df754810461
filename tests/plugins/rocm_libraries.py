"""Stand-ins for the array libraries of ROCm, with the interfaces and labels that those have."""

import contextlib

import numpy as np

import unigpu
from unigpu.hip import libraries

CUDA_HOST, ROCM = 3, 10


class CupyLike:
    """The little of `cupy-rocm-7-0` that the tests use. `RealCupy` has the same methods."""

    def __init__(self):
        self.current_stream = 0

    def array(self, host, *, managed=False, device=0):
        kind = "managed" if managed else "device"
        return _CupyArray(self, unigpu.device(f"hip:{device}").asarray(host, kind=kind))

    def to_numpy(self, array):
        hip, host = libraries.bindings(), np.empty(array.shape, array.dtype)
        either_way = hip.hipMemcpyKind.hipMemcpyDefault
        hip.hipMemcpyAsync(host, self.address(array), host.nbytes, either_way, self.current_stream)
        assert hip.hipStreamSynchronize(self.current_stream) == (0,)
        return host

    def address(self, array):
        return array.__cuda_array_interface__["data"][0]

    def from_dlpack(self, array):
        array.__dlpack__(stream=self.current_stream, max_version=(1, 0))
        return _CupyArray(self, array)

    @contextlib.contextmanager
    def on_stream(self, handle):
        self.current_stream = handle
        try:
            yield
        finally:
            self.current_stream = 0


class _CupyArray:
    """The null stream is 1 in one protocol and 0 in the other. All memory is the device's."""

    def __init__(self, library, memory):
        self._library, self._memory = library, memory
        self.shape, self.dtype = memory.shape, memory.dtype

    def __getitem__(self, key):
        return _CupyArray(self._library, self._memory[key])

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "data": (self._memory.ptr if self._memory.size else 0, False),
            "shape": self.shape,
            "strides": None if self._memory._contiguous else self._memory.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "stream": self._library.current_stream or 1,
        }

    def __dlpack_device__(self):
        return ROCM, self._memory.device.index

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream in (1, 2):
            raise ValueError(f"DLPack has no stream {stream} on ROCm")
        return self._memory.__dlpack__(stream=stream, max_version=max_version)


class RealCupy:
    """CuPy itself, by calls that compile no kernel."""

    def __init__(self, cupy):
        self._cupy, self.from_dlpack = cupy, cupy.from_dlpack

    def array(self, host, *, managed=False, device=0):
        cuda = self._cupy.cuda
        with cuda.Device(device):
            memory = cuda.malloc_managed(host.nbytes) if managed else None
            array = self._cupy.ndarray(host.shape, host.dtype, memory)
            array.set(host)
            cuda.get_current_stream().synchronize()
        return array

    def to_numpy(self, array):
        return array.get()

    def address(self, array):
        return array.data.ptr

    def on_stream(self, handle):
        cuda = self._cupy.cuda
        return cuda.Stream.ptds if handle == 2 else cuda.ExternalStream(handle)


class PinnedTensor:
    """As PyTorch's on ROCm, which says that it lies in CUDA's host memory."""

    def __init__(self, host):
        self.__dlpack__ = host.__dlpack__

    def __dlpack_device__(self):
        return CUDA_HOST, 0
