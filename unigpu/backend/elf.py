"""A small reader of 64-bit little-endian ELF files, for plugins that inspect their images.

Every offset is checked, so a damaged file gives `CompileError` and never another exception.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from unigpu.backend.errors import CompileError

MAGIC = b"\x7fELF"

SYMBOL_OBJECT = 1
SYMBOL_FUNCTION = 2
SYMBOL_THREAD_LOCAL = 6
BINDING_GLOBAL = 1

_MACHINES = {62: "an x86-64 cpu", 183: "an Arm cpu", 190: "an NVIDIA GPU", 224: "an AMD GPU"}
_SECTION_SYMBOLS = 2
_SECTION_NOTES = 7
_SECTION_NO_BITS = 8
_SECTION_DYNAMIC_SYMBOLS = 11
_SEGMENT_FORMAT = "<IIQQQQQQ"
_SECTION_FORMAT = "<IIQQQQIIQQ"
_SYMBOL_FORMAT = "<IBBHQQ"


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    type: int
    """`SYMBOL_OBJECT`, `SYMBOL_FUNCTION`..."""
    binding: int
    other: int
    section: int
    """An index into `Elf.sections`, or a reserved number. Zero if the symbol is undefined."""
    value: int
    size: int


def damaged(detail: str) -> CompileError:
    """The error for an image that cannot be read."""
    return CompileError(f"the image is truncated or damaged: {detail}. Build or copy it again")


def machine_name(machine: int) -> str:
    """What an ELF header's machine number stands for, in words for a message."""
    return _MACHINES.get(machine, f"ELF machine {machine}")


def take(data: bytes, offset: int, size: int) -> bytes:
    """`size` bytes from `offset`, all of which must exist."""
    if offset < 0 or size < 0 or offset + size > len(data):
        raise damaged(f"it needs bytes {offset} to {offset + size} but has {len(data)}")
    return data[offset : offset + size]


def unpack(layout: str, data: bytes, offset: int = 0) -> tuple[Any, ...]:
    """`struct.unpack_from`, with `CompileError` for data that is too short."""
    return struct.unpack(layout, take(data, offset, struct.calcsize(layout)))


class Elf:
    """The header fields, sections, symbols and notes of an image."""

    def __init__(self, image: bytes) -> None:
        if not image.startswith(MAGIC + b"\x02\x01"):
            raise CompileError("the image is not a 64-bit little-endian ELF file")
        self.image = image
        header = unpack("<7xBB7xHH12xQQI2xHHHHH", image)
        self.abi_version: int = header[1]
        self.type: int = header[2]
        self.machine: int = header[3]
        self.flags: int = header[6]

        for segment in self._table(_SEGMENT_FORMAT, header[4], header[7], header[8]):
            take(image, segment[2], segment[5])
        rows = self._table(_SECTION_FORMAT, header[5], header[9], header[10])
        if header[11] >= len(rows):
            raise damaged("it has no table of section names")
        names = take(image, *rows[header[11]][4:6])
        self.sections = [Section(_string(names, row[0]), *row[1:8]) for row in rows]
        for section in self.sections:
            # Vendors have section types of their own that occupy no room in the file.
            if section.type < _SECTION_NO_BITS:
                self.contents(section)

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, section: Section) -> bytes:
        if section.type == _SECTION_NO_BITS:
            return b""
        return take(self.image, section.offset, section.size)

    def symbols(self, *, dynamic: bool = False) -> list[Symbol]:
        """The full symbol table, or the one that a loader sees. Empty if there is none."""
        wanted = _SECTION_DYNAMIC_SYMBOLS if dynamic else _SECTION_SYMBOLS
        table = next((section for section in self.sections if section.type == wanted), None)
        if table is None:
            return []
        if table.link >= len(self.sections) or table.size % struct.calcsize(_SYMBOL_FORMAT):
            raise damaged("its symbol table is malformed")
        names = self.contents(self.sections[table.link])
        return [
            Symbol(_string(names, name), info & 15, info >> 4, *rest)
            for name, info, *rest in struct.iter_unpack(_SYMBOL_FORMAT, self.contents(table))
        ]

    def symbol_contents(self, symbol: Symbol) -> bytes:
        """The initial bytes of a variable, before any relocation."""
        if not 0 < symbol.section < len(self.sections):
            raise damaged(f"the symbol {symbol.name} lies in no section")
        section = self.sections[symbol.section]
        return take(self.contents(section), symbol.value - section.address, symbol.size)

    def notes(self) -> Iterator[tuple[str, int, bytes]]:
        """The owner, type and contents of each note."""
        for section in self.sections:
            data = self.contents(section) if section.type == _SECTION_NOTES else b""
            offset = 0
            while offset < len(data):
                owner_size, size, note_type = unpack("<III", data, offset)
                owner = take(data, offset + 12, owner_size).rstrip(b"\0")
                offset += 12 + owner_size + -owner_size % 4
                yield owner.decode(errors="replace"), note_type, take(data, offset, size)
                offset += size + -size % 4

    def _table(self, layout: str, offset: int, row_size: int, count: int) -> list[tuple[Any, ...]]:
        if count and row_size != struct.calcsize(layout):
            raise damaged(f"a header table has rows of {row_size} bytes")
        return list(struct.iter_unpack(layout, take(self.image, offset, count * row_size)))


def _string(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset)
    if end < 0:
        raise damaged("a name lies outside its string table")
    return table[offset:end].decode(errors="replace")
