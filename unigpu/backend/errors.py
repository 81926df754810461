"""The exceptions and warnings that unigpu and its backends raise. All of them pickle."""

from __future__ import annotations

from typing import NamedTuple


class Error(Exception):
    """The base of every unigpu exception. Bad arguments raise Python's own errors instead."""


class UnavailableError(Error):
    """The backend or device that was asked for cannot be used. The message says what to do."""


class UnsupportedError(Error):
    """The device lacks a capability that the call needs."""


class CompileError(Error):
    """Source did not compile, or an image did not link or load. `log` is the tool's output."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, even after idle memory was released."""


class DriverError(Error):
    """The vendor's `call` failed with the number `code`, which the vendor spells `name`."""

    def __init__(self, backend: str, call: str, code: int, name: str) -> None:
        super().__init__(backend, call, code, name)
        self.backend = backend
        self.call = call
        self.code = code
        self.name = name

    def __str__(self) -> str:
        return f"{self.backend}: {self.call} failed with {self.name} ({self.code})"


class KernelError(Error):
    """A kernel faulted. It is raised at the next wait, not at the launch."""


class Finding(NamedTuple):
    """One bug that a checker found. What is not known, or does not apply, is None."""

    kind: str
    kernel: str | None
    file: str | None
    line: int | None
    message: str


class CheckError(KernelError):
    """The `cpu+check` device found a bug in a kernel or in the order of its streams."""

    findings: tuple[Finding, ...] = ()
    """The distinct ones that no rule allows, in the order in which they were met."""


class DeviceLostError(Error):
    """An earlier fault left the device unusable until the process ends."""


class ClosedError(Error):
    """The object was used after `close()`."""


class ForkError(Error):
    """A device was used in a child that was forked after the parent had opened it."""


class NoGPUWarning(UserWarning):
    """No backend was asked for and no GPU was found, so kernels run on the cpu backend."""


class PortabilityWarning(UserWarning):
    """Source that was written for other hardware is being adapted to this device."""
