"""The disk cache of binaries, and of the paths that each program's last compile depended on.

Its entries are code that will be run, so the folder must be the user's alone. It is opened once
for each operation, checked, and then used by its descriptor, so it cannot be swapped meanwhile.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unigpu._compiler import binary as binary_format
from unigpu._compiler.binary import Binary
from unigpu._compiler.source.files import Dependencies
from unigpu.backend.errors import CompileError

LIMIT_BYTES = 512 << 20
_MEMORY_ENTRIES = 256
_ABANDONED_AFTER_S = 3600
_OUR_FILE = r"[0-9a-f]{64}\.(unigpu|paths|[0-9a-f]{16}\.tmp)"

_in_memory: dict[str, bytes] = {}
"""What could not be written. Only single operations touch it, which need no lock."""
_warned: dict[str, object] = {}
_bytes_until_sweep: dict[str, int] = {}


class Usage(NamedTuple):
    entries: int
    nbytes: int
    limit_bytes: int


def folder() -> Path:
    """`UNIGPU_CACHE_DIR`, else `unigpu` in the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("UNIGPU_CACHE_DIR")
    if not chosen:
        base = os.environ.get("XDG_CACHE_HOME", "")
        chosen = f"{base if base.startswith('/') else '~/.cache'}/unigpu"
    # Path.expanduser raises for a user with no home, as in some containers.
    return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111


def usage() -> Usage:
    """Raises `OSError` if the folder exists and cannot be used."""
    with contextlib.suppress(FileNotFoundError), _opened() as directory:
        sizes = [s.st_size for name, s in _our_files(directory) if name.endswith(".unigpu")]
        return Usage(len(sizes), sum(sizes), LIMIT_BYTES)
    return Usage(0, 0, LIMIT_BYTES)


def clear() -> Usage:
    """Removes unigpu's entries and nothing else. Returns what there was, or raises as `usage`."""
    before = usage()
    _in_memory.clear()
    with contextlib.suppress(FileNotFoundError), _opened() as directory:
        for name, _ in _our_files(directory):
            _remove(name, directory)
    return before


def fetch(key: str) -> Binary | None:
    """None if there is no intact entry. `key` is 64 hexadecimal digits."""
    with contextlib.suppress(CompileError):
        return binary_format.decode(data) if (data := _read(f"{key}.unigpu")) else None
    return None


def store(key: str, binary: Binary) -> None:
    """Never fails: what cannot be written is kept in memory, with one warning."""
    _keep(f"{key}.unigpu", binary_format.encode(binary))


def fetch_paths(key: str) -> Dependencies:
    """Damage does no harm, since these paths only lead to the key of a binary."""
    read, _, tried = os.fsdecode(_read(f"{key}.paths")).partition("\0\0")
    return Dependencies(*(tuple(filter(None, paths.split("\0"))) for paths in (read, tried)))


def store_paths(key: str, paths: Dependencies) -> None:
    _keep(f"{key}.paths", os.fsencode("\0\0".join(map("\0".join, paths))))


def _read(name: str) -> bytes:
    if (data := _in_memory.get(name)) is not None:
        return data
    with contextlib.suppress(OSError), _opened() as directory:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(name, "rb", opener=lambda n, _: os.open(n, flags, dir_fd=directory)) as file:
            status = os.fstat(file.fileno())
            is_usable = _is_private(status) and stat.S_ISREG(status.st_mode)
            # The name inside tells a file that was renamed or copied over another.
            if is_usable and file.read(len(name)) == name.encode():
                with contextlib.suppress(OSError):
                    os.utime(file.fileno())  # Eviction takes the least recently used.
                return file.read()
    return b""


def _keep(name: str, data: bytes) -> None:
    try:
        _write(name, name.encode() + data)
    except OSError as error:
        _in_memory[name] = data
        for oldest in list(_in_memory)[:-_MEMORY_ENTRIES]:
            _in_memory.pop(oldest, None)
        token = object()
        if _warned.setdefault(str(folder()), token) is token:
            warnings.warn(
                f"the compile cache {folder()} cannot be used ({error.strerror}), so compiled "
                "kernels are kept only in memory. UNIGPU_CACHE_DIR chooses another folder.",
                RuntimeWarning,
                stacklevel=3,
            )


def _write(name: str, data: bytes) -> None:
    path = folder()
    with contextlib.suppress(FileExistsError):
        path.mkdir(mode=0o700, parents=True)
    aside = f"{name.partition('.')[0]}.{os.urandom(8).hex()}.tmp"
    with _opened() as directory:
        # Listing a large folder is slow, so it is done at a process's first write and then rarely.
        remaining = _bytes_until_sweep.get(str(path), 0) - len(data)
        _bytes_until_sweep[str(path)] = remaining if remaining >= 0 else LIMIT_BYTES // 16
        if remaining < 0:
            _sweep(directory, LIMIT_BYTES - LIMIT_BYTES // 16 - len(data))
        try:
            with open(
                aside, "xb", opener=lambda n, f: os.open(n, f, 0o600, dir_fd=directory)
            ) as file:
                file.write(data)
            os.replace(aside, name, src_dir_fd=directory, dst_dir_fd=directory)
        finally:
            _remove(aside, directory)


def _sweep(directory: int, room_bytes: int) -> None:
    """Keeps the most recently used entries that fit, and removes what killed writers left."""
    for name, status in sorted(_our_files(directory), key=lambda file: -file[1].st_mtime_ns):
        if name.endswith(".tmp"):
            is_wanted = time.time() - status.st_mtime < _ABANDONED_AFTER_S
        else:
            room_bytes -= status.st_size
            is_wanted = room_bytes >= 0
        if not is_wanted:
            _remove(name, directory)


@contextlib.contextmanager
def _opened() -> Iterator[int]:
    directory = os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not _is_private(os.fstat(directory)):
            reason = "other users can write to it; it must be your own, with `chmod 700`"
            raise PermissionError(errno.EPERM, reason, str(folder()))
        yield directory
    finally:
        os.close(directory)


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _our_files(directory: int) -> list[tuple[str, os.stat_result]]:
    files = []
    for name in os.listdir(directory):
        if re.fullmatch(_OUR_FILE, name):
            with contextlib.suppress(FileNotFoundError):  # Another process evicted it.
                files.append((name, os.lstat(name, dir_fd=directory)))
    return files


def _remove(name: str, directory: int) -> None:
    with contextlib.suppress(FileNotFoundError, IsADirectoryError):
        os.unlink(name, dir_fd=directory)
