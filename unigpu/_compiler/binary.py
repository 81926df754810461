"""Compiled code with the C++ types of its kernels, and the format that it is saved in."""

from __future__ import annotations

import os
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unigpu._compiler.catalog.entries import Catalog, Entry  # Old pickles look for them here.
from unigpu._lazy import importing
from unigpu.backend.elf import damaged, take, unpack
from unigpu.backend.errors import CompileError

MAGIC = b"\x89UNIGPU\n"
FORMAT_VERSION = 1
_HEADER = "<8sIQQ"
_CHECKSUM_BYTES = 32


@dataclass(frozen=True, repr=False)
class Binary:
    """Compiled code for one target, from `unigpu.compile` or `unigpu.link`, for `Device.load`."""

    target: str
    """Such as `cuda:sm_90`."""
    image: bytes
    """What the vendor's loader takes: a cubin, an AMD code object or a shared library."""
    log: str
    """The compiler's warnings."""
    _catalog: Catalog = field(hash=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `Device.load`. A reader sees the old file or the whole new one.

        Raises `OSError` if it cannot be written.
        """
        destination = Path(path)
        if destination.exists() and not destination.is_file():  # A pipe, or an error to raise.
            destination.write_bytes(encode(self))
            return
        destination = Path(os.path.realpath(destination))  # `resolve` may raise RuntimeError.
        aside = destination.with_name(f".unigpu-{os.urandom(8).hex()}.tmp")
        try:
            aside.write_bytes(encode(self))
            aside.replace(destination)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        finally:
            if os.path.lexists(aside):
                aside.unlink()

    def __repr__(self) -> str:
        names = ", ".join(self._catalog.kernels) or "no kernels"
        return f"<unigpu.Binary for {self.target}, {len(self.image)} bytes: {names}>"


def encode(binary: Binary) -> bytes:
    """A header, JSON, the image, and the SHA-256 of those three."""
    with importing():
        import hashlib
        import json

    record: dict[str, Any] = {
        "target": binary.target,
        "log": binary.log,
        **binary._catalog._asdict(),
    }
    for group in ("kernels", "variables"):
        # The fields stand apart, so that an entry keeps the three items of format 1.
        record[f"fields_of_{group}"] = {n: e.fields for n, e in record[group].items() if e.fields}
        record[group] = {name: entry[:3] for name, entry in record[group].items()}
    description = json.dumps(record, separators=(",", ":")).encode()
    header = struct.pack(_HEADER, MAGIC, FORMAT_VERSION, len(description), len(binary.image))
    body = header + description + binary.image
    return body + hashlib.sha256(body).digest()


def decode(data: bytes) -> Binary:
    """Raises `CompileError` for anything but an intact saved binary of this format."""
    with importing():
        import hashlib
        import json

    magic, version, description_size, image_size = unpack(_HEADER, data)
    if magic != MAGIC:
        raise damaged("it does not begin as a saved binary does")
    if version != FORMAT_VERSION:
        raise CompileError(
            f"the binary was saved in format {version}, and this unigpu reads format "
            f"{FORMAT_VERSION}. Compile it again, or load it with the unigpu that saved it."
        )
    start = struct.calcsize(_HEADER)
    end = start + description_size + image_size
    take(data, end, _CHECKSUM_BYTES)
    if data[end:] != hashlib.sha256(data[:end]).digest():
        raise damaged("its checksum does not match")
    try:
        record = json.loads(data[start : start + description_size])
        image = data[end - image_size : end]
        target, log = _typed(record["target"], str), _typed(record["log"], str)
        return Binary(target, image, log, _decode_catalog(record))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise damaged(f"its description is malformed ({error!r})") from None


def _decode_catalog(record: dict[str, Any]) -> Catalog:
    variables = _decode_entries(record, "variables")
    if any(len(entry.parameters()) != 1 for entry in variables.values()):
        raise ValueError("a variable has no type")
    return Catalog(
        warp_size=_typed(record["warp_size"], int),
        kernels=_decode_entries(record, "kernels"),
        variables=variables,
        templates=tuple(_typed(name, str) for name in record["templates"]),
        overloaded=tuple(_typed(name, str) for name in record["overloaded"]),
        has_state=_typed(record["has_state"], bool),
        is_adapted=_typed(record["is_adapted"], bool),
        is_relocatable=_typed(record["is_relocatable"], bool),
        private=tuple(_typed(name, str) for name in record.get("private", ())),
        warnings=tuple(_typed(text, str) for text in record.get("warnings", ())),
    )


def _decode_entries(record: dict[str, Any], group: str) -> dict[str, Entry]:
    entries, fields = {}, record.get(f"fields_of_{group}", {})
    for name, (symbol, table, labels) in record[group].items():
        pairs = tuple((_typed(first, str), _typed(second, str)) for first, second in labels)
        entries[name] = Entry(_typed(symbol, str), tuple(table), pairs, tuple(fields.get(name, ())))
        entries[name].parameters()  # Raises now if it is ever going to.
    return entries


def _typed(value: Any, expected: type) -> Any:
    if type(value) is not expected:
        raise TypeError(f"{value!r} is not a {expected.__name__}")
    return value
