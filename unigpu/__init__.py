"""One CUDA or HIP C++ kernel, with the same answer on NVIDIA, on AMD and with no GPU."""

import importlib as _importlib
import typing as _typing

from unigpu import _reduction  # noqa: F401 (it installs the engine that copies between layouts)
from unigpu._compiler.binary import Binary
from unigpu._compiler.offline import compile, link
from unigpu._runtime.array import Array
from unigpu._runtime.config import Config, configure
from unigpu._runtime.device import Device
from unigpu._runtime.importing import from_dlpack
from unigpu._runtime.kernel import Kernel
from unigpu._runtime.module import Module
from unigpu._runtime.profiling import profiler_range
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

# Each of these would add several milliseconds to `import unigpu`, so it waits for its first use.
_DEFERRED = {
    "Executor": "unigpu._tasks.executor",
    "RedOpDesc": "unigpu._reduction.descriptor",
    "ReductionOp": "unigpu._reduction.operator",
    "Task": "unigpu._tasks.task",
    "reduction": "unigpu._reduction.operator",
    "register_reduction": "unigpu._reduction.registration",
}

if _typing.TYPE_CHECKING:
    from unigpu._reduction.descriptor import RedOpDesc
    from unigpu._reduction.operator import ReductionOp, reduction
    from unigpu._reduction.registration import register_reduction
    from unigpu._tasks.executor import Executor
    from unigpu._tasks.task import Task
else:

    def __getattr__(name):
        if name not in _DEFERRED:
            raise AttributeError(f"module 'unigpu' has no attribute {name!r}")
        value = globals()[name] = getattr(_importlib.import_module(_DEFERRED[name]), name)
        return value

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
    "profiler_range",
    "reduction",
    "register_reduction",
    "set_task_ctxsync_required",
    "stream_aware",
    "task_stream",
]
