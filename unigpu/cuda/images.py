"""Reads cubins, fatbins and PTX.

The driver takes an image without its length, so nothing may reach it that has not passed here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from unigpu.backend import elf
from unigpu.backend.compiler import ImageContents
from unigpu.backend.errors import CompileError

_MACHINE_CUDA = 190
_SYMBOL_IS_ENTRY = 0x10
_SYMBOL_CUDA_OBJECT = 13  # What a variable is in relocatable code.
_ATTRIBUTE_HAS_PAYLOAD = 4
_ATTRIBUTE_PARAMETER = 0x17
_ATTRIBUTE_LARGE_PARAMETER = 0x45

_FATBIN_MAGIC = b"\x50\xed\x55\xba"
_FATBIN_PTX = 1
_FATBIN_CUBIN = 2
_FATBIN_COMPRESSED = 0x1000 | 0x2000 | 0x4000 | 0x8000

_PTX_COMMENT = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.DOTALL)
_PTX_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?")
_PTX_VARIABLE = re.compile(
    r"\.(?:global|const)((?:\s+\.align\s+\w+|\s+\.[\w().]+){1,6}\s+[^=;{]{1,9999})"
)
_PTX_DECLARATOR = re.compile(r"\s([\w$%]+)\s*((?:\[\s*\d{1,18}\s*\]\s*){0,8})$")


class _FatbinEntry(NamedTuple):
    kind: int
    capability: int
    contents: bytes | None
    """None if it is compressed."""


def inspect(image: bytes, capability: int) -> ImageContents:
    """Lists an image. Raises `CompileError` unless a GPU of `capability`, such as 90, runs it."""
    if image.startswith(elf.MAGIC):
        return _inspect_cubin(image, capability)
    if image.startswith(_FATBIN_MAGIC):
        return _inspect_fatbin(image, capability)
    return _inspect_ptx(image, capability)


def _cubin_runs_on(built: int, capability: int) -> bool:
    return built // 10 == capability // 10 and built <= capability


def _wrong_gpu(built: str, capability: int) -> CompileError:
    return CompileError(
        f"the image was built for {built}, and cannot run on cuda:sm_{capability}. "
        f"Compile it for sm_{capability}."
    )


def _inspect_cubin(image: bytes, capability: int) -> ImageContents:
    cubin = elf.Elf(image)
    if cubin.machine != _MACHINE_CUDA:
        raise _wrong_gpu(elf.machine_name(cubin.machine), capability)
    built = (cubin.flags >> 8 if cubin.abi_version >= 8 else cubin.flags) & 0xFF
    if not _cubin_runs_on(built, capability):
        raise _wrong_gpu(f"cuda:sm_{built}", capability)
    sections = {section.name: section for section in cubin.sections}
    kernels, variables = {}, {}
    for symbol in cubin.symbols():
        if not 0 < symbol.section < len(cubin.sections):
            continue
        if symbol.type == elf.SYMBOL_FUNCTION and symbol.other & _SYMBOL_IS_ENTRY:
            attributes = sections.get(f".nv.info.{symbol.name}")
            kernels[symbol.name] = attributes and _cubin_parameters(cubin.contents(attributes))
        is_data = cubin.sections[symbol.section].name.startswith((".nv.global", ".nv.constant"))
        if is_data and symbol.type in (elf.SYMBOL_OBJECT, _SYMBOL_CUDA_OBJECT):
            variables[symbol.name] = symbol.size
    return ImageContents(kernels, variables)


def _cubin_parameters(attributes: bytes) -> tuple[tuple[int, int], ...]:
    parameters = {}
    position = 0
    while position < len(attributes):
        form, attribute, length = elf.unpack("<BBH", attributes, position)
        position += 4
        if form != _ATTRIBUTE_HAS_PAYLOAD:
            continue
        if attribute in (_ATTRIBUTE_PARAMETER, _ATTRIBUTE_LARGE_PARAMETER):
            ordinal, offset, bits = elf.unpack("<4xHHI", attributes, position)
            size = bits >> 18 if attribute == _ATTRIBUTE_PARAMETER else bits & 0xFFFF
            parameters[ordinal] = (offset, size)
        position += length
    return tuple(parameters[ordinal] for ordinal in sorted(parameters))


def _inspect_fatbin(image: bytes, capability: int) -> ImageContents:
    entries = list(_fatbin_entries(image))
    usable = [
        entry
        for entry in entries
        if (entry.kind == _FATBIN_CUBIN and _cubin_runs_on(entry.capability, capability))
        or (entry.kind == _FATBIN_PTX and entry.capability <= capability)
    ]
    if not usable:
        built = sorted({f"cuda:sm_{entry.capability}" for entry in entries})
        raise _wrong_gpu(", ".join(built) or "no GPU", capability)
    # As the driver chooses: machine code before PTX, and then the newest.
    best = max(usable, key=lambda entry: (entry.kind, entry.capability))
    if best.contents is None:
        return ImageContents({}, {}, complete=False)
    read = _inspect_cubin if best.kind == _FATBIN_CUBIN else _inspect_ptx
    return read(best.contents, capability)


def _fatbin_entries(image: bytes) -> Iterator[_FatbinEntry]:
    header_size, size = elf.unpack("<6xHQ", image)
    body = elf.take(image, header_size, size)
    position = 0
    while position < len(body):
        kind, header_size, size, capability, flags = elf.unpack("<H2xIQ12xI8xQ", body, position)
        if header_size < 48:
            raise elf.damaged(f"a fatbin entry has a header of {header_size} bytes")
        contents = elf.take(body, position + header_size, size)
        yield _FatbinEntry(kind, capability, None if flags & _FATBIN_COMPRESSED else contents)
        position += header_size + size


def _inspect_ptx(image: bytes, capability: int) -> ImageContents:
    text = _PTX_COMMENT.sub(" ", image.rstrip(b"\0").decode("latin-1"))
    if "\0" in text or not re.match(r"\s*\.version\s", text):
        raise CompileError(
            f"the image is not a cubin, a fatbin or PTX, which cuda:sm_{capability} needs. "
            "For C++ source, use compile()."
        )
    target = re.search(r"\.target\s+sm_([0-9]{2,3})", text)
    if target and int(target[1]) > capability:
        raise _wrong_gpu(f"cuda:sm_{target[1]}", capability)
    kernels = {name: _ptx_parameters(parameters) for name, parameters in _PTX_ENTRY.findall(text)}
    declarations = filter(None, map(_ptx_declaration, _PTX_VARIABLE.findall(text)))
    return ImageContents(kernels, {name: size for name, size, _ in declarations})


def _ptx_parameters(text: str) -> tuple[tuple[int, int], ...] | None:
    layout = []
    offset = 0
    for parameter in filter(str.strip, text.split(",")):
        declaration = _ptx_declaration(parameter)
        if declaration is None:
            return None
        _, size, alignment = declaration
        offset += -offset % alignment
        layout.append((offset, size))
        offset += size
    return tuple(layout)


def _ptx_declaration(text: str) -> tuple[str, int, int] | None:
    """The name, size and alignment in text like `.param .align 8 .b8 name[24]`."""
    bits = re.search(r"\.(?:bf|[busf])(8|16|32|64|128)(x2)?\b", text)
    declarator = _PTX_DECLARATOR.search(" ".join(text.split()))
    if bits is None or declarator is None:
        return None
    vector = re.search(r"\.v([248])\b", text)
    size = alignment = int(bits[1]) // 8 * (2 if bits[2] else 1) * (int(vector[1]) if vector else 1)
    # After `.ptr`, an alignment is that of the data pointed to.
    if stated := re.search(r"\.align\s+([1-9][0-9]{0,8})", text.partition(".ptr")[0]):
        alignment = int(stated[1])
    for extent in re.findall(r"\d+", declarator[2]):
        size *= int(extent)
    return declarator[1], size, alignment
