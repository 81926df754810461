"""The portability header stands in for hipRTC's own, so it must give the same machine code."""

from pathlib import Path

import pytest

import unigpu
from unigpu._vendor.rtc import RuntimeCompiler
from unigpu.backend.elf import Elf
from unigpu.hip import libraries

SOURCE = Path(__file__).with_name("primitives.hip")
FUNCTION = 2


def machine_code(image):
    elf = Elf(image)
    functions = [symbol for symbol in elf.symbols(dynamic=True) if symbol.type == FUNCTION]
    return {symbol.name: elf.symbol_contents(symbol) for symbol in functions}


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100"])
def test_primitives_compile_to_the_same_bytes_as_with_amds_header(rocm, architecture):
    hiprtc = RuntimeCompiler(libraries.load("hiprtc").symbols, "hiprtc")
    options = [f"--offload-arch={architecture}"]
    amds = hiprtc.compile(
        SOURCE.read_text(), name=SOURCE.name, headers={}, options=options, names={}, output="Code"
    )
    expected = machine_code(amds.image)
    assert len(expected) == SOURCE.read_text().count("\nKERNEL(")
    assert machine_code(unigpu.compile(SOURCE, target=f"hip:{architecture}").image) == expected
