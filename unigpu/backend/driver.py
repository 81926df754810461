"""What a backend implements to drive one device.

Handles and addresses are integers. Arguments arrive validated, and sizes are never zero.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Protocol

MemoryKind = Literal["device", "pinned", "managed"]
Dim3 = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class DeviceProperties:
    """The fixed facts and limits of a device."""

    warp_size: int
    multiprocessor_count: int
    max_threads_per_block: int
    max_threads_per_multiprocessor: int
    max_block: Dim3
    max_grid: Dim3
    max_threads_per_axis: int
    """The most that grid times block may be along one axis."""
    max_shared_bytes: int
    """Static and dynamic shared memory of one block together, once opted into."""
    total_memory_bytes: int


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """What a device is and what it can do."""

    name: str
    target: str
    """`BACKEND[:ARCHITECTURE][+OPTION...]`, such as `cuda:sm_90` or `cpu+warp64`."""
    properties: DeviceProperties
    capabilities: frozenset[str]
    default_stream: int
    dlpack_device_types: tuple[int, int, int]
    """DLPack's numbers for this device's device, pinned and managed memory."""


@dataclass(frozen=True)
class FunctionInfo:
    """A loaded kernel and its own limits."""

    handle: int
    max_threads_per_block: int
    static_shared_bytes: int


@dataclass(frozen=True)
class PointerInfo:
    """Where an address that the backend knows of lies."""

    kind: MemoryKind
    device_index: int


class Driver(Protocol):
    """One open device.

    Every method works from any thread, releases the GIL while it blocks, and leaves the thread's
    current context or device as it found it. Failures are `DriverError`, except where a method
    names another. A kernel's fault is one `KernelError`, from the next query or wait at the
    latest. If it was fatal, every later call raises `DeviceLostError`, except that those which
    free something do nothing.
    """

    @property
    def info(self) -> DeviceInfo: ...

    def memory_info(self) -> tuple[int, int]:
        """Free and total bytes."""

    def allocate(self, nbytes: int, kind: MemoryKind) -> int:
        """An address aligned to 256 bytes, or `OutOfMemoryError`.

        Pinned and managed memory have the same address on the host and on the device.
        """

    def free(self, address: int, kind: MemoryKind) -> None:
        """No queued work uses the memory any more. May wait for the whole device."""

    def pointer_info(self, address: int) -> PointerInfo | None:
        """None for ordinary host memory."""

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        """Queues a copy between ranges that do not overlap, each of any kind or ordinary.

        Ordinary memory must stay valid and unchanged until the stream has passed the copy.
        """

    def set_bytes(self, address: int, value: int, nbytes: int, stream: int) -> None:
        """Queues the filling of a range with one byte."""

    def create_stream(self, priority: int, blocking: bool) -> int:
        """A `blocking` stream is ordered with the default stream both ways.

        A lower priority is more urgent; one beyond the device's range is clamped.
        """

    def destroy_stream(self, stream: int) -> None:
        """Work that is queued on it still completes."""

    def stream_done(self, stream: int) -> bool:
        """Never blocks."""

    def stream_wait_event(self, stream: int, event: int) -> None:
        """Holds later work until the event's latest record, on any device of this backend."""

    def create_event(self, timing: bool) -> int: ...

    def destroy_event(self, event: int) -> None:
        """Streams that wait for it are not affected."""

    def record_event(self, event: int, stream: int) -> None:
        """An event may be recorded again."""

    def event_done(self, event: int) -> bool:
        """Never blocks."""

    def elapsed_ms(self, start: int, end: int) -> float:
        """Both are timing events that are done."""

    def synchronize(self) -> None:
        """Blocks until the device is idle, other libraries' streams included."""

    def load_module(self, image: bytes) -> int:
        """Raises `CompileError` for an image that this device cannot run."""

    def unload_module(self, module: int) -> None:
        """No queued work uses the module any more. May wait for the whole device."""

    def get_function(self, module: int, symbol: str) -> FunctionInfo:
        """Raises `KeyError` if the module has no such kernel."""

    def get_variable(self, module: int, symbol: str) -> tuple[int, int]:
        """The address and the size in bytes, or `KeyError`."""

    def allow_shared_bytes(self, function: int, nbytes: int) -> None:
        """Lets later launches ask for this much dynamic shared memory."""

    def launch(
        self, function: int, grid: Dim3, block: Dim3, shared_bytes: int, stream: int, params: int
    ) -> None:
        """`params` is the address of an array of pointers, one to each argument's value.

        The values are copied before the call returns.
        """
