"""One CUDA or HIP C++ kernel, with the same answer on NVIDIA, on AMD and with no GPU."""

import importlib as _importlib
import typing as _typing

from unigpu import _lazy

__version__ = "0.1.0"

# Each name's module is imported on first use, so that `import unigpu` is quick.
_HOMES = {
    "Array": "_runtime.arrays.array",
    "Binary": "_compiler.binary",
    "CheckError": "backend.errors",
    "ClosedError": "backend.errors",
    "CompileError": "backend.errors",
    "Config": "_runtime.config",
    "Device": "_runtime.device",
    "DeviceLostError": "backend.errors",
    "DriverError": "backend.errors",
    "Error": "backend.errors",
    "Event": "_runtime.queue.stream",
    "Executor": "_tasks.executor",
    "ForkError": "backend.errors",
    "Graph": "_runtime.queue.graph",
    "Kernel": "_runtime.code.kernel",
    "KernelError": "backend.errors",
    "Module": "_runtime.code.module",
    "NoGPUWarning": "backend.errors",
    "OutOfMemoryError": "backend.errors",
    "PortabilityWarning": "backend.errors",
    "Probe": "backend.plugin",
    "RedOpDesc": "_operators.descriptor",
    "ReductionOp": "_reduction.operator",
    "Stream": "_runtime.queue.stream",
    "Task": "_tasks.task",
    "Texture": "_runtime.arrays.texture",
    "UnavailableError": "backend.errors",
    "UnsupportedError": "backend.errors",
    "compile": "_compiler.offline",
    "configure": "_runtime.config",
    "device": "_selection",
    "devices": "_selection",
    "from_dlpack": "_selection",
    "link": "_compiler.offline",
    "probe": "backend.registry",
    "profiler_range": "_runtime.profiling",
    "reduction": "_reduction.operator",
    "register_reduction": "_reduction.registration",
    "set_task_ctxsync_required": "_tasks.current",
    "stream_aware": "_tasks.current",
    "task_stream": "_tasks.current",
}

if _typing.TYPE_CHECKING:
    # isort: off
    from unigpu._compiler.binary import Binary as Binary
    from unigpu._compiler.offline import compile as compile, link as link
    from unigpu._operators.descriptor import RedOpDesc as RedOpDesc
    from unigpu._reduction.operator import ReductionOp as ReductionOp, reduction as reduction
    from unigpu._reduction.registration import register_reduction as register_reduction
    from unigpu._runtime.arrays.array import Array as Array
    from unigpu._runtime.arrays.texture import Texture as Texture
    from unigpu._runtime.config import Config as Config, configure as configure
    from unigpu._runtime.device import Device as Device
    from unigpu._selection import from_dlpack as from_dlpack
    from unigpu._runtime.code.kernel import Kernel as Kernel
    from unigpu._runtime.code.module import Module as Module
    from unigpu._runtime.queue.graph import Graph as Graph
    from unigpu._runtime.profiling import profiler_range as profiler_range
    from unigpu._selection import device as device, devices as devices
    from unigpu._runtime.queue.stream import Event as Event, Stream as Stream
    from unigpu._tasks.current import (
        set_task_ctxsync_required as set_task_ctxsync_required,
        stream_aware as stream_aware,
        task_stream as task_stream,
    )
    from unigpu._tasks.executor import Executor as Executor
    from unigpu._tasks.task import Task as Task
    from unigpu.backend.errors import (
        CheckError as CheckError,
        ClosedError as ClosedError,
        CompileError as CompileError,
        DeviceLostError as DeviceLostError,
        DriverError as DriverError,
        Error as Error,
        ForkError as ForkError,
        KernelError as KernelError,
        NoGPUWarning as NoGPUWarning,
        OutOfMemoryError as OutOfMemoryError,
        PortabilityWarning as PortabilityWarning,
        UnavailableError as UnavailableError,
        UnsupportedError as UnsupportedError,
    )
    from unigpu.backend.plugin import Probe as Probe
    from unigpu.backend.registry import probe as probe
else:
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'unigpu' has no attribute {name!r}")
        with _lazy.importing():
            home = _importlib.import_module(f"unigpu.{_HOMES[name]}")
        value = globals()[name] = getattr(home, name)
        return value

    def __dir__():
        return sorted({*globals(), *_HOMES})
