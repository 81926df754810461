"""One CUDA or HIP C++ kernel, with the same answer on NVIDIA, on AMD and with no GPU."""

from unigpu._compiler.binary import Binary
from unigpu._compiler.offline import compile, link
from unigpu._reduction import RedOpDesc, ReductionOp, reduction, register_reduction
from unigpu._runtime.array import Array
from unigpu._runtime.config import Config, configure
from unigpu._runtime.device import Device
from unigpu._runtime.importing import from_dlpack
from unigpu._runtime.kernel import Kernel
from unigpu._runtime.module import Module
from unigpu._runtime.selection import device, devices
from unigpu._runtime.stream import Event, Stream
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
    "Array",
    "Binary",
    "CheckError",
    "ClosedError",
    "CompileError",
    "Config",
    "Device",
    "DeviceLostError",
    "DriverError",
    "Error",
    "Event",
    "ForkError",
    "Kernel",
    "KernelError",
    "Module",
    "NoGPUWarning",
    "OutOfMemoryError",
    "PortabilityWarning",
    "Probe",
    "RedOpDesc",
    "ReductionOp",
    "Stream",
    "UnavailableError",
    "UnsupportedError",
    "compile",
    "configure",
    "device",
    "devices",
    "from_dlpack",
    "link",
    "probe",
    "reduction",
    "register_reduction",
]
