"""Finds NVRTC, nvJitLink and the CUDA headers.

Their paths are part of the cache's key, so even a run that compiles nothing needs them. Wheels are
therefore found without loading them, and without cuda-pathfinder, whose import takes some 40 ms.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from pathlib import Path
from typing import Literal

from unigpu import _libraries
from unigpu._lazy import importing
from unigpu.backend.errors import UnavailableError

LibraryName = Literal["nvrtc", "nvJitLink"]


@functools.cache
def find_library(name: LibraryName) -> Path:
    """The library's file. Raises `UnavailableError`, with the fix, if there is none."""
    major = _bindings_major()
    wheels = _wheel("cuda_nvrtc" if name == "nvrtc" else "nvjitlink")
    for path in _libraries.files(_libraries.Search((f"lib{name}.so.{major}",), wheels=wheels)):
        return path
    try:
        with importing():
            from cuda.pathfinder import load_nvidia_dynamic_lib

        return Path(load_nvidia_dynamic_lib(name).abs_path)
    except (ImportError, OSError, RuntimeError) as error:
        raise UnavailableError(f"lib{name}.so.{major} was not found. {install_advice()}") from error


@functools.cache
def load_library(name: LibraryName) -> ctypes.CDLL:
    path = find_library(name)
    try:
        if name == "nvrtc":
            # NVRTC opens this by its bare name, which fails for some wheels unless it is loaded.
            for builtins in sorted(path.parent.glob("libnvrtc-builtins.so.*"))[:1]:
                ctypes.CDLL(str(builtins))
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise UnavailableError(f"{path} does not load ({error}). {install_advice()}") from error


@functools.cache
def load_second_nvrtc() -> ctypes.CDLL:
    """A copy with a state of its own. The loader tells libraries apart by their files."""
    load_library("nvrtc")
    descriptor = os.memfd_create("libnvrtc")  # Left open, so that no other library gets its path.
    copy = Path(f"/proc/self/fd/{descriptor}")
    copy.write_bytes(find_library("nvrtc").read_bytes())
    return ctypes.CDLL(str(copy))


@functools.cache
def find_headers() -> tuple[Path, ...]:
    """The folders of the headers that belong with NVRTC. Empty if they are not installed.

    cuda-pathfinder would give the first that it finds, even those of another major version.
    """
    library = find_library("nvrtc").resolve()
    wheels = dict.fromkeys(map(_wheel, ("cuda_runtime", "cuda_cccl", "cuda_nvcc")))
    roots = [root for wheel in wheels for root in _libraries.wheel_folders(wheel)]
    if not any(library.is_relative_to(root.resolve().parent) for root in roots):
        prefix = library.parent.parent  # A toolkit, or a conda environment.
        roots = [prefix, *prefix.glob("targets/*"), *roots]
    # PyTorch's wheels bring NVRTC but not CCCL or crt/, which cooperative groups and mma.h need.
    folders = [root / "include" for root in dict.fromkeys([*roots, *_matching_toolkits()])]
    first = [folder for folder in folders if (folder / "cuda_fp16.h").is_file()][:1]
    cccl = [path for folder in folders for path in (folder / "cccl", folder)]
    first += [path for path in cccl if (path / "cuda" / "std").is_dir()][:1]
    first += [folder for folder in folders if (folder / "crt" / "mma.h").is_file()][:1]
    return tuple(dict.fromkeys(first))


def nvrtc_version() -> str:
    """Such as `13.0`."""
    prefix = f"libnvrtc-builtins.so.{_bindings_major()}."
    beside = list(find_library("nvrtc").parent.glob(prefix + "*"))
    if len(beside) == 1:
        return beside[0].name.removeprefix("libnvrtc-builtins.so.")
    major, minor = ctypes.c_int(), ctypes.c_int()
    load_library("nvrtc").nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value}"


def install_advice() -> str:
    major = _bindings_major()
    return (
        f"Install unigpu's extra `cuda{major}`, as with `pip install '.[cuda{major}]'` in its "
        f"checkout, or set CUDA_HOME to a CUDA {major} toolkit."
    )


@functools.cache
def _bindings_major() -> int:
    """The bindings must fit the driver, so a compiler of their major version does too."""
    for entry in sys.path:
        for record in Path(entry).glob("cuda_bindings-[0-9]*.dist-info"):
            return int(record.name.removeprefix("cuda_bindings-").partition(".")[0])
    try:
        with importing():
            import cuda.bindings
    except ImportError:
        return 13
    return int(cuda.bindings.__version__.partition(".")[0])


def _matching_toolkits() -> list[Path]:
    """Installed toolkits of the bindings' major version."""
    runtime = f"lib*/libcudart.so.{_bindings_major()}"
    return [root for root in _libraries.CUDA.roots() if any(root.glob(runtime))]


def _wheel(cuda12_name: str) -> str:
    """A wheel's folder. CUDA 12 has one for each wheel, and later versions one for all."""
    major = _bindings_major()
    return f"nvidia/{cuda12_name}" if major == 12 else f"nvidia/cu{major}"
