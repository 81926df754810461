"""Reads the kernels of an AMD code object, with the disassembler of the ROCm that compiled it."""

import ctypes
import re
import struct
from dataclasses import dataclass, replace

from unigpu.backend.elf import Elf
from unigpu.hip import libraries

ARCHITECTURES = ["gfx90a", "gfx942", "gfx1100"]
# Where the chip has an instruction that adds to a float in global memory.
FLOAT_ADDITIONS = [(each, "float32") for each in ARCHITECTURES] + [
    ("gfx90a", "float64"),
    ("gfx942", "float64"),
]

_READ = ctypes.CFUNCTYPE(
    ctypes.c_uint64, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p
)
_PRINT = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
_ANNOTATE = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_void_p)
# Of a kernel descriptor: the bytes of shared memory and of scratch, and COMPUTE_PGM_RSRC1.
_DESCRIPTOR = struct.Struct("<II40xI")


@dataclass(frozen=True)
class KernelCode:
    architecture: str
    instructions: list[str]
    shared_bytes: int
    scratch_bytes: int
    registers: int
    """The vector registers of a lane."""

    def matching(self, pattern):
        return [line for line in self.instructions if re.match(pattern, line)]

    def without(self, pattern):
        """This code with a planted fault."""
        return replace(self, instructions=self.matching(f"(?!{pattern})"))

    def awaits_write_backs(self):
        """Whether each write-back of the L2 cache is waited for before the next store or atomic."""
        pending = False
        for line in self.instructions:
            if pending and re.match("(global|flat)_(store|atomic)", line):
                return False
            if line.startswith("buffer_wbl2"):
                pending = True
            elif re.match(r"s_waitcnt.* vmcnt\(0\)", line):
                pending = False
        return True


def kernels_of(binary):
    """By the names under which they were compiled."""
    architecture = binary.target.split(":")[1]
    elf = Elf(binary.image)
    symbols = {symbol.name: symbol for symbol in elf.symbols(dynamic=True)}
    kernels = {}
    for name, entry in binary._catalog.kernels.items():
        descriptor = elf.symbol_contents(symbols[f"{entry.symbol}.kd"])
        shared_bytes, scratch_bytes, resources = _DESCRIPTOR.unpack_from(descriptor)
        instructions = disassemble(elf.symbol_contents(symbols[entry.symbol]), architecture)
        registers = 8 * (resources % 64 + 1)
        kernels[name] = KernelCode(
            architecture, instructions, shared_bytes, scratch_bytes, registers
        )
    return kernels


def disassemble(code, architecture):
    comgr, lines = libraries.load("amd_comgr").symbols, []

    def read(offset, target, nbytes, _):
        part = code[offset : offset + nbytes]
        ctypes.memmove(target, part, len(part))
        return len(part)

    callbacks = (
        _READ(read),
        _PRINT(lambda text, _: lines.append(text.decode().strip())),
        _ANNOTATE(lambda *_: None),
    )
    info, size, offset = ctypes.c_uint64(), ctypes.c_uint64(), 0
    isa = f"amdgcn-amd-amdhsa--{architecture}".encode()
    assert comgr.amd_comgr_create_disassembly_info(isa, *callbacks, ctypes.byref(info)) == 0
    try:
        while offset < len(code):
            status = comgr.amd_comgr_disassemble_instruction(
                info, ctypes.c_uint64(offset), None, ctypes.byref(size)
            )
            assert status == 0, f"no instruction of {architecture} at byte {offset}"
            offset += size.value
    finally:
        comgr.amd_comgr_destroy_disassembly_info(info)
    return lines
