"""One CUDA or HIP C++ kernel, with the same answer on NVIDIA, on AMD and with no GPU."""

from unigpu._runtime.config import Config, configure
from unigpu.backend.errors import (
    CheckError,
    ClosedError,
    CompileError,
    DeviceLostError,
    DriverError,
    Error,
    ForkError,
    KernelError,
    NoGPUWarning,
    OutOfMemoryError,
    PortabilityWarning,
    UnavailableError,
    UnsupportedError,
)
from unigpu.backend.plugin import Probe
from unigpu.backend.registry import probe

__version__ = "0.1.0"

__all__ = [
    "CheckError",
    "ClosedError",
    "CompileError",
    "Config",
    "DeviceLostError",
    "DriverError",
    "Error",
    "ForkError",
    "KernelError",
    "NoGPUWarning",
    "OutOfMemoryError",
    "PortabilityWarning",
    "Probe",
    "UnavailableError",
    "UnsupportedError",
    "configure",
    "probe",
]
