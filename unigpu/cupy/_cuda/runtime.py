"""`cupy.cuda.runtime`. Its copies are done at once, which a correct program cannot tell."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigpu.cupy import _catalog
from unigpu.cupy._cuda import devices, memory, pinned, streams
from unigpu.cupy._cuda.errors import INVALID_HANDLE, INVALID_VALUE, CUDARuntimeError
from unigpu.cupy._device import device, wait_for_launches
from unigpu.cupy._missing import lacking

_VERSION = 12090
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3
_NON_BLOCKING, _DISABLE_TIMING = 1, 2
_NOT_READY = 600
_MEMORY_TYPES = {None: 0, "pinned": 1, "device": 2, "managed": 2}
_held: dict[tuple[type, int], Any] = {}
"""What the program knows only by a number, and must give back itself."""

is_hip = property(lambda module: device().backend == "hip")


def _hold(obj: Any) -> int:
    if obj.ptr:
        _held[type(obj), obj.ptr] = obj
    return int(obj.ptr)


def _find(kind: type, handle: int) -> Any:
    if (kind, handle) not in _held:
        status = INVALID_HANDLE if kind in (streams.Stream, streams.Event) else INVALID_VALUE
        raise CUDARuntimeError(status, f"{handle:#x} is no {kind.__name__} that the runtime made")
    return _held[kind, handle]


def _give_back(kind: type, handle: int) -> None:
    if handle:
        _find(kind, handle)
        del _held[kind, handle]


def runtimeGetVersion() -> int:
    return _VERSION


driverGetVersion = get_local_runtime_version = get_build_version = runtimeGetVersion


def getVersion() -> tuple[int, int]:
    """NVRTC's."""
    return _VERSION // 1000, _VERSION % 1000 // 10


def getDeviceCount() -> int:
    return 1


def getDevice() -> int:
    return 0


def setDevice(device: int) -> None:
    devices.check_id(device)


def deviceSynchronize() -> None:
    wait_for_launches()


def deviceCanAccessPeer(device: int, peerDevice: int) -> int:
    devices.check_id(device or peerDevice)
    return 0


def deviceGetAttribute(attrib: int, device: int) -> int:
    known = _catalog.modules()["cupy.cuda.runtime"]
    for name, value in devices.Device(device).attributes.items():
        if f"= {attrib}" in (known.get(f"cudaDevAttr{name}"), known.get(f"deviceAttribute{name}")):
            return value
    raise lacking(f"the device's attribute {attrib}")


def getDeviceProperties(device_id: int) -> dict[str, Any]:
    facts, dev = devices.Device(device_id).attributes, device()
    renamed = {
        "ComputeCapabilityMajor": "major",
        "ComputeCapabilityMinor": "minor",
        "MaxSharedMemoryPerBlock": "sharedMemPerBlock",
        "MaxSharedMemoryPerBlockOptin": "sharedMemPerBlockOptin",
        "MaxSharedMemoryPerMultiprocessor": "sharedMemPerMultiprocessor",
        "MaxRegistersPerBlock": "regsPerBlock",
        "MaxRegistersPerMultiprocessor": "regsPerMultiprocessor",
        "TotalConstantMemory": "totalConstMem",
    }
    return devices.Facts(
        {renamed.get(k, k[0].lower() + k[1:]): v for k, v in facts.items() if "Dim" not in k},
        name=dev.name.encode(),
        totalGlobalMem=memGetInfo()[1],
        maxThreadsDim=dev.properties.max_block,
        maxGridSize=dev.properties.max_grid,
    )


def memGetInfo() -> tuple[int, int]:
    return devices.Device().mem_info


def malloc(size: int) -> int:
    return _hold(memory.Memory(size))


def mallocManaged(size: int, flags: int = 1) -> int:
    return malloc(size)


def mallocAsync(size: int, stream: int) -> int:
    return malloc(size)


def free(ptr: int) -> None:
    _give_back(memory.Memory, ptr)


def freeAsync(ptr: int, stream: int) -> None:
    free(ptr)


def hostAlloc(size: int, flags: int) -> int:
    return _hold(pinned.PinnedMemory(size))


def freeHost(ptr: int) -> None:
    wait_for_launches()
    _give_back(pinned.PinnedMemory, ptr)


