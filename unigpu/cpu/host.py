"""Facts about this machine's processor and memory."""

from __future__ import annotations

import functools
import os
from pathlib import Path

# The instruction sets that a compiler may use unasked: its macro, and the name that Linux lists.
INSTRUCTION_SETS = {
    "__SSE3__": "pni",
    "__SSSE3__": "ssse3",
    "__SSE4_1__": "sse4_1",
    "__SSE4_2__": "sse4_2",
    "__SSE4A__": "sse4a",
    "__POPCNT__": "popcnt",
    "__LZCNT__": "abm",
    "__BMI__": "bmi1",
    "__BMI2__": "bmi2",
    "__TBM__": "tbm",
    "__ADX__": "adx",
    "__MOVBE__": "movbe",
    "__F16C__": "f16c",
    "__FMA__": "fma",
    "__FMA4__": "fma4",
    "__XOP__": "xop",
    "__GFNI__": "gfni",
    "__AVX__": "avx",
    "__AVX2__": "avx2",
    "__AVXVNNI__": "avx_vnni",
    "__AVX512F__": "avx512f",
    "__AVX512BW__": "avx512bw",
    "__AVX512CD__": "avx512cd",
    "__AVX512DQ__": "avx512dq",
    "__AVX512ER__": "avx512er",
    "__AVX512VL__": "avx512vl",
    "__AVX512IFMA__": "avx512ifma",
    "__AVX512VBMI__": "avx512vbmi",
    "__AVX512VBMI2__": "avx512_vbmi2",
    "__AVX512VNNI__": "avx512_vnni",
    "__AVX512BITALG__": "avx512_bitalg",
    "__AVX512VPOPCNTDQ__": "avx512_vpopcntdq",
    "__AVX512BF16__": "avx512_bf16",
    "__AVX512FP16__": "avx512_fp16",
    "__ARM_FEATURE_ATOMICS": "atomics",
    "__ARM_FEATURE_RCPC": "lrcpc",
    "__ARM_FEATURE_JCVT": "jscvt",
    "__ARM_FEATURE_COMPLEX": "fcma",
    "__ARM_FEATURE_DOTPROD": "asimddp",
    "__ARM_FEATURE_QRDMX": "asimdrdm",
    "__ARM_FEATURE_FP16_SCALAR_ARITHMETIC": "fphp",
    "__ARM_FEATURE_FP16_FML": "asimdfhm",
    "__ARM_FEATURE_BF16": "bf16",
    "__ARM_FEATURE_MATMUL_INT8": "i8mm",
    "__ARM_FEATURE_SHA3": "sha3",
    "__ARM_FEATURE_SVE": "sve",
    "__ARM_FEATURE_SVE2": "sve2",
}


def _first_record(path: str) -> dict[str, str]:
    fields = {}
    with Path(path).open(errors="replace") as lines:
        for line in lines:
            name, colon, value = line.partition(":")
            if not colon:
                break
            fields[name.strip()] = value.strip()
    return fields


@functools.cache
def _processor() -> dict[str, str]:
    return _first_record("/proc/cpuinfo")


def machine() -> str:
    return os.uname().machine


def processor_name() -> str:
    return _processor().get("model name", f"{machine()} processor")


def features() -> frozenset[str]:
    """The processor's instruction sets, by their names in `INSTRUCTION_SETS`."""
    listed = _processor().get("flags") or _processor().get("Features", "")
    return frozenset(listed.split()) & frozenset(INSTRUCTION_SETS.values())


def memory_bytes() -> tuple[int, int]:
    """Available and total memory."""
    fields = _first_record("/proc/meminfo")
    available, total = (int(fields[name].split()[0]) << 10 for name in ("MemAvailable", "MemTotal"))
    return available, total
