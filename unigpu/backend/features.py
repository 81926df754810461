"""Optional protocols that a `Driver` may also implement."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from unigpu.backend.driver import Driver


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
