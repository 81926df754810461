"""Calls the native engine (native/api) and turns its statuses into exceptions."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unigpu._lazy import importing
from unigpu.backend.errors import (
    CompileError,
    DriverError,
    KernelError,
    OutOfMemoryError,
    UnavailableError,
)

if TYPE_CHECKING:
    from unigpu.cpu.failures import Failure

OK, NOT_READY, FAILED, OUT_OF_MEMORY, INVALID_VALUE, SYSTEM_ERROR, INVALID_IMAGE = range(7)


def library_path() -> str:
    for suffix in EXTENSION_SUFFIXES:
        if (path := Path(__file__).with_name("_engine" + suffix)).exists():
            return str(path)
    raise UnavailableError(
        "the cpu backend's engine was not built for this Python: install unigpu again with pip"
    )


@functools.cache
def load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(library_path())
    except OSError as error:
        raise UnavailableError(
            f"the cpu backend's engine does not load ({error}): install unigpu again with pip"
        ) from error


def address_of(name: str) -> int:
    return ctypes.cast(load()[f"unigpu_cpu_{name}"], ctypes.c_void_p).value or 0


@functools.cache
def _function(name: str, count: int) -> Callable[..., int]:
    # Every parameter is a 64-bit integer or a pointer.
    function = load()[f"unigpu_cpu_{name}"]
    function.argtypes = [ctypes.c_void_p] * count
    return function


def call(name: str, *arguments: Any) -> bool:
    """Returns False if the engine's answer is "not ready"."""
    status = _function(name, len(arguments))(*arguments)
    if status == FAILED:
        if error := _error_of_work():
            raise error
    elif status > NOT_READY:
        raise error_for(name, status)
    return status != NOT_READY


def fetch(name: str, *arguments: Any, count: int = 1) -> list[int]:
    """Calls a function whose last `count` parameters receive its results."""
    results = (ctypes.c_uint64 * count)()
    first = ctypes.addressof(results)
    call(name, *arguments, *range(first, first + 8 * count, 8))
    return list(results)


def words(*numbers: int) -> ctypes.Array[ctypes.c_uint64]:
    """A struct or an array of 64-bit integers."""
    return (ctypes.c_uint64 * len(numbers))(*numbers)


def error_for(name: str, status: int) -> Exception:
    """The exception for what a call on this thread just returned."""
    if status == OUT_OF_MEMORY:
        return OutOfMemoryError(f"cpu: {name} failed because the host has no memory to give")
    if status == INVALID_VALUE:
        return DriverError("cpu", name, status, "an invalid value or handle")
    if status == FAILED and (error := _error_of_work()):
        return error
    message = next(_last_failures()).message
    if status == INVALID_IMAGE:
        return CompileError(f"the image does not load on this machine: {message}", message)
    return DriverError("cpu", name, status, message)


def _error_of_work() -> KernelError | None:
    with importing():
        from unigpu.cpu import failures

    return failures.error_of(list(_last_failures()))


def _last_failures() -> Iterator[Failure]:
    with importing():
        from unigpu.cpu.failures import Failure, Place

    read_image = functools.cache(ctypes.string_at)
    for index in itertools.count():
        message, kernel, cause, ends_work, count, chain = fetch("last_failure", index, count=6)
        if not message:
            return
        places = [fetch("last_place", index, place, count=3) for place in range(count)]
        yield Failure(
            ctypes.string_at(message).decode(errors="replace"),
            ctypes.string_at(kernel).decode(errors="replace"),
            cause,
            bool(ends_work),
            [Place(read_image(address, nbytes), offset) for address, nbytes, offset in places],
            chain,
        )
