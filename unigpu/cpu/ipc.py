"""Maps another process's device memory, through the file that the exporter keeps open."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from pathlib import Path

from unigpu.backend.errors import DriverError
from unigpu.cpu import engine

_VERSION = 1
# Version, boot, process, descriptor, inode, offset in the file, size.
_HANDLE = struct.Struct("<I36sQQQQQ")

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t]


def _boot_id() -> bytes:
    return Path("/proc/sys/kernel/random/boot_id").read_bytes()[:36]


def _refusal(reason: str) -> DriverError:
    return DriverError("cpu", "import_memory", engine.INVALID_VALUE, reason)


def export_memory(address: int) -> bytes:
    return _HANDLE.pack(_VERSION, _boot_id(), os.getpid(), *engine.fetch("share", address, count=4))


def map_memory(handle: bytes) -> tuple[int, int]:
    """The address and the size. The mapping stays valid even if the exporter ends."""
    if len(handle) != _HANDLE.size or _HANDLE.unpack(handle)[0] != _VERSION:
        raise _refusal("a handle that this version of the cpu backend did not make")
    _, boot_id, process, number, inode, offset, nbytes = _HANDLE.unpack(handle)
    if boot_id != _boot_id():
        raise _refusal("a handle from another machine")
    path = Path(f"/proc/{process}/fd/{number}")
    gone = "memory that was freed, or whose process has ended"
    try:
        # The number may stand for any other file by now, which must not even be opened.
        if "unigpu-memory" not in str(path.readlink()):
            raise _refusal(gone)
        with path.open("r+b", buffering=0) as file:
            status = os.fstat(file.fileno())
            if status.st_ino != inode or offset + nbytes > status.st_size:
                raise _refusal(gone)
            lead = offset % mmap.PAGESIZE
            access = mmap.PROT_READ | mmap.PROT_WRITE
            start = _libc.mmap(
                0, lead + nbytes, access, mmap.MAP_SHARED, file.fileno(), offset - lead
            )
    except FileNotFoundError as error:
        raise _refusal(gone) from error
    except OSError as error:
        raise _refusal(f"{error.strerror} for the memory of process {process}") from error
    if start == -1:
        raise _refusal(os.strerror(ctypes.get_errno()))
    return start + lead, nbytes


def unmap_memory(address: int, nbytes: int) -> None:
    lead = address % mmap.PAGESIZE
    _libc.munmap(address - lead, lead + nbytes)
