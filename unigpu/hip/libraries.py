"""Finds and loads ROCm's libraries, and points hip-python at the same copies."""

from __future__ import annotations

import functools
import importlib
import os
import threading
from typing import Any, Literal

from unigpu import _libraries
from unigpu._lazy import importing
from unigpu.backend.errors import UnavailableError

LibraryName = Literal["amdhip64", "hiprtc", "amd_comgr"]

# For the system's loader: installations without the development files have only numbered names.
_SUFFIXES = {
    "amdhip64": ("", ".7", ".6"),
    "hiprtc": ("", ".7", ".6"),
    "amd_comgr": ("", ".3", ".2"),
}
_binding_lock = threading.Lock()


@functools.cache
def load(name: LibraryName) -> _libraries.Library:
    """Loads one of ROCm's libraries. Raises `UnavailableError`, with the fix, if it cannot."""
    # Two versions of ROCm in one process fail. So the one that is loaded comes first, then the copy
    # that PyTorch bundles, since PyTorch may be imported later, and a damaged file is not skipped.
    search = _libraries.Search(
        names=tuple(f"lib{name}.so{suffix}" for suffix in _SUFFIXES[name]),
        beside="libamdhip64.so",
        packages=("torch", "_rocm_sdk_core"),
        toolkit=_libraries.ROCM,
    )
    try:
        return _libraries.load(search)
    except OSError as error:
        failure = f"lib{name}.so was not found" if isinstance(error, FileNotFoundError) else error
        raise UnavailableError(
            f"ROCm's {failure}. Install ROCm 6 or later, or on a cluster run `module load rocm`. "
            "Set ROCM_PATH if it is not in /opt/rocm."
        ) from error


@functools.cache
def bindings() -> Any:
    """hip-python's runtime API, bound to the library that `load` chose."""
    module = _import("hip")
    library = load("amdhip64")
    # hip-python asks this function once, on its first call, and has no setting for the answer.
    paths = _import("util.paths")
    with _binding_lock:
        original = paths.get_library_path
        paths.get_library_path = lambda _: os.fsencode(library.path)
        try:
            module.has_symbol("hipInit")
        finally:
            paths.get_library_path = original
    return module


def _import(name: str) -> Any:
    try:
        with importing():
            return importlib.import_module(f"rocm.bindings.{name}")
    except ImportError as error:
        raise UnavailableError(
            f"hip-python does not import ({error}). "
            "Run `pip install 'hip-python>=10,<11'`; it exists for x86-64 only."
        ) from error
