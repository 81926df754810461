"""Named ranges for the vendors' profilers: NVTX for Nsight, rocTX for rocprof."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ContextDecorator
from pathlib import Path
from typing import NamedTuple

from unigpu import _log

# Newest first. rocprofv3 hears only the first of its two, and older profilers only the second.
_NVTX_FILES = ("libnvtx3interop.so.1", "libnvToolsExt.so.1")
_ROCTX_FILES = ("librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0", "libroctx64.so.4")


class _Tracer(NamedTuple):
    push: Callable[[bytes], int]
    pop: Callable[[], int]


class _Range(ContextDecorator):
    def __init__(self, name: str) -> None:
        self._name = name.replace("\0", "\\0").encode(errors="backslashreplace")

    def __enter__(self) -> None:
        for tracer in _tracers():
            tracer.push(self._name)

    def __exit__(self, *exception: object) -> None:
        for tracer in _tracers():
            tracer.pop()


def profiler_range(name: str, /) -> _Range:
    """A context manager and decorator that names a stretch of this thread's time for a profiler.

    It opens no device and does not wait for one. With no profiler it does nothing.
    """
    if not isinstance(name, str):
        raise TypeError(f"a profiler range's name must be a str, not {type(name).__name__}")
    return _Range(name)


@functools.cache
def _tracers() -> list[_Tracer]:
    nvtx = None
    if os.environ.get("NVTX_INJECTION64_PATH"):  # How every NVTX profiler attaches itself.
        nvtx = _load("nvtx", _NVTX_FILES, list(_nvidia_folders()))
        if nvtx is None:
            warnings.warn(
                "A profiler is attached, but NVTX's library was not found, so it will show no "
                "ranges. Run `pip install nvidia-nvtx`.",
                stacklevel=3,
            )
    roctx = _load("roctx", _ROCTX_FILES, _folders(("ROCM_PATH", "ROCM_HOME"), "/opt/rocm"))
    return [tracer for tracer in (nvtx, roctx) if tracer is not None]


def _nvidia_folders() -> Iterator[Path]:
    for entry in filter(None, sys.path):
        yield from sorted(Path(entry, "nvidia").glob("*/lib"))
    yield from _folders(("CUDA_HOME", "CUDA_PATH"), "/usr/local/cuda")


def _folders(variables: Iterable[str], default: str) -> list[Path]:
    roots = filter(None, (*map(os.environ.get, variables), default))
    return [Path(root, folder) for root in roots for folder in ("lib", "lib64")]


def _load(prefix: str, files: tuple[str, ...], folders: list[Path]) -> _Tracer | None:
    # A copy that the profiler has loaded is the one that it listens to.
    attempts = [(file, os.RTLD_NOLOAD) for file in files]
    attempts += [(str(folder / file), 0) for folder in folders for file in files]
    for path, mode in [*attempts, *((file, 0) for file in files)]:
        try:
            library = ctypes.CDLL(path, mode)
            tracer = _Tracer(library[f"{prefix}RangePushA"], library[f"{prefix}RangePop"])
        except (OSError, AttributeError):
            continue
        _log.debug("profiler", "ranges go to %s", path)
        return tracer
    _log.debug("profiler", "no %s library was found", prefix)
    return None
