"""CUDA's names, and the calls in which it differs from HIP."""

from __future__ import annotations

import re
import threading
from pathlib import Path
from typing import Any

from unigpu._vendor.api import Api, Names
from unigpu._vendor.driver import QUEUE_CALLS, VendorDriver
from unigpu.backend import Dim3, PointerInfo, TextureFormat, elf
from unigpu.backend.errors import DriverError
from unigpu.cuda.captures import CaptureWatcher
from unigpu.cuda.textures import CudaTextures

NAMES = Names(
    backend="cuda",
    prefix="cu",
    calls={"GraphInstantiateWithFlags": "cuGraphInstantiate"},
    status_type="CUresult",
    device_attribute_type="CUdevice_attribute",
    function_attribute_type="CUfunction_attribute",
    not_ready="CUDA_ERROR_NOT_READY",
    not_found="CUDA_ERROR_NOT_FOUND",
    blocked_by_capture="CUDA_ERROR_STREAM_CAPTURE_IMPLICIT",
    out_of_memory="CUDA_ERROR_OUT_OF_MEMORY",
    peer_access_already_enabled="CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED",
    bad_image=frozenset(
        {
            "CUDA_ERROR_INVALID_IMAGE",
            "CUDA_ERROR_INVALID_PTX",
            "CUDA_ERROR_INVALID_SOURCE",
            "CUDA_ERROR_JIT_COMPILATION_DISABLED",
            "CUDA_ERROR_JIT_COMPILER_NOT_FOUND",
            "CUDA_ERROR_NO_BINARY_FOR_GPU",
            "CUDA_ERROR_NOT_FOUND",
            "CUDA_ERROR_SHARED_OBJECT_INIT_FAILED",
            "CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND",
            "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        }
    ),
    faults={
        "CUDA_ERROR_ASSERT": "failed an assertion",
        "CUDA_ERROR_CONTAINED": "made a bad access to a peer's memory",
        "CUDA_ERROR_ECC_UNCORRECTABLE": "met an uncorrectable memory error",
        "CUDA_ERROR_HARDWARE_STACK_ERROR": "overflowed or damaged its stack",
        "CUDA_ERROR_ILLEGAL_ADDRESS": "used an invalid address",
        "CUDA_ERROR_ILLEGAL_INSTRUCTION": "ran an illegal instruction",
        "CUDA_ERROR_INVALID_ADDRESS_SPACE": "used an address of the wrong kind of memory",
        "CUDA_ERROR_INVALID_PC": "jumped to an invalid address",
        "CUDA_ERROR_LAUNCH_FAILED": "trapped or faulted",
        "CUDA_ERROR_LAUNCH_TIMEOUT": "ran for longer than the system allows",
        "CUDA_ERROR_MISALIGNED_ADDRESS": "used a misaligned address",
        "CUDA_ERROR_TENSOR_MEMORY_LEAK": "ended without freeing its tensor memory",
    },
    warp_size="CU_DEVICE_ATTRIBUTE_WARP_SIZE",
    multiprocessor_count="CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
    max_threads_per_block="CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
    max_threads_per_multiprocessor="CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR",
    max_block="CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_",
    max_grid="CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_",
    max_shared_bytes="CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    function_max_threads="CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
    function_shared_bytes="CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
    function_local_bytes="CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES",
    function_registers="CU_FUNC_ATTRIBUTE_NUM_REGS",
)

_MEMORY_TYPE_HOST = 1
_HOST_REGISTER_READ_ONLY = 8
_CAN_REGISTER_READ_ONLY = "CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED"
_LOG_BYTES = 1 << 16
_MAX_QUOTED_LINES = 10


def compute_capability(api: Api, index: int) -> int:
    """90 for sm_90."""
    major = api.device_attribute("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR", index)
    minor = api.device_attribute("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR", index)
    return 10 * major + minor


def version_text(version: int) -> str:
    """12.9 for the driver's 12090."""
    return f"{version // 1000}.{version % 1000 // 10}"


class CudaDriver(VendorDriver):
    """One NVIDIA GPU, in the context that was current when it was opened or the primary one."""

    # CU_STREAM_LEGACY. An environment variable can make the bindings read 0 as the thread's stream.
    _default_stream = 1
    _dlpack_device_types = (2, 3, 13)
    _max_threads_per_axis = (2**31 - 1) * 1024
    _queue_calls = QUEUE_CALLS | {"copy": "MemcpyAsync"}

    def __init__(self, api: Api, index: int, capabilities: frozenset[str]) -> None:
        super().__init__(api, index, _find_context(api, index), capabilities)
        self._shared_limit_lock = threading.Lock()
        self._captures = CaptureWatcher(self._context)
        self._textures = CudaTextures(self._context, api.bindings)
        self._may_print = False

    def pointer_info(self, address: int) -> PointerInfo | None:
        attribute = self._api.bindings.CUpointer_attribute
        wanted = [
            attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            attribute.CU_POINTER_ATTRIBUTE_IS_MANAGED,
            attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        ]
        values = self._call("PointerGetAttributes", len(wanted), wanted, address)
        memory_type, is_managed, index = map(int, values)
        if not memory_type:
            return None
        if is_managed:
            return PointerInfo("managed", index)
        return PointerInfo("pinned" if memory_type == _MEMORY_TYPE_HOST else "device", index)

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        self._call("MemcpyAsync", destination, source, nbytes, stream or self._default_stream)

    def event_done(self, event: int) -> bool:
        if not super().event_done(event):
            return False
        self._call("EventSynchronize", event)  # Returns at once, and flushes the kernels' printf.
        return True

    def flush_output(self) -> None:
        """Any wait flushes printf, even one for an event that was never recorded.

        It adds a tenth to a short kernel's round trip, so it is left out if no module can print.
        """
        if self._may_print:
            unrecorded = self.create_event(timing=False)
            try:
                self._call("EventSynchronize", unrecorded)
            finally:
                self.destroy_event(unrecorded)

    def watch_capture(self, stream: int) -> int:
        return self._captures.watch(stream)

    def is_capture_gone(self, capture: int) -> bool:
        return self._captures.is_gone(capture)

    def create_texture(self, texture_format: TextureFormat) -> int:
        return self._textures.create(texture_format)

    def fill_texture(self, texture: int, source: int, stream: int) -> None:
        self._textures.fill(texture, source, stream or self._default_stream)

    def destroy_texture(self, texture: int) -> None:
        self._textures.destroy(texture)

    def add_launch(
        self, graph: int, function: int, grid: Dim3, block: Dim3, shared_bytes: int, params: int
    ) -> None:
        node = self._api.bindings.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.sharedMemBytes, node.kernelParams = function, shared_bytes, params
        node.gridDimX, node.gridDimY, node.gridDimZ = grid
        node.blockDimX, node.blockDimY, node.blockDimZ = block
        self._add_node(graph, "GraphAddKernelNode", node)

    def add_copy(self, graph: int, destination: int, source: int, nbytes: int) -> None:
        node = self._api.bindings.CUDA_MEMCPY3D()
        node.srcMemoryType = self._api.bindings.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        node.dstMemoryType = self._api.bindings.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        node.dstDevice, node.srcDevice = destination, source
        node.WidthInBytes, node.Height, node.Depth = nbytes, 1, 1
        self._add_node(graph, "GraphAddMemcpyNode", node, self._context.handle)

    def add_fill(self, graph: int, address: int, value: int, width: int, count: int) -> None:
        node = self._api.bindings.CUDA_MEMSET_NODE_PARAMS()
        node.dst, node.value, node.elementSize = address, value, width
        node.width, node.height = count, 1
        self._add_node(graph, "GraphAddMemsetNode", node, self._context.handle)

    def allow_shared_bytes(self, function: int, nbytes: int) -> None:
        limit = "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
        with self._shared_limit_lock:  # Lowering the limit would fail another thread's launch.
            if nbytes > self._function_attribute(function, limit):
                attribute = self._api.function_attribute(limit)
                self._call("FuncSetAttribute", function, attribute, nbytes)

    def parameter_layout(self, function: int) -> tuple[tuple[int, int], ...] | None:
        if not self._api.has("FuncGetParamInfo"):
            return None
        layout: list[tuple[int, int]] = []
        past_the_end = "CUDA_ERROR_INVALID_VALUE"
        while found := self._call("FuncGetParamInfo", function, len(layout), accept=past_the_end):
            layout.append(found)
        return tuple(layout)

    def _lock_pages(self, address: int, nbytes: int, flags: int) -> None:
        """The driver refuses pages that the process may not write, unless it is told of that."""
        try:
            super()._lock_pages(address, nbytes, flags)
        except DriverError:
            can_lock = self._api.device_attribute(_CAN_REGISTER_READ_ONLY, self._index)
            if not (can_lock and _is_read_only(address)):
                raise
            super()._lock_pages(address, nbytes, flags | _HOST_REGISTER_READ_ONLY)

    def _node_list(self, nodes: list[Any]) -> Any:
        return nodes

    def _name(self) -> str:
        return _text(self._api.call("DeviceGetName", 256, self._index))

    def _architecture(self) -> str:
        return f"sm_{compute_capability(self._api, self._index)}"

    def _load_image(self, image: bytes) -> int:
        # A compressed fatbin could hide its use of vprintf, so only a cubin is taken to be silent.
        self._may_print |= b"vprintf" in image or not image.startswith(elf.MAGIC)
        option = self._api.bindings.CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        buffer = bytearray(_LOG_BYTES)
        try:
            # PTX must end with a NUL, and a bytes object always has one behind its last byte.
            return int(self._call("ModuleLoadDataEx", image, 2, options, [buffer, len(buffer)]))
        except DriverError as error:
            log = _text(buffer)
            driver = f"The driver is for CUDA {version_text(self._api.call('DriverGetVersion'))}."
            details = "\n".join([driver, log, *_offending_lines(image, log)])
            raise self._refusal(error, details, log) from None

    def _new_ipc_handle(self) -> Any:
        return self._api.bindings.CUipcMemHandle()

    def _ipc_handle_address(self, handle: Any) -> int:
        return int(handle.getPtr())


def _find_context(api: Api, index: int) -> int:
    """The context to work in. A primary one is never released, so that it outlives our handles."""
    current = int(api.call("CtxGetCurrent"))
    owner = api.call("CtxGetDevice", accept="CUDA_ERROR_CONTEXT_IS_DESTROYED") if current else None
    if owner is None or int(owner) != index:
        return int(api.call("DevicePrimaryCtxRetain", index))
    # Retaining a primary context that is not active would make a second context on the device.
    _, is_active = api.call("DevicePrimaryCtxGetState", index)
    if is_active and int(api.call("DevicePrimaryCtxRetain", index)) != current:
        api.call("DevicePrimaryCtxRelease", index)
    return current


def _is_read_only(address: int) -> bool:
    """Whether the process may not write there. Kernels must stay able to write wherever it may."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        extent, permissions, *_ = line.split()
        start, end = (int(bound, 16) for bound in extent.split(b"-"))
        if start <= address < end:
            return b"w" not in permissions
    return False


def _offending_lines(ptx: bytes, log: str) -> list[str]:
    """The lines of `ptx` that the assembler's log speaks of."""
    if b"\0" in ptx.rstrip(b"\0"):
        return []  # A fatbin: the numbers are those of PTX that is packed inside it.
    lines = ptx.split(b"\n")
    numbers = sorted({int(number) for number in re.findall(r"\bline (\d+)", log)})
    return [
        f"{number:>5} | {_text(lines[number - 1])}"
        for number in numbers[:_MAX_QUOTED_LINES]
        if 1 <= number <= len(lines)
    ]


def _text(buffer: bytes | bytearray) -> str:
    return buffer.partition(b"\0")[0].decode(errors="replace").strip()
