"""The portability header stands in for hipRTC's own, so it must give the same machine code."""

from collections import Counter
from pathlib import Path

import pytest
from amd_code import ARCHITECTURES, disassemble

import unigpu
from unigpu._vendor.rtc import RuntimeCompiler
from unigpu.backend.elf import Elf
from unigpu.hip import libraries

SOURCE = Path(__file__).with_name("primitives.hip")
FUNCTION = 2
# AMD's header takes it for granted that these meet the device's own memory.
ON_DEVICE_MEMORY = ["least", "greatest", "bitwise_or"]
# With newer compilers it does so for these too.
FLOAT_SUMS = ["add_float", "add_double"]
# Ours wait for the cache's write-back as well.
FENCES = ["device_fence", "system_fence"]


def machine_code(image):
    elf = Elf(image)
    functions = [symbol for symbol in elf.symbols(dynamic=True) if symbol.type == FUNCTION]
    return {symbol.name: elf.symbol_contents(symbol) for symbol in functions}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_primitives_compile_to_the_same_bytes_as_with_amds_header(rocm, architecture):
    hiprtc = RuntimeCompiler(libraries.load("hiprtc").symbols, "hiprtc")
    options = [f"--offload-arch={architecture}"]
    amds = hiprtc.compile(
        SOURCE.read_text(), name=SOURCE.name, headers={}, options=options, names={}, output="Code"
    )
    expected = machine_code(amds.image)
    assert len(expected) == SOURCE.read_text().count("\nKERNEL(")
    found, promised = (
        machine_code(unigpu.compile(SOURCE, target=f"hip:{architecture}", defines=defines).image)
        for defines in ({}, {"UNIGPU_DEVICE_MEMORY_ATOMICS": 1})
    )
    found |= {name: promised[name] for name in ON_DEVICE_MEMORY}
    for name in FLOAT_SUMS:
        assert expected.pop(name) in (found.pop(name), promised[name]), name
    for name in FENCES:
        ours, theirs = (
            Counter(disassemble(code.pop(name), architecture)) for code in (found, expected)
        )
        assert ours - theirs <= Counter(["s_waitcnt vmcnt(0)"])
        assert not theirs - ours
    assert found == expected
