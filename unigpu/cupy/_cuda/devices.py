"""`cupy.cuda.Device`. There is one, with the number 0, and it is `unigpu.device()`."""

from __future__ import annotations

import functools
import re
from typing import Any, Self

from unigpu.cupy._cuda.errors import INVALID_DEVICE, CUDARuntimeError
from unigpu.cupy._device import device, wait_for_launches
from unigpu.cupy._missing import lacking

# What a device that is not NVIDIA's claims. It leads libraries away from paths with inline PTX.
_OTHER_CAPABILITY = (7, 0)
_DEFAULT_SHARED_BYTES = 48 << 10


def check_id(number: Any) -> None:
    if int(number) != 0:
        raise CUDARuntimeError(INVALID_DEVICE, f"the stand-in has only device 0, not {number}")


def attributes() -> dict[str, int]:
    """By CUDA's names, without `cudaDevAttr`."""
    dev = device()
    limits, nvidia = dev.properties, re.match(r"cuda:sm_(\d+)(\d)", dev.target)
    major, minor = map(int, nvidia.groups()) if nvidia else _OTHER_CAPABILITY
    return {
        "MaxThreadsPerBlock": limits.max_threads_per_block,
        **{f"MaxBlockDim{axis}": most for axis, most in zip("XYZ", limits.max_block, strict=True)},
        **{f"MaxGridDim{axis}": most for axis, most in zip("XYZ", limits.max_grid, strict=True)},
        "MaxSharedMemoryPerBlock": min(limits.max_shared_bytes, _DEFAULT_SHARED_BYTES),
        "MaxSharedMemoryPerBlockOptin": limits.max_shared_bytes,
        "MaxSharedMemoryPerMultiprocessor": limits.max_shared_bytes,
        "WarpSize": limits.warp_size,
        "MultiProcessorCount": limits.multiprocessor_count,
        "MaxThreadsPerMultiProcessor": limits.max_threads_per_multiprocessor,
        "ComputeCapabilityMajor": major,
        "ComputeCapabilityMinor": minor,
        # The same on every NVIDIA GPU that CuPy supports.
        "TotalConstantMemory": 64 << 10,
        "MaxRegistersPerBlock": 64 << 10,
        "MaxRegistersPerMultiprocessor": 64 << 10,
        "TextureAlignment": 512,
        "TexturePitchAlignment": 32,
        "ManagedMemory": 1,
        "UnifiedAddressing": 1,
        "CanMapHostMemory": 1,
        "ConcurrentKernels": 1,
        "MemoryPoolsSupported": 1,
        "PageableMemoryAccess": 0,
        "ComputeMode": 0,
        "Integrated": 0,
    }


class Facts(dict[str, Any]):
    """A GPU has many more, such as its clock rates, for which there is no true answer here."""

    def __missing__(self, key: str) -> Any:
        raise lacking(f"the device's {key!r}")


@functools.total_ordering
class Device:
    def __init__(self, device: Any = None) -> None:
        self.id = 0 if device is None else int(device)

    def __int__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.id == other.id

    def __lt__(self, other: Device) -> bool:
        return self.id < other.id if isinstance(other, Device) else NotImplemented

    def __enter__(self) -> Self:
        return self.use()

    def __exit__(self, *exception: object) -> None:
        """The only device stays the current one."""

    def use(self) -> Self:
        check_id(self.id)
        return self

    def synchronize(self) -> None:
        check_id(self.id)
        wait_for_launches()

    @property
    def attributes(self) -> dict[str, int]:
        check_id(self.id)
        return Facts(attributes())

    @property
    def compute_capability(self) -> str:
        return "{ComputeCapabilityMajor}{ComputeCapabilityMinor}".format_map(self.attributes)

    @property
    def mem_info(self) -> tuple[int, int]:
        check_id(self.id)
        dev = device()
        info, cap = dev.memory_info(), dev._context.config.uvm_mem_size
        if cap is None:
            return info.free_bytes, info.total_bytes
        return min(info.free_bytes, cap - info.managed.used_bytes), min(info.total_bytes, cap)

    def __getattr__(self, name: str) -> Any:
        if name == "pci_bus_id" or re.fullmatch(r"cu\w+_handle", name):
            raise lacking(f"cupy.cuda.Device.{name}")
        raise AttributeError(f"'Device' object has no attribute {name!r}")


def is_available() -> bool:
    return True


def get_device_id() -> int:
    return 0


def get_compute_capability() -> str:
    return Device().compute_capability


def get_cuda_path() -> None:
    """No toolkit takes part, and CuPy gives None when it finds none."""


get_nvcc_path = get_rocm_path = get_hipcc_path = get_cuda_path
