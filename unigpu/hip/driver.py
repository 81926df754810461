"""HIP's names, and the calls in which it differs from CUDA."""

from __future__ import annotations

import ctypes
import time
from typing import Any

from unigpu._vendor.api import Api, Names
from unigpu._vendor.driver import VendorDriver
from unigpu.backend import Dim3, MemoryKind, PointerInfo
from unigpu.backend.errors import DriverError, UnsupportedError
from unigpu.hip.spare_streams import SpareStreams

NAMES = Names(
    backend="hip",
    prefix="hip",
    calls={
        "CtxEnablePeerAccess": "hipDeviceEnablePeerAccess",
        "CtxGetCurrent": "hipGetDevice",
        "CtxGetStreamPriorityRange": "hipDeviceGetStreamPriorityRange",
        "CtxSetCurrent": "hipSetDevice",
        "CtxSynchronize": "hipDeviceSynchronize",
        "DeviceGetCount": "hipGetDeviceCount",
        "EventCreate": "hipEventCreateWithFlags",
        "LaunchKernel": "hipModuleLaunchKernel",
        "MemAlloc": "hipMalloc",
        "MemAllocManaged": "hipMallocManaged",
        "MemFree": "hipFree",
        "MemFreeHost": "hipHostFree",
        "MemHostAlloc": "hipHostMalloc",
        "MemHostGetDevicePointer": "hipHostGetDevicePointer",
        "MemHostRegister": "hipHostRegister",
        "MemHostUnregister": "hipHostUnregister",
    },
    status_type="hipError_t",
    device_attribute_type="hipDeviceAttribute_t",
    function_attribute_type="hipFunction_attribute",
    not_ready="hipErrorNotReady",
    not_found="hipErrorNotFound",
    blocked_by_capture="hipErrorStreamCaptureImplicit",
    out_of_memory="hipErrorOutOfMemory",
    peer_access_already_enabled="hipErrorPeerAccessAlreadyEnabled",
    bad_image=frozenset(
        {
            "hipErrorInvalidImage",
            "hipErrorInvalidKernelFile",
            "hipErrorNoBinaryForGpu",
            "hipErrorSharedObjectInitFailed",
            "hipErrorSharedObjectSymbolNotFound",
        }
    ),
    faults={
        "hipErrorAssert": "failed an assertion",
        "hipErrorECCNotCorrectable": "met an uncorrectable memory error",
        "hipErrorIllegalAddress": "used an invalid address",
        "hipErrorLaunchFailure": "trapped or faulted",
        "hipErrorLaunchTimeOut": "ran for longer than the system allows",
    },
    warp_size="hipDeviceAttributeWarpSize",
    multiprocessor_count="hipDeviceAttributeMultiprocessorCount",
    max_threads_per_block="hipDeviceAttributeMaxThreadsPerBlock",
    max_threads_per_multiprocessor="hipDeviceAttributeMaxThreadsPerMultiProcessor",
    max_block="hipDeviceAttributeMaxBlockDim",
    max_grid="hipDeviceAttributeMaxGridDim",
    max_shared_bytes="hipDeviceAttributeMaxSharedMemoryPerBlock",
    function_max_threads="HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
    function_shared_bytes="HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
    function_local_bytes="HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES",
    function_registers="HIP_FUNC_ATTRIBUTE_NUM_REGS",
)

_MEMORY_KINDS: dict[str, MemoryKind] = {
    "hipMemoryTypeDevice": "device",
    "hipMemoryTypeHost": "pinned",
    "hipMemoryTypeManaged": "managed",
}
_HAS_PCIE_ATOMICS = "hipDeviceAttributeHostNativeAtomicSupported"
_POLL_SECONDS = 0.001


class HipApi(Api):
    """HIP's errors outlast the call that met them."""

    def forget_error(self) -> None:
        """HIP keeps each thread's last error, and PyTorch reads it after its own launches."""
        self.bindings.hipGetLastError()

    def has_lost_every_device(self) -> bool:
        """After an error in any queue, ROCm 7 fails even this call, which asks no GPU."""
        return bool(self.bindings.hipGetDevice()[0])


