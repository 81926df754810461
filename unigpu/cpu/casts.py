"""Makes g++'s x86 code convert floats to integers as a GPU does: NaN gives 0, and the rest clamps.

Clang has an option for this and Arm does it in hardware. g++ has none, so its assembly is edited.
The added instructions leave the flags alone, and use only two registers that were set aside.
"""

from __future__ import annotations

import re

COMPILER_FLAGS = ("-ffixed-xmm14", "-ffixed-xmm15")

_SCALAR = re.compile(r"^\t(v?)cvtts([sd])2(u?)si[lq]?\t(.+), (%\w+)$", re.MULTILINE)
_VECTOR = re.compile(r"^\tv?cvttp[sd]2", re.MULTILINE)

# The least value that is too large, for each type of float and width of integer.
_LIMITS = """
	.section .rodata.cst8,"aM",@progbits,8
	.balign 8
.Lunigpu_limit_s32: .float 2147483648.0, 0
.Lunigpu_limit_s64: .float 9223372036854775808.0, 0
.Lunigpu_limit_d32: .double 2147483648.0
.Lunigpu_limit_d64: .double 9223372036854775808.0
"""


def has_vector_casts(assembly: str) -> bool:
    """`saturate` does not edit these, so such code must be compiled without vectorising."""
    return _VECTOR.search(assembly) is not None


def saturate(assembly: str) -> str:
    edited, count = _SCALAR.subn(_saturating_cast, assembly)
    return edited + _LIMITS if count else assembly


def _saturating_cast(match: re.Match[str]) -> str:
    vex, real, unsigned, source, result = match.groups()
    bits = 32 if result.startswith("%e") or result.endswith("d") else 64
    value, scratch = "%xmm15", "%xmm14"
    move = "movd" if bits == 32 else "movq"

    def update(operation: str, operand: str, target: str) -> str:
        return f"{operation} {operand}, {target}" + (f", {target}" if vex else "")

    steps = [f"{'movaps' if source.startswith('%xmm') else f'movs{real}'} {source}, {value}"]
    if unsigned:
        # AVX-512's conversion already gives the largest integer for too large a value.
        steps += [
            update("xorps", scratch, scratch),
            update(f"maxs{real}", scratch, value),
            f"cvtts{real}2usi {value}, {result}",
        ]
    else:
        # Out of range gives the least integer, whose complement is the largest.
        steps += [
            f"movaps {value}, {scratch}",
            update(f"cmpords{real}", scratch, scratch),
            update("andps", scratch, value),
            f"cvtts{real}2si {value}, {result}",
            update(f"cmpnlts{real}", f".Lunigpu_limit_{real}{bits}(%rip)", value),
            f"pshufd $0, {value}, {value}",
            f"{move} {result}, {scratch}",
            update("pxor", value, scratch),
            f"{move} {scratch}, {result}",
        ]
    return "\n".join(f"\t{vex}{step}" for step in steps)
