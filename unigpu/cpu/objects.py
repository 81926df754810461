"""Reads kernels, variables and shared memory out of an object file that the compiler made."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from unigpu.backend import elf
from unigpu.backend.elf import Elf, Symbol
from unigpu.backend.errors import CompileError

KERNEL_RECORD = "__unigpu_kernel_"
ADDRESS_RECORD = "__unigpu_address_"
FEATURES_SECTION = ".unigpu.features"

_SECTION_RELOCATIONS = 4
_SYMBOL_SECTION = 3
_PROTECTED = 3
_WRITABLE = 1
_RETAINED = 1 << 21
_NO_CONTENTS = 8
_NOP = b"\x90"
_VECTOR_ALIGNMENT = 16
_INDEX_VARIABLES = {
    prefix + name
    for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")
    for prefix in ("", f"_ZL{len(name)}")
}
_PRIVATE_PREFIXES = (
    "_ZN6unigpu6detail3cpu",
    "unigpu_cpu_",
    "_ZGV",
    "__tls_guard",
    "_TLS_MODULE_BASE_",
)


class Kernel(NamedTuple):
    record: str
    parameters: tuple[tuple[int, int], ...]
    shared_variables: tuple[str, ...]
    uses_dynamic_shared: bool
    launch_bound: int


def is_private(symbol: Symbol) -> bool:
    """Whether a thread-local variable is the prelude's or the compiler's, not shared memory."""
    return symbol.name.partition(".")[0] in _INDEX_VARIABLES or symbol.name.startswith(
        _PRIVATE_PREFIXES
    )


def _function_of(local: str) -> str:
    """The mangled name of a function's variable, without the variable's own part."""
    for match in re.finditer(r"E([0-9]+)", local):
        if re.fullmatch(r"(_+[0-9]+_?)?", local[match.end() + int(match[1]) :]):
            return local[: match.start()]
    return local


class ObjectFile:
    """An object file with one section for each function and variable."""

    def __init__(self, data: bytes) -> None:
        self._elf = Elf(data)
        self._symbols = self._elf.symbols()
        self._relocations = {
            section.info: section
            for section in self._elf.sections
            if section.type == _SECTION_RELOCATIONS
        }
        self._by_name = {symbol.name: symbol for symbol in self._symbols}
        self._by_section: dict[int, list[Symbol]] = {}
        for symbol in self._symbols:
            if symbol.type in (elf.SYMBOL_OBJECT, elf.SYMBOL_FUNCTION, elf.SYMBOL_THREAD_LOCAL):
                self._by_section.setdefault(symbol.section, []).append(symbol)

    def undefined(self) -> list[Symbol]:
        return [symbol for symbol in self._symbols if symbol.name and symbol.section == 0]

    def dynamic_shared_names(self) -> list[str]:
        """The `extern __shared__` arrays."""
        thread_locals = (s for s in self.undefined() if s.type == elf.SYMBOL_THREAD_LOCAL)
        return [symbol.name for symbol in thread_locals if not is_private(symbol)]

    def features(self) -> list[str]:
        section = self._elf.section(FEATURES_SECTION)
        text = self._elf.contents(section) if section else b""
        return sorted(set(text.decode().replace("\0", " ").split()))

    def target_of(self, record: str) -> str:
        """The symbol of the kernel or the variable that a record stands for."""
        symbol = self._by_name.get(record)
        if symbol is None:
            raise CompileError("the options make the compiler emit no machine code")
        field = symbol.value + (8 if record.startswith(KERNEL_RECORD) else 0)
        for offset, target, addend in self._references(symbol.section):
            if offset == field and target.type != _SYMBOL_SECTION:
                return target.name
            if offset == field:
                return next(s.name for s in self._by_section[target.section] if s.value == addend)
        raise elf.damaged(f"{record} is not the address of a kernel or a variable")

    def kernels(self) -> dict[str, Kernel | None]:
        """By symbol. None for a kernel that was not asked for, and so has no entry."""
        kernels: dict[str, Kernel | None] = {
            symbol.name: None
            for symbol in self._symbols
            if symbol.type == elf.SYMBOL_FUNCTION and symbol.other & 3 == _PROTECTED
        }
        for record in self._records(KERNEL_RECORD):
            shared = self._shared_memory_reached(record.section)
            kernels[self.target_of(record.name)] = Kernel(
                record.name,
                self._parameters(record),
                tuple(sorted(symbol.name for symbol in shared if symbol.section != 0)),
                any(symbol.section == 0 for symbol in shared),
                self._launch_bound(self._by_name[self.target_of(record.name)]),
            )
        return kernels

    def variables(self) -> dict[str, int]:
        """The size of each variable, by symbol."""
        asked_for = {self.target_of(record.name) for record in self._records(ADDRESS_RECORD)}
        return {
            symbol.name: symbol.size
            for symbol in self._symbols
            if symbol.type == elf.SYMBOL_OBJECT
            and 0 < symbol.section < len(self._elf.sections)
            and (symbol.name in asked_for or self._is_variable(symbol))
        }

    def has_debug_symbols(self) -> bool:
        """Whether it has more than line numbers. Only full debug information names the types."""
        strings = self._elf.section(".debug_str")
        return strings is not None and b"unsigned int\0" in self._elf.contents(strings)

    def constant_bytes(self) -> int:
        """The prelude marks each `__constant__` variable as one to retain."""
        return sum(section.size for section in self._elf.sections if section.flags & _RETAINED)

    def variables_with_margins(self) -> list[str]:
        """Those with a section of their own, after which `with_layout` leaves unused bytes."""
        symbols = map(self._by_name.__getitem__, self.variables())
        return [
            symbol.name
            for symbol in symbols
            if 0 < symbol.size == self._elf.sections[symbol.section].size
        ]

    def with_layout(self, margin_bytes: int, *, is_dense: bool) -> bytes:
        """The file with unused bytes after each variable, and shared ones aligned for a `float4`.

        NVIDIA lays a function's variables out one after another, so only the first is sure to be
        aligned. `is_dense` leaves the others as misaligned as they would be there.
        """
        data = bytearray(self._elf.image)
        (table,) = struct.unpack_from("<Q", data, 40)
        previous = None
        for index, section in enumerate(self._elf.sections):
            if section.name.startswith(".tbss"):
                header = table + 64 * index
                struct.pack_into("<Q", data, header + 32, section.size + margin_bytes)
                function = section.name.startswith(".tbss._ZZ") and _function_of(section.name)
                if not (is_dense and function and function == previous):
                    (alignment,) = struct.unpack_from("<Q", data, header + 48)
                    struct.pack_into("<Q", data, header + 48, max(alignment, _VECTOR_ALIGNMENT))
                previous = function
        for name in self.variables_with_margins() if margin_bytes else ():
            index = self._by_name[name].section
            section = self._elf.sections[index]
            offset = section.offset
            if section.type != _NO_CONTENTS:
                offset = len(data)
                data += self._elf.contents(section) + bytes(margin_bytes)
            struct.pack_into(
                "<QQ", data, table + 64 * index + 24, offset, section.size + margin_bytes
            )
        return bytes(data)

    def _launch_bound(self, kernel: Symbol) -> int:
        """The prelude records `__launch_bounds__(N)` as N no-op instructions before the kernel."""
        before = self._elf.contents(self._elf.sections[kernel.section])[: kernel.value]
        return len(before) if before == _NOP * len(before) else 0

    def _is_variable(self, symbol: Symbol) -> bool:
        # Ours, the compiler's own tables, virtual tables and guards.
        if symbol.name.startswith(("__unigpu_", "_ZT", "_ZG")):
            return False
        section = self._elf.sections[symbol.section]
        if section.flags & _WRITABLE and not section.name.startswith(".data.rel.ro"):
            # Clang splits a static struct into pieces, and numbers them after a dot.
            return "." not in symbol.name or symbol.name.startswith("_Z")
        return "." not in symbol.name and not symbol.name.startswith(("_ZZ", "_ZN6unigpu"))

    def _records(self, prefix: str) -> list[Symbol]:
        return [symbol for symbol in self._symbols if symbol.name.startswith(prefix)]

    def _references(self, section: int) -> list[tuple[int, Symbol, int]]:
        table = self._relocations.get(section)
        rows = struct.iter_unpack("<QIIq", self._elf.contents(table)) if table else ()
        return [(offset, self._symbols[index], addend) for offset, _, index, addend in rows]

    def _parameters(self, record: Symbol) -> tuple[tuple[int, int], ...]:
        data = self._elf.symbol_contents(record)
        (count,) = struct.unpack_from("<Q", data, 16)
        numbers = struct.unpack_from(f"<{2 * count}Q", data, 24)
        parameters, end = [], 0
        for size, alignment in zip(numbers[:count], numbers[count:], strict=True):
            offset = end + -end % alignment
            parameters.append((offset, size))
            end = offset + size
        return tuple(parameters)

    def _shared_memory_reached(self, start: int) -> set[Symbol]:
        seen, pending = {start}, [start]
        reached: set[Symbol] = set()
        while pending:
            section = pending.pop()
            reached.update(self._by_section.get(section, ()) if section else ())
            for _, target, _ in self._references(section):
                reached.add(target)
                if target.section not in seen:
                    seen.add(target.section)
                    pending.append(target.section)
        return {
            symbol
            for symbol in reached
            if symbol.type == elf.SYMBOL_THREAD_LOCAL and not is_private(symbol)
        }