class HipDriver(VendorDriver):
    """One AMD GPU."""

    _default_stream = 0
    _dlpack_device_types = (10, 11, 11)  # DLPack has no number for ROCm's managed memory.
    _max_threads_per_axis = 2**32 - 1  # A dispatch packet counts them in 32 bits.

    def __init__(self, api: Api, index: int, capabilities: frozenset[str]) -> None:
        super().__init__(api, index, index, capabilities)
        self._spares_by_sort: dict[tuple[int, int], SpareStreams] = {}
        self._spares_by_stream: dict[int, SpareStreams] = {}
        self._default_stream_mark = self.create_event(timing=True)
        self._default_stream_was_busy = False

    def pointer_info(self, address: int) -> PointerInfo | None:
        # ROCm versions differ over whether ordinary memory is an error or a type of its own.
        found = self._call("PointerGetAttributes", address, accept="hipErrorInvalidValue")
        if found is None or found.type.name not in _MEMORY_KINDS:
            return None
        kind = "managed" if found.isManaged else _MEMORY_KINDS[found.type.name]
        return PointerInfo(kind, found.device)

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        any_direction = self._api.bindings.hipMemcpyKind.hipMemcpyDefault
        self._call("MemcpyAsync", destination, source, nbytes, any_direction, stream)

    def export_memory(self, address: int) -> bytes:
        try:
            return super().export_memory(address)
        except DriverError as error:
            if error.name != "hipErrorInvalidValue":
                raise
            raise UnsupportedError(
                f"{error}. Linux's own amdgpu driver lacks ROCm's older way to share memory: "
                "start every process with HSA_ENABLE_IPC_MODE_LEGACY=0."
            ) from error

    def destroy_stream(self, stream: int) -> None:
        self._spares_by_stream[stream].add(stream)

    def stream_done(self, stream: int) -> bool:
        """Each query of the default stream queues a wait for the blocking streams that are busy.

        Polling would fill its queue and then block, so an event stands in until that work is done.
        """
        if stream != self._default_stream:
            return super().stream_done(stream)
        if self._default_stream_was_busy and not self.event_done(self._default_stream_mark):
            return False
        is_done = super().stream_done(stream)
        if not is_done:
            self.record_event(self._default_stream_mark, stream)
        self._default_stream_was_busy = not is_done
        return is_done

    def stream_wait_event(self, stream: int, event: int) -> None:
        # HIP refuses while the event's stream is being captured, even if the event is older.
        refused = "hipErrorStreamCaptureIsolation"
        if self._call("StreamWaitEvent", stream, event, 0, accept=refused) is None:
            while not self.event_done(event):
                time.sleep(_POLL_SECONDS)

    def create_event(self, timing: bool) -> int:
        """`event_done` needs the timing, and the runtime stamps every event's time anyway."""
        return super().create_event(timing=True)

    def event_done(self, event: int) -> bool:
        """Asks for the time from the event to itself, which looks only at the event.

        `hipEventQuery` also looks at the event's stream. It writes to freed memory if another
        library has destroyed that stream, and spoils any capture that has begun there since.
        """
        try:
            return self._query("EventElapsedTime", event, event)
        except DriverError as error:
            if error.name not in ("hipErrorInvalidHandle", "hipErrorInvalidResourceHandle"):
                raise
        return super().event_done(event)  # It was never recorded, and so has no stream.

    def allow_shared_bytes(self, function: int, nbytes: int) -> None:
        """All of it is allowed from the start."""

    def launch_error(self, code: int) -> Exception:
        error = super().launch_error(code)
        if (
            isinstance(error, DriverError)
            and error.name == "hipErrorIllegalState"
            and not self._api.device_attribute(_HAS_PCIE_ATOMICS, self._index)
        ):
            return UnsupportedError(
                f"{error}. A kernel that calls printf, assert or malloc needs PCIe atomics, which "
                f"hip:{self._index} lacks in this slot or virtual machine. Remove those calls; "
                "defining NDEBUG removes assert."
            )
        return error

    def flush_output(self) -> None:
        """The runtime prints while a kernel runs."""

    def add_launch(
        self, graph: int, function: int, grid: Dim3, block: Dim3, shared_bytes: int, params: int
    ) -> None:
        node = self._api.bindings.hipKernelNodeParams()
        node.func, node.sharedMemBytes, node.kernelParams = function, shared_bytes, params
        node.gridDim.x, node.gridDim.y, node.gridDim.z = grid
        node.blockDim.x, node.blockDim.y, node.blockDim.z = block
        self._add_node(graph, "GraphAddKernelNode", node)

    def add_copy(self, graph: int, destination: int, source: int, nbytes: int) -> None:
        any_direction = self._api.bindings.hipMemcpyKind.hipMemcpyDefault
        self._add_node(graph, "GraphAddMemcpyNode1D", destination, source, nbytes, any_direction)

    def add_fill(self, graph: int, address: int, value: int, width: int, count: int) -> None:
        node = self._api.bindings.hipMemsetParams()
        node.dst, node.value, node.elementSize = address, value, width
        node.width, node.height = count, 1
        self._add_node(graph, "GraphAddMemsetNode", node)

    def _new_stream(self, flags: int, priority: int) -> int:
        spares = self._spares_by_sort.setdefault((flags, priority), SpareStreams(self.stream_done))
        stream = spares.take() or super()._new_stream(flags, priority)
        self._spares_by_stream[stream] = spares
        return stream

    def _node_list(self, nodes: list[Any]) -> Any:
        return (ctypes.c_void_p * len(nodes))(*map(int, nodes)) if nodes else None

    def _name(self) -> str:
        # The runtime takes marketing names from a table, which lacks the newest GPUs.
        return str(self._api.call("DeviceGetName", 256, self._index)) or "AMD GPU"

    def _architecture(self) -> str:
        return str(self._api.call("GetDeviceProperties", self._index).gcnArchName)

    def _load_image(self, image: bytes) -> int:
        try:
            return int(self._call("ModuleLoadData", image))
        except DriverError as error:
            advice = "Compile it for that target. AMD_LOG_LEVEL=1 makes the runtime say more."
            raise self._refusal(error, advice) from None

    def _new_ipc_handle(self) -> Any:
        return self._api.bindings.hipIpcMemHandle_st()

    def _ipc_handle_address(self, handle: Any) -> int:
        return int(handle)
