"""Finds NVIDIA's driver, and checks that the bindings and the compiler fit it."""

from __future__ import annotations

import ctypes
import importlib

from unigpu import _libraries
from unigpu._lazy import importing
from unigpu._vendor.api import Api
from unigpu._vendor.plugin import Findings, VendorBackend
from unigpu.backend import Compiler, Driver
from unigpu.backend.errors import DriverError, UnavailableError
from unigpu.cuda.driver import NAMES, CudaDriver, compute_capability, version_text

_DRIVER = _libraries.Search(("libcuda.so.1",), skips_damaged=True)
_OLDEST_GPU_OF_CUDA_13 = 75

_NEEDED_ATTRIBUTES = {
    # Without concurrent access, touching managed memory while any kernel runs is a crash.
    "managed_memory": ("MANAGED_MEMORY", "CONCURRENT_MANAGED_ACCESS"),
    "pin": ("HOST_REGISTER_SUPPORTED", "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM"),
    "ipc": ("IPC_EVENT_SUPPORTED",),  # NVIDIA's documented test, for memory handles too.
}

_START_UP_FIXES = {
    "CUDA_ERROR_STUB_LIBRARY": "Take the toolkit's `stubs` folder out of LD_LIBRARY_PATH.",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "libcuda and the kernel's module differ: reboot.",
    "CUDA_ERROR_NOT_INITIALIZED": "If this process was forked, start it with `spawn` instead.",
}


class CudaBackend(VendorBackend):
    """NVIDIA GPUs."""

    _vendor = "NVIDIA"
    _device_nodes = ("nvidia[0-9]*",)
    _visibility_variables = ("CUDA_VISIBLE_DEVICES",)

    def compiler(self, architecture: str, options: frozenset[str]) -> Compiler:
        with importing():
            from unigpu.cuda.compiler import CudaCompiler

        return CudaCompiler(architecture)

    def _start(self, findings: Findings) -> tuple[Api, int]:
        api = _load(findings)
        try:
            if api.call("Init", 0, accept="CUDA_ERROR_NO_DEVICE") is None:
                return api, 0
        except DriverError as error:
            fix = _START_UP_FIXES.get(error.name, "Check that `nvidia-smi` works.")
            raise UnavailableError(f"{error.call} failed with {error.name}. {fix}") from error
        return api, int(api.call("DeviceGetCount"))

    def _device_capabilities(self, api: Api, index: int) -> set[str]:
        return {
            capability
            for capability, names in _NEEDED_ATTRIBUTES.items()
            if all(api.device_attribute(f"CU_DEVICE_ATTRIBUTE_{name}", index) for name in names)
        }

    def _compiler_capabilities(self, api: Api, index: int, findings: Findings) -> set[str]:
        with importing():
            from unigpu.cuda.compiler import locate

        gpu = compute_capability(api, index)
        newest = _major(findings.versions["driver"]) if gpu >= _OLDEST_GPU_OF_CUDA_13 else 12
        try:
            libraries, versions = locate()
        except UnavailableError as error:
            # Its advice follows the installed bindings, which may not suit this driver or GPU.
            if f"`{_extra(newest)}`" in str(error):
                raise
            raise UnavailableError(f"NVRTC was not found. {_extra_advice(newest)}") from error
        findings.libraries.update(libraries)
        findings.versions.update(versions)
        if _major(versions["nvrtc"]) > newest:
            raise UnavailableError(
                f"NVRTC {versions['nvrtc']} is too new for sm_{gpu} with a driver for CUDA "
                f"{findings.versions['driver']}. {_extra_advice(newest)}"
            )
        return {"compile", "linking"} if "nvJitLink" in libraries else {"compile"}

    def _open(self, api: Api, index: int, capabilities: frozenset[str]) -> Driver:
        return CudaDriver(api, index, capabilities)


def _load(findings: Findings) -> Api:
    # The driver comes first, so that a machine without one never pays for importing the bindings.
    try:
        path, library = _libraries.load(_DRIVER)
    except OSError as error:
        raise UnavailableError(
            f"NVIDIA's driver library does not load ({error}). Install the driver, or start the "
            "container with its GPUs (`docker run --gpus all`, `apptainer run --nv`)."
        ) from error
    findings.libraries["cuda"] = path
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    driver = findings.versions["driver"] = version_text(version.value)
    if 0 < _major(driver) < 12:
        raise UnavailableError(f"its driver is for CUDA {driver}. Update it to 525 or later.")
    try:
        with importing():
            bindings = importlib.import_module("cuda.bindings.driver")
    except ImportError as error:
        advice = _extra_advice(_major(driver))
        raise UnavailableError(f"cuda-python does not import ({error}). {advice}") from error
    installed = importlib.import_module("cuda.bindings").__version__
    findings.versions["cuda-bindings"] = installed
    if 0 < _major(driver) < _major(installed):
        raise UnavailableError(
            f"cuda-bindings {installed} is too new for the driver, which is for CUDA {driver}. "
            + _extra_advice(_major(driver))
        )
    return Api(NAMES, bindings, library)


def _major(version: str) -> int:
    return int(version.partition(".")[0])


def _extra(major: int) -> str:
    return "cuda13" if major >= 13 else "cuda12"


def _extra_advice(major: int) -> str:
    extra = _extra(major)
    return f"This machine needs unigpu's extra `{extra}`: pip install '.[{extra}]' in its checkout."
