"""The one way from a `Program` to a `Binary`: through the cache, or else the compiler."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from unigpu import _log
from unigpu._compiler import cache
from unigpu._compiler.binary import Binary
from unigpu._compiler.includes import shipped_headers
from unigpu._compiler.program import Program
from unigpu._lazy import importing
from unigpu.backend.compiler import CudaHeaders
from unigpu.backend.errors import PortabilityWarning, UnsupportedError
from unigpu.backend.registry import compiler_for
from unigpu.backend.specs import parse_target

observers: list[Callable[[Program, str], None]] = []
"""Each is told the program and the target of every successful compile for a device."""

_ALWAYS_INCLUDED = "#include <unigpu/signature.h>"


def build(program: Program, target: str) -> Binary:
    """Raises `CompileError`, or `UnavailableError` if the target's compiler is missing."""
    target = str(parse_target(target))
    compiler = compiler_for(target)
    if program.warp_size and program.warp_size > compiler.warp_size:
        raise UnsupportedError(
            f"warp_size={program.warp_size} was asked for, but the warps of {target} have "
            f"{compiler.warp_size} lanes. Leave it out, and use warpSize in the source."
        )
    headers = dict(program.headers)
    texts = [_ALWAYS_INCLUDED, program.source, *headers.values()]
    headers = shipped_headers(texts, stand_ins=not isinstance(compiler, CudaHeaders)) | headers
    key = _cache_key(program, f"{target}\n{compiler.identity()}", headers)
    binary = cache.fetch(key)
    if binary is None:
        with importing():
            from unigpu._compiler.translation import translate

        start = time.perf_counter()
        binary = translate(program, target, compiler, headers)
        seconds = time.perf_counter() - start
        _log.debug("compile", "compiled %s for %s in %.2f s", program.name, target, seconds)
        cache.store(key, binary)
    else:
        _log.debug("compile", "took %s for %s from the cache", program.name, target)
    return binary


def build_for_device(program: Program, target: str) -> Binary:
    """As `build`, and tells the observers."""
    binary = build(program, target)
    for observer in tuple(observers):
        observer(program, target)
    return binary


def warn_if_adapted(binary: Binary, name: str) -> None:
    """Warns, at the user's own call, that source was given 32-lane warps."""
    if not binary._catalog.is_adapted:
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals["__name__"].startswith("unigpu._"):
        level, frame = level + 1, frame.f_back
    warnings.warn(
        f"{name} passes a 32-bit mask to a warp function, so on {binary.target} it runs with "
        "logical warps of 32 lanes. Pass warp_size=32 to ask for that, or use 64-bit masks.",
        PortabilityWarning,
        stacklevel=level,
    )


def _cache_key(program: Program, toolchain: str, headers: Mapping[str, str]) -> str:
    settings = {
        name: value for name, value in vars(program).items() if name not in ("source", "headers")
    }
    parts = [_own_identity(), toolchain, repr(settings), program.source]
    for name in sorted(headers):
        parts += [name, headers[name]]
    # No part can hold a NUL, so two different lists never join to the same text.
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()


@functools.cache
def _own_identity() -> str:
    """Changes with this layer's code, on which the contents of an entry depend too."""
    with os.scandir(Path(__file__).parent) as entries:
        files = sorted(
            (entry.name, entry.stat()) for entry in entries if entry.name.endswith(".py")
        )
    return repr([(name, status.st_size, status.st_mtime_ns) for name, status in files])