class _Registration:
    def __init__(self, ptr: int, size: int) -> None:
        self.ptr, self.block = ptr, device().pin(memory.bytes_at(ptr, size))
        self.block.__enter__()


def hostRegister(ptr: int, size: int, flags: int) -> None:
    _hold(_Registration(ptr, size))


def hostUnregister(ptr: int) -> None:
    _find(_Registration, ptr).block.__exit__(None, None, None)
    _give_back(_Registration, ptr)


def pointerGetAttributes(ptr: int) -> SimpleNamespace:
    kind = device().pointer_kind(ptr)
    return SimpleNamespace(
        device=0 if kind else -2,
        devicePointer=ptr if kind else 0,
        hostPointer=ptr if kind in (None, "pinned") else 0,
        type=_MEMORY_TYPES[kind],
    )


def _rows(address: int, pitch: int, width: int, height: int, on_device: bool) -> NDArray[np.uint8]:
    if width > pitch or min(width, height) < 0 or (width and height and not address):
        raise CUDARuntimeError(INVALID_VALUE, f"{height} rows of {width} bytes at {address:#x}")
    nbytes = (height - 1) * pitch + width if width and height else 0
    if nbytes and (on_device or device().pointer_kind(address)):
        memory.require_shared(address)
        memory.require_shared(address + nbytes - 1)
    whole = memory.host_bytes(address, nbytes)
    return np.ndarray((height, width), np.uint8, whole.data, 0, (pitch, 1)) if nbytes else whole


def memcpy2D(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int
) -> None:
    source = _rows(src, spitch, width, height, kind in (_DEVICE_TO_HOST, _DEVICE_TO_DEVICE))
    _rows(dst, dpitch, width, height, kind in (_HOST_TO_DEVICE, _DEVICE_TO_DEVICE))[...] = source


def memcpy2DAsync(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int, stream: int
) -> None:
    streams.stream_at(stream)
    memcpy2D(dst, dpitch, src, spitch, width, height, kind)


def memcpy(dst: int, src: int, size: int, kind: int) -> None:
    memcpy2D(dst, size, src, size, size, 1, kind)


def memcpyAsync(dst: int, src: int, size: int, kind: int, stream: int) -> None:
    memcpy2DAsync(dst, size, src, size, size, 1, kind, stream)


def memset(ptr: int, value: int, size: int) -> None:
    _rows(ptr, size, size, 1, True).fill(value & 0xFF)


def memsetAsync(ptr: int, value: int, size: int, stream: int) -> None:
    streams.stream_at(stream)
    memset(ptr, value, size)


def streamCreateWithPriority(flags: int, priority: int) -> int:
    return _hold(streams.Stream(non_blocking=bool(flags & _NON_BLOCKING), priority=priority))


def streamCreateWithFlags(flags: int) -> int:
    return streamCreateWithPriority(flags, 0)


def streamCreate() -> int:
    return streamCreateWithFlags(0)


def streamDestroy(stream: int) -> None:
    _give_back(streams.Stream, stream)


def streamSynchronize(stream: int) -> None:
    streams.stream_at(stream).synchronize()


def streamQuery(stream: int) -> int:
    return 0 if streams.stream_at(stream).done else _NOT_READY


def streamIsCapturing(stream: int) -> bool:
    return streams.stream_at(stream).is_capturing()


def streamWaitEvent(stream: int, event: int, flags: int = 0) -> None:
    streams.stream_at(stream).wait_event(streams.event_at(event))


def eventCreateWithFlags(flags: int) -> int:
    return _hold(streams.Event(disable_timing=bool(flags & _DISABLE_TIMING)))


def eventCreate() -> int:
    return eventCreateWithFlags(0)


def eventDestroy(event: int) -> None:
    _give_back(streams.Event, event)


def eventRecord(event: int, stream: int) -> None:
    streams.event_at(event).record(streams.stream_at(stream))


def eventSynchronize(event: int) -> None:
    streams.event_at(event).synchronize()


def eventQuery(event: int) -> int:
    return 0 if streams.event_at(event).done else _NOT_READY


def eventElapsedTime(start: int, end: int) -> float:
    return streams.get_elapsed_time(streams.event_at(start), streams.event_at(end))
