"""Finds and loads ROCm's libraries, and points hip-python at the same copies."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from unigpu._lazy import importing
from unigpu._vendor.libraries import mapped_path
from unigpu.backend.errors import UnavailableError

LibraryName = Literal["amdhip64", "hiprtc", "amd_comgr"]

# For the system's loader: installations without the development files have only numbered names.
_SUFFIXES = {
    "amdhip64": ("", ".7", ".6"),
    "hiprtc": ("", ".7", ".6"),
    "amd_comgr": ("", ".3", ".2"),
}
_binding_lock = threading.Lock()


@dataclass(frozen=True)
class Library:
    """A loaded shared library."""

    path: str
    symbols: ctypes.CDLL


@functools.cache
def load(name: LibraryName) -> Library:
    """Loads one of ROCm's libraries. Raises `UnavailableError`, with the fix, if it cannot."""
    failure = f"lib{name}.so was not found"
    for candidate in _candidates(name):
        try:
            symbols = ctypes.CDLL(candidate)
        except OSError as error:
            if Path(candidate).is_absolute():
                # Going on to another installation would mix two versions of ROCm.
                failure = f"{candidate} does not load ({error})"
                break
        else:
            return Library(mapped_path(name) or candidate, symbols)
    raise UnavailableError(
        f"ROCm's {failure}. Install ROCm 6 or later, or on a cluster run `module load rocm`. "
        "Set ROCM_PATH if it is not in /opt/rocm."
    )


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


def _candidates(name: LibraryName) -> Iterator[str]:
    """Files that exist, best first, and then bare names for the system's loader."""
    if mapped := mapped_path(name):
        yield mapped
    for folder in _folders():
        files = [file for file in folder.glob(f"lib{name}.so*") if file.exists()]
        yield from map(str, sorted(files, key=_newest_first))
    yield from (f"lib{name}.so{suffix}" for suffix in _SUFFIXES[name])


def _newest_first(file: Path) -> tuple[bool, list[int]]:
    """The name with no version, which is the installation's own choice, leads."""
    return file.suffix != ".so", [-int(number) for number in re.findall(r"\.(\d+)", file.name)]


def _folders() -> Iterator[Path]:
    # Two HIP runtimes in one process fail. So the one that is loaded comes first, and then the
    # copy that PyTorch bundles, since PyTorch may be imported later.
    if runtime := mapped_path("amdhip64"):
        yield Path(runtime).parent
    for package in ("torch", "_rocm_sdk_core"):
        try:
            spec = importlib.util.find_spec(package)
        except ValueError:  # a stand-in in sys.modules
            continue
        if spec is not None and spec.origin is not None:
            yield Path(spec.origin).parent / "lib"
    for root in (os.environ.get("ROCM_PATH"), os.environ.get("ROCM_HOME"), "/opt/rocm"):
        if root:
            yield Path(root).absolute() / "lib"
