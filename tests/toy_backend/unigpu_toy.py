"""A backend in a package of its own, written against `unigpu.backend` alone.

Its devices use host memory and finish all work at once. It has no compiler, and one image,
`IMAGE`, whose one kernel is a Python function.
"""

import ctypes
import itertools
import time

from unigpu import CompileError, OutOfMemoryError, UnavailableError
from unigpu.backend import (
    DeviceInfo,
    DeviceProperties,
    FunctionInfo,
    ImageContents,
    PointerInfo,
    Probe,
)

IMAGE = b"toy image: void iota(int* out, int first)"
CAPABILITIES = frozenset({"managed_memory"})
MEMORY_BYTES = 1 << 30


class ToyBackend:
    protocol_version = 1
    options = frozenset()

    def probe(self):
        return Probe("available", device_count=2, capabilities=CAPABILITIES, versions={"toy": "1"})

    def compiler(self, architecture, options):
        return ToyCompiler()

    def open(self, index, options):
        return ToyDriver(index)


class ToyCompiler:
    warp_size = 32

    def identity(self):
        raise UnavailableError("the toy backend has no compiler")

    def compile(self, request):
        raise UnavailableError("the toy backend has no compiler")

    def inspect(self, image):
        if image != IMAGE:
            raise CompileError("this is not the toy backend's image")
        return ImageContents(kernels={"iota": ((0, 8), (8, 4))}, variables={})


class ToyDriver:
    def __init__(self, index, backend_name="toy", capabilities=CAPABILITIES):
        properties = DeviceProperties(
            warp_size=32,
            multiprocessor_count=1,
            max_threads_per_block=64,
            max_threads_per_multiprocessor=64,
            max_block=(64, 1, 1),
            max_grid=(1024, 1, 1),
            max_threads_per_axis=65536,
            max_shared_bytes=0,
            total_memory_bytes=MEMORY_BYTES,
        )
        self.info = DeviceInfo(
            name=f"Toy device {index}",
            target=backend_name,
            properties=properties,
            capabilities=capabilities,
            default_stream=0,
            dlpack_device_types=(12, 1, 1),
        )
        self._index = index
        self._blocks = {}
        self._event_times = {}
        self._handles = itertools.count(1)

    def memory_info(self):
        used = sum(len(buffer) for buffer, _ in self._blocks.values())
        return MEMORY_BYTES - used, MEMORY_BYTES

    def allocate(self, nbytes, kind):
        if nbytes > self.memory_info()[0]:
            raise OutOfMemoryError(f"the toy device has no room for {nbytes} bytes")
        buffer = ctypes.create_string_buffer(nbytes + 255)
        address = (ctypes.addressof(buffer) + 255) & ~255
        self._blocks[address] = (buffer, kind)
        return address

    def free(self, address, kind):
        del self._blocks[address]

    def pointer_info(self, address):
        for start, (buffer, kind) in list(self._blocks.items()):
            if start <= address < start + len(buffer) - 255:
                return PointerInfo(kind, self._index)
        return None

    def copy(self, destination, source, nbytes, stream):
        ctypes.memmove(destination, source, nbytes)

    def set_bytes(self, address, value, nbytes, stream):
        ctypes.memset(address, value, nbytes)

    def create_stream(self, priority, blocking):
        return next(self._handles)

    def destroy_stream(self, stream):
        pass

    def stream_done(self, stream):
        return True

    def stream_wait_event(self, stream, event):
        pass

    def create_event(self, timing):
        return next(self._handles)

    def destroy_event(self, event):
        self._event_times.pop(event, None)

    def record_event(self, event, stream):
        self._event_times[event] = time.perf_counter()

    def event_done(self, event):
        return True

    def elapsed_ms(self, start, end):
        return (self._event_times[end] - self._event_times[start]) * 1000

    def synchronize(self):
        pass

    def load_module(self, image):
        ToyCompiler().inspect(image)
        return next(self._handles)

    def unload_module(self, module):
        pass

    def get_function(self, module, symbol):
        if symbol != "iota":
            raise KeyError(symbol)
        return FunctionInfo(handle=1, max_threads_per_block=64, static_shared_bytes=0)

    def get_variable(self, module, symbol):
        raise KeyError(symbol)

    def allow_shared_bytes(self, function, nbytes):
        pass

    def launch(self, function, grid, block, shared_bytes, stream, params):
        arguments = (ctypes.c_void_p * 2).from_address(params)
        out = ctypes.POINTER(ctypes.c_int).from_address(arguments[0])
        first = ctypes.c_int.from_address(arguments[1]).value
        for thread in range(grid[0] * block[0]):
            out[thread] = first + thread


backend = ToyBackend()
