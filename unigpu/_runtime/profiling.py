"""Named ranges for the vendors' profilers: NVTX for Nsight, rocTX for rocprof."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import NamedTuple

from unigpu import _libraries, _log

_NVTX = _libraries.Search(
    names=("libnvtx3interop.so.1", "libnvToolsExt.so.1"),
    wheels="nvidia/*",
    toolkit=_libraries.CUDA,
    skips_damaged=True,
)
# rocprofv3 hears only librocprofiler-sdk-roctx, and older profilers only libroctx64.
_ROCTX = _libraries.Search(
    names=("librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0", "libroctx64.so.4"),
    toolkit=_libraries.ROCM,
    skips_damaged=True,
)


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
        nvtx = _load("nvtx", _NVTX)
        if nvtx is None:
            warnings.warn(
                "A profiler is attached, but NVTX's library was not found, so it will show no "
                "ranges. Run `pip install nvidia-nvtx`.",
                stacklevel=3,
            )
    roctx = _load("roctx", _ROCTX)
    return [tracer for tracer in (nvtx, roctx) if tracer is not None]


def _load(prefix: str, search: _libraries.Search) -> _Tracer | None:
    try:
        path, library = _libraries.load(search)
        tracer = _Tracer(library[f"{prefix}RangePushA"], library[f"{prefix}RangePop"])
    except (OSError, AttributeError):
        _log.debug("profiler", "no %s library was found", prefix)
        return None
    _log.debug("profiler", "ranges go to %s", path)
    return tracer
