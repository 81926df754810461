"""Optional protocols that a `Driver` may also implement."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from unigpu.backend.driver import Dim3, Driver


@dataclass(frozen=True)
class LaunchEntryPoints:
    """Addresses of C functions that return an `int`, which is zero on success."""

    launch: int
    """Has the eleven parameters of `cuLaunchKernel`."""
    get_current: int = 0
    """`(void* out)`: writes up to 8 bytes that name the thread's context. Zero if none is kept."""
    set_current: int = 0
    """`(uintptr_t context)`."""
    context: int = 0
    """What `get_current` writes when this device is current."""


@runtime_checkable
class NativeLaunch(Protocol):
    """Launches that bypass Python."""

    def launch_entry_points(self) -> LaunchEntryPoints: ...

    def launch_error(self, code: int) -> Exception:
        """The exception for what an entry point returned."""


@dataclass(frozen=True, kw_only=True)
class QueueEntryPoints:
    """More functions like those of `LaunchEntryPoints`. Zero leaves each to the `Driver`."""

    copy: int = 0
    """`(uintptr_t destination, uintptr_t source, size_t nbytes, void* stream)`."""
    set_bytes: int = 0
    """`(uintptr_t address, value, size_t nbytes, void* stream)`."""
    set_words: int = 0
    """The same for a count of aligned 32-bit words. The `Driver` has no such method."""
    stream_done: int = 0
    """`(void* stream)`: returns `not_ready` while there is work."""
    not_ready: int = 0
    synchronize: int = 0
    """`()`."""
    is_capturing: int = 0
    """`(void* stream, int* status)`: writes a status that is not zero while another library
    captures a graph from the stream. Returns `blocked_by_capture` if work on the stream would spoil
    the capture of another."""
    blocked_by_capture: int = 0
    exchange_capture_mode: int = 0
    """As `cuThreadExchangeStreamCaptureMode`."""


@runtime_checkable
class NativeQueue(Protocol):
    """Beside `NativeLaunch`: copies, fills and waits that bypass Python."""

    def queue_entry_points(self) -> QueueEntryPoints: ...

    def queue_error(self, entry: str, code: int) -> Exception:
        """The exception for what the entry point with this field's name returned."""

    def flush_output(self) -> None:
        """Shows what kernels have printed. Called after `stream_done` has found a stream idle."""


@runtime_checkable
class Graphs(Protocol):
    """Work that is queued by one call. Without this, a replay queues each command in turn.

    Each node runs after the one that was added before it.
    """

    def create_graph(self) -> int: ...

    def add_launch(
        self, graph: int, function: int, grid: Dim3, block: Dim3, shared_bytes: int, params: int
    ) -> None:
        """As `Driver.launch`."""

    def add_copy(self, graph: int, destination: int, source: int, nbytes: int) -> None:
        """As `Driver.copy`, between memory that the device reaches."""

    def add_fill(self, graph: int, address: int, value: int, width: int, count: int) -> None:
        """`width` is 1 byte, or 4 if the driver has `QueueEntryPoints.set_words`."""

    def finish_graph(self, graph: int) -> None:
        """Called once, after the last node and before the first launch."""

    def launch_graph(self, graph: int, stream: int) -> None:
        """Never called by two threads at once for one graph."""

    def destroy_graph(self, graph: int) -> None:
        """No launch of it is pending. It need not have been finished."""


@runtime_checkable
class CaptureWatching(Protocol):
    """Without this, what another library's graph uses of ours is kept until the process ends."""

    def watch_capture(self, stream: int) -> int:
        """A number for the capture that is going on in the stream, the same until it ends."""

    def is_capture_gone(self, capture: int) -> bool:
        """Whether its graph has ended, with every copy and launch. Never blocks or fails."""


@dataclass(frozen=True, kw_only=True)
class TextureFormat:
    """A texture that `Device.texture` has accepted. Both tuples begin with x."""

    extent: tuple[int, ...]
    dtype: str
    """NumPy's name for one channel."""
    channels: int
    address: tuple[str, ...]
    is_linear: bool
    is_normalized: bool
    is_scaled: bool
    is_fetch_only: bool
    """Whether it is too long for `tex1D`, so that only `tex1Dfetch` reads it."""


@runtime_checkable
class Textures(Protocol):
    """A texture unit. Without this, a texture is device memory that the header's code samples."""

    def create_texture(self, texture_format: TextureFormat) -> int:
        """The value that kernels are given."""

    def fill_texture(self, texture: int, source: int, stream: int) -> None:
        """Queues a copy of the texels, which lie in C order in device memory."""

    def destroy_texture(self, texture: int) -> None:
        """No work that reads it is pending. May wait for the device."""


@runtime_checkable
class LaunchReview(Protocol):
    """For a device that stands in for GPUs, and runs launches that they refuse."""

    def review_launch(self, function: int, threads: int, shared_bytes: int) -> str | None:
        """The text of a `PortabilityWarning`, if any. If None, smaller launches may not be asked.

        A block beyond the kernel's `max_threads_per_block` comes here, and is not refused.
        """


@runtime_checkable
class KernelResources(Protocol):
    """Fills in `Kernel.attributes`."""

    def kernel_resources(self, function: int) -> tuple[int | None, int | None]:
        """Each thread's bytes of local memory, and its registers. None for what is unknown."""


@runtime_checkable
class ParameterLayouts(Protocol):
    """Asked about a kernel whose image does not show its parameters, as a compressed one."""

    def parameter_layout(self, function: int) -> tuple[tuple[int, int], ...] | None:
        """Each parameter's offset and size, or None if the driver is too old to say."""


@runtime_checkable
class HostRegistration(Protocol):
    """Page-locking of ordinary memory: the capability `"pin"`."""

    def register_host(self, address: int, nbytes: int) -> None:
        """Kernels then reach the range at the same address."""

    def unregister_host(self, address: int) -> None: ...


@runtime_checkable
class PeerAccess(Protocol):
    """Direct access to the memory of the backend's other devices: `"peer_access"`."""

    def enable_peer_access(self, peer: Driver) -> bool:
        """Whether this device's kernels and copies now reach `peer`'s memory. Idempotent."""


@runtime_checkable
class Ipc(Protocol):
    """Device memory shared between processes: `"ipc"`."""

    def export_memory(self, address: int) -> bytes:
        """`address` is one that `allocate` returned. Its contents and address do not change."""

    def import_memory(self, handle: bytes) -> int:
        """The address, in this process, of the start of the exported allocation."""

    def release_import(self, address: int) -> None: ...


@runtime_checkable
class Checking(Protocol):
    """What a device with the capability `"check"` is told, so that it can judge a program.

    The core does not pool such a device's memory: each array is one `allocate` of its exact size.
    The core's own polling orders nothing; only the waits reported here do.
    """

    def note_borrowed(self, address: int, nbytes: int) -> None:
        """Kernels may use this initialised range, which `allocate` did not return. Counted."""

    def note_returned(self, address: int, nbytes: int) -> None:
        """Undoes one `note_borrowed`."""

    def note_host_view(self, address: int, nbytes: int) -> None:
        """The host was given this range and may write it, so it counts as initialised."""

    def note_stream_waited(self, stream: int) -> None:
        """The program waited for the stream, or saw that it was done."""

    def note_event_waited(self, event: int) -> None:
        """The program waited for the event, or saw that it was done."""

    def check_unordered_export(self, address: int, nbytes: int) -> None:
        """Raises `CheckError` if a write to the range was not waited for."""
