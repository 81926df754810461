"""Which asm statements are translated. The conformance suite checks what they compute."""

import pytest

from unigpu._compiler.source import inline_ptx
from unigpu._compiler.source.code import Code

OPERANDS = ': "+r"(r), "+l"(l), "+f"(f), "+d"(d) : "n"(1)'


def is_translated(text, operands=OPERANDS):
    return bool(inline_ptx.edits(Code(f'asm("{text}" {operands});', lambda _: False)))


@pytest.mark.parametrize(
    "text",
    [
        "add.f32 %0, %0, %0;",
        "ld.f32 %1, [%1];",
        "ld.global.u32.v2 {%0, _}, [%1 + -8];",
        "st.global.u8 [%1], %0;",
        "selp.b32 %0, 1, WARP_SZ, 2;",
        r".pragma \"nounroll\";",
        r"not.b32 %0, %0; // 100\% \012 not.b32 %0, %0;",
    ],
)
def test_what_nvidia_takes_is_translated(text):
    assert is_translated(text)


@pytest.mark.parametrize(
    "text",
    [
        "add.u32 %2, %2, %2;",
        "add.u32 %0, %0, 0f3f800000;",
        "add.f32 %2, %2, %4;",
        "add.u32 %0, %0;",
        "add.u32 %0, %0, 1 2;",
        "add.u32 %0, %%tid.x, 1;",
        "mov.u64 %1, %0;",
        "mov.u32 %4, %0;",
        "mov.u32 %0, %%clock64;",
        "shl.b64 %1, %1, %1;",
        "selp.b32 %0, 1, 0, %0;",
        "@%0 mov.u32 %0, 1;",
        "lop3.b32 %0, %0, %0, %0, %0;",
        "ld.u32 %0, [%0];",
        "ld.u32 %0, [%1 + %1];",
        "ld.f32 %3, [%1];",
        "ld.v4.u32 {%0, %0}, [%1];",
        "ld.v2.u32 %0, [%1];",
        "ld.nc.u32 %0, [%1];",
        "ld.release.gpu.u32 %0, [%1];",
        "st.ca.u32 [%1], %0;",
        "mov.u32 %0, 1; /*",
        "mov.u32 %0, 1; }",
        "ld. ;",
        "mov.b32 {, };",
    ],
)
def test_what_nvidia_refuses_is_not(text):
    assert not is_translated(text)


@pytest.mark.parametrize("operands", [': "r"(r)', ': : "=r"(r)', ': "=r"(r), "r"(r)'])
def test_outputs_and_inputs_have_their_places(operands):
    assert not is_translated("mov.u32 %0, 1;", operands)
