"""What a backend plugin implements. `PROTOCOL_VERSION` numbers this interface."""

from unigpu.backend.compiler import (
    Compiler,
    CompileRequest,
    CompileResult,
    CudaHeaders,
    ImageContents,
    Linking,
)
from unigpu.backend.driver import (
    DeviceInfo,
    DeviceProperties,
    Dim3,
    Driver,
    FunctionInfo,
    MemoryKind,
    PointerInfo,
)
from unigpu.backend.features import (
    Checking,
    HostRegistration,
    Ipc,
    LaunchEntryPoints,
    NativeLaunch,
    ParameterLayouts,
    PeerAccess,
)
from unigpu.backend.plugin import PROTOCOL_VERSION, Backend, Probe

__all__ = [
    "PROTOCOL_VERSION",
    "Backend",
    "Checking",
    "CompileRequest",
    "CompileResult",
    "Compiler",
    "CudaHeaders",
    "DeviceInfo",
    "DeviceProperties",
    "Dim3",
    "Driver",
    "FunctionInfo",
    "HostRegistration",
    "ImageContents",
    "Ipc",
    "LaunchEntryPoints",
    "Linking",
    "MemoryKind",
    "NativeLaunch",
    "ParameterLayouts",
    "PeerAccess",
    "PointerInfo",
    "Probe",
]
