"""The one way from a `Program` to a `Binary`: through the cache, or else the compiler."""

from __future__ import annotations

import functools
import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from unigpu import _log
from unigpu._compiler import cache
from unigpu._compiler.binary import Binary
from unigpu._compiler.options import files_named_by
from unigpu._compiler.program import Program
from unigpu._compiler.source import shipped
from unigpu._compiler.source.files import Files, Snapshot, changed_between, merged
from unigpu._compiler.warning import warn_user
from unigpu._lazy import importing
from unigpu.backend.errors import UnsupportedError
from unigpu.backend.registry import compiler_for
from unigpu.backend.specs import parse_target

observers: list[Callable[[Program, str], None]] = []
"""Each is told the program and the target of every successful compile for a device."""


def build(program: Program, target: str) -> tuple[Binary, Program]:
    """The binary, and the program with the files that it was made from.

    Raises `CompileError`, or `UnavailableError` if the target's compiler is missing.
    """
    target = str(parse_target(target))
    compiler = compiler_for(target)
    if program.warp_size and program.warp_size > compiler.warp_size:
        raise UnsupportedError(
            f"warp_size={program.warp_size} was asked for, but the warps of {target} have "
            f"{compiler.warp_size} lanes. Leave it out, and use warpSize in the source."
        )
    key = _program_key(program, f"{target}\n{compiler.identity()}")
    files = Files(program.files)
    binary, snapshot = _fetch(key, files)
    if binary is None:
        with importing():
            from unigpu._compiler.translation import translate

        start_ns = time.time_ns()
        binary, paths = translate(program, target, compiler, files)
        seconds = (time.time_ns() - start_ns) / 1e9
        _log.debug("compile", "compiled %s for %s in %.2f s", program.name, target, seconds)
        snapshot = files.snapshot(paths)
        # After an edit, the compiler may not have read what the key says.
        read = [path for path in (*paths.read, program.path) if path and files.exists(path)]
        if not (files.differ_from_disk() or changed_between(read, start_ns, time.time_ns())):
            if any(paths):
                cache.store_paths(key, paths)
            cache.store(_binary_key(key, snapshot), binary)
    else:
        _log.debug("compile", "took %s for %s from the cache", program.name, target)
    return binary, replace(program, files=merged(program.files, snapshot))


def build_for_device(program: Program, target: str) -> tuple[Binary, Program]:
    """As `build`, and tells the observers."""
    binary, program = build(program, target)
    for observer in tuple(observers):
        observer(program, target)
    return binary, program


def warn_about(
    binary: Binary,
    name: str,
    advice: str = "Pass warp_size=32 to ask for that, or use 64-bit masks.",
) -> None:
    """Gives the compile's warnings, at the user's own call. `advice` is about logical warps."""
    messages = list(binary._catalog.warnings)
    if binary._catalog.is_adapted:
        messages.append(
            f"{name} passes a 32-bit mask to a warp function, or uses CUB's default warp, wmma or "
            f"lanes in PTX, so on {binary.target} it runs with logical warps of 32 lanes. {advice}"
        )
    for message in messages:
        warn_user(message)


def _fetch(key: str, files: Files) -> tuple[Binary | None, Snapshot]:
    """Looks at the paths that mattered last time. If all are as they were, so is the result."""
    try:
        snapshot = files.snapshot(cache.fetch_paths(key))
    except (OSError, ValueError):
        return None, ()
    return cache.fetch(_binary_key(key, snapshot)), snapshot


def _program_key(program: Program, toolchain: str) -> str:
    settings = {n: v for n, v in vars(program).items() if n not in ("source", "headers", "files")}
    named = _identities(files_named_by(program.options))
    parts = [_own_identity(), toolchain, repr(settings), named, program.source]
    parts += [part for header in sorted(program.headers) for part in header]
    return _digest([part.encode(errors="backslashreplace") for part in parts])


def _binary_key(program_key: str, snapshot: Snapshot) -> str:
    parts = [program_key.encode()]
    for path, seen in snapshot:
        parts += [os.fsencode(path), b"file " + seen if isinstance(seen, bytes) else bytes([seen])]
    return _digest(parts)


def _digest(parts: list[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.hexdigest()


@functools.cache
def _own_identity() -> str:
    """Changes with this layer's code and with unigpu's headers."""
    paths = list(shipped.names(stand_ins=True).values())
    for folder, inner, names in os.walk(Path(__file__).parent):
        inner[:] = [name for name in inner if name != "__pycache__"]
        paths += [f"{folder}/{name}" for name in names]
    return _identities(sorted(paths))


def _identities(paths: list[str]) -> str:
    statuses = zip(paths, map(os.stat, paths), strict=True)
    return repr([(path, status.st_size, status.st_mtime_ns) for path, status in statuses])
