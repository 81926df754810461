"""The format of a cpu image: an ELF file, then a manifest in JSON, then a checksummed footer."""

from __future__ import annotations

import json
import struct
import zlib
from typing import NamedTuple

from unigpu.backend import elf
from unigpu.backend.errors import CompileError
from unigpu.cpu import host
from unigpu.cpu.variant import Variant

# Also numbers abi.h, which the code in an image was compiled against.
FORMAT_VERSION = 1

_MAGIC = b"unigpu-cpu-image"
_FOOTER = struct.Struct("<IQI16s")  # Version, the ELF file's size, CRC-32, magic.

Extents = tuple[tuple[int, int], ...]
"""Offsets and sizes."""


class KernelEntry(NamedTuple):
    record: int
    """The offset, in the loaded image, of the kernel's `Record`."""
    parameters: Extents
    shared_variables: Extents
    """In thread-local storage."""
    uses_dynamic_shared: bool
    launch_bound: int = 0
    """The threads that `__launch_bounds__` allows, or 0."""


class Manifest(NamedTuple):
    """What is known of an image without reading its ELF file. Offsets are 0 until it is linked."""

    target: str
    machine: str
    features: tuple[str, ...]
    is_relocatable: bool
    engine_starts_threads: bool
    """Whether the engine starts each thread, and not a loop in the image."""
    kernels: dict[str, KernelEntry | None]
    variables: dict[str, tuple[int, int]]
    thread_index: int = 0
    dynamic_shared: int = 0
    private_thread_locals: Extents = ()
    """Those that are not shared memory."""
    # Images of release 0.1.0 lack the rest.
    constant_bytes: int = 0
    has_frame_pointers: bool = False
    has_debug_symbols: bool = False
    pieces: Extents = ()
    """What a kernel may use of the loaded image, if there are margins between its variables."""


def pack(code: bytes, manifest: Manifest) -> bytes:
    body = code + json.dumps(manifest).encode()
    return body + _FOOTER.pack(FORMAT_VERSION, len(code), zlib.crc32(body), _MAGIC)


def unpack(image: bytes) -> tuple[bytes, Manifest]:
    """The ELF file and the manifest, or `CompileError`."""
    if len(image) < _FOOTER.size or not image.endswith(_MAGIC):
        raise _not_ours(image)
    body = image[: -_FOOTER.size]
    version, code_size, checksum, _ = _FOOTER.unpack(image[-_FOOTER.size :])
    if version != FORMAT_VERSION:
        raise CompileError(
            f"the cpu image has format {version}, and this unigpu reads format {FORMAT_VERSION}: "
            "compile it again"
        )
    if zlib.crc32(body) != checksum:
        raise elf.damaged("its checksum is wrong")
    try:
        manifest = Manifest(*json.loads(body[code_size:]))
        return body[:code_size], manifest._replace(
            features=tuple(manifest.features),
            private_thread_locals=_extents(manifest.private_thread_locals),
            pieces=_extents(manifest.pieces),
            kernels={
                symbol: row and KernelEntry(row[0], _extents(row[1]), _extents(row[2]), *row[3:])
                for symbol, row in manifest.kernels.items()
            },
            variables={symbol: (at, size) for symbol, (at, size) in manifest.variables.items()},
        )
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise elf.damaged("its manifest is malformed") from error


def require_target(manifest: Manifest, variant: Variant) -> None:
    if manifest.target != variant.target:
        raise CompileError(
            f"the image was compiled for {manifest.target}, not for {variant.target}: "
            f"compile it with target={variant.target!r}"
        )
    if manifest.machine != host.machine():
        raise CompileError(
            f"the image was compiled for an {manifest.machine} processor, and this one is "
            f"{host.machine()}: compile it on this machine"
        )


def require_runnable(manifest: Manifest, variant: Variant) -> None:
    """Raises `CompileError` unless this processor and this device can run the image."""
    require_target(manifest, variant)
    if missing := sorted(set(manifest.features) - host.features()):
        raise CompileError(
            f"the image uses instruction sets that this processor lacks ({', '.join(missing)}): "
            "compile it on this machine, or with an option such as '-march=x86-64-v2'"
        )
    if manifest.is_relocatable:
        raise CompileError("the image is relocatable: pass it to unigpu.link before loading it")


def _extents(rows: Extents) -> Extents:
    return tuple((int(offset), int(size)) for offset, size in rows)


def _not_ours(image: bytes) -> CompileError:
    found = "it is cut short, or was made by another tool or for a GPU"
    if image.startswith(elf.MAGIC) and len(image) >= 20:
        name = elf.machine_name(int.from_bytes(image[18:20], "little"))
        if "GPU" in name:
            found = f"it is for {name}"
    return CompileError(
        f"the image is not one for the target cpu: {found}. The cpu backend loads only what "
        "unigpu.compile makes for it"
    )
