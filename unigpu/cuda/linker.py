"""Joins relocatable device code with nvJitLink."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from unigpu._vendor.rtc import string_array
from unigpu.backend.compiler import CompileResult
from unigpu.backend.elf import BINDING_GLOBAL, Elf
from unigpu.backend.errors import CompileError
from unigpu.cuda.compiler_files import load_library

_INPUT_CUBIN = 1


def link(images: Sequence[bytes], architecture: str) -> CompileResult:
    """Raises `CompileError` with the linker's log."""
    _refuse_duplicates(images)
    handle = ctypes.c_void_p()
    try:
        _call("Create", ctypes.byref(handle), 1, string_array([f"-arch={architecture}"]))
        for number, image in enumerate(images):
            size = ctypes.c_size_t(len(image))
            _call("AddData", handle, _INPUT_CUBIN, image, size, f"binary {number}".encode())
        _call("Complete", handle)
        return CompileResult(_fetch(handle, "LinkedCubin"), _log(handle), {})
    except CompileError as error:
        raise CompileError(str(error), _log(handle) if handle else "") from None
    finally:
        if handle:
            _call("Destroy", ctypes.byref(handle))


def _refuse_duplicates(images: Sequence[bytes]) -> None:
    """nvJitLink only prints a complaint about these, and then reports success."""
    defined: set[str] = set()
    for image in images:
        names = {s.name for s in Elf(image).symbols() if s.section and s.binding == BINDING_GLOBAL}
        if twice := sorted(defined & names):
            log = "".join(f"error: multiple definition of {name}\n" for name in twice)
            raise CompileError("a symbol is defined twice", log)
        defined |= names


def _call(name: str, *arguments: object) -> None:
    library = load_library("nvJitLink")
    # Early releases of CUDA 12 export only the names that carry a version.
    function = getattr(library, f"nvJitLink{name}", None) or library[f"__nvJitLink{name}_12_0"]
    if status := function(*arguments):
        raise CompileError(f"nvJitLink{name} failed with error {status}")


def _fetch(handle: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"Get{what}Size", handle, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    if size.value:
        _call(f"Get{what}", handle, buffer)
    return buffer.raw[: size.value]


def _log(handle: ctypes.c_void_p) -> str:
    return _fetch(handle, "ErrorLog").rstrip(b"\0").decode(errors="replace")
