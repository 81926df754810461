"""Finds AMD's runtime and asks it what its devices can do."""

from __future__ import annotations

from unigpu._lazy import importing
from unigpu._vendor.api import Api
from unigpu._vendor.plugin import Findings, VendorBackend
from unigpu.backend import Compiler, Driver
from unigpu.backend.errors import DriverError, UnavailableError
from unigpu.hip import libraries
from unigpu.hip.driver import NAMES, HipApi, HipDriver


class HipBackend(VendorBackend):
    """AMD GPUs."""

    _vendor = "AMD"
    _device_nodes = ("kfd", "dri/renderD*")
    _visibility_variables = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

    def compiler(self, architecture: str, options: frozenset[str]) -> Compiler:
        with importing():
            from unigpu.hip.compiler import HipCompiler

        return HipCompiler(architecture)

    def _start(self, findings: Findings) -> tuple[Api, int]:
        runtime = libraries.load("amdhip64")
        findings.libraries["amdhip64"] = runtime.path
        api = HipApi(NAMES, libraries.bindings(), runtime.symbols)
        try:
            count = api.call("DeviceGetCount", accept="hipErrorNoDevice") or 0
        except DriverError as error:
            raise UnavailableError(
                f"{error.call} failed with {error.name}. Check that `rocminfo` works."
            ) from error
        if count:  # With none, this call fails too.
            major, rest = divmod(api.call("RuntimeGetVersion"), 10_000_000)
            findings.versions["hip"] = f"{major}.{rest // 100_000}.{rest % 100_000}"
        return api, int(count)

    def _device_capabilities(self, api: Api, index: int) -> set[str]:
        found = {
            "managed_memory": api.device_attribute("hipDeviceAttributeManagedMemory", index),
            "pin": api.device_attribute("hipDeviceAttributeCanMapHostMemory", index),
            "ipc": api.has("IpcOpenMemHandle"),
        }
        return {capability for capability, is_there in found.items() if is_there}

    def _compiler_capabilities(self, api: Api, index: int, findings: Findings) -> set[str]:
        with importing():
            from unigpu.hip.compiler import locate

        paths, versions = locate()
        findings.libraries.update(paths)
        findings.versions.update(versions)
        return {"compile", "linking"}  # A link is one more compile.

    def _open(self, api: Api, index: int, capabilities: frozenset[str]) -> Driver:
        return HipDriver(api, index, capabilities)
