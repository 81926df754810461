"""One CUDA or HIP C++ kernel, with the same answer on NVIDIA, on AMD and with no GPU."""

import typing as _typing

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
from unigpu._tasks.current import set_task_ctxsync_required, stream_aware, task_stream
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

if _typing.TYPE_CHECKING:
    from unigpu._tasks.executor import Executor
    from unigpu._tasks.task import Task
else:

    def __getattr__(name):
        # These two need concurrent.futures, which is slow to import.
        if name in ("Executor", "Task"):
            from unigpu._tasks import executor

            return getattr(executor, name)
        raise AttributeError(f"module 'unigpu' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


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
    "Executor",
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
    "Task",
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
    "set_task_ctxsync_required",
    "stream_aware",
    "task_stream",
]
