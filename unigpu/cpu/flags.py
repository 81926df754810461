"""The options that make a host compiler treat source as a GPU's compiler does."""

from __future__ import annotations

import re

from unigpu.backend import CompileRequest
from unigpu.cpu import host
from unigpu.cpu.variant import Variant

_COMMON = (
    "-pipe -nostdinc -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics "
    "-fno-asynchronous-unwind-tables -fno-stack-protector -Wno-attributes -Wno-psabi "
    # One section for each function and variable shows which kernel uses which shared memory.
    "-ffunction-sections -fdata-sections "
    # Kernels pun types, let integers wrap and read no errno. GPUs have no floating-point traps.
    "-fno-strict-aliasing -fwrapv -fno-math-errno -fno-trapping-math -ffp-contract=fast "
    # A null pointer must fault where it is used, and a large frame must not skip the guard.
    "-fno-delete-null-pointer-checks -fstack-clash-protection "
    # The prelude has its own.
    "-fno-builtin-printf"
)
_GCC = (
    "-fno-gnu-unique -fno-extern-tls-init -fno-ipa-icf -fno-isolate-erroneous-paths-dereference "
    "-fno-reorder-blocks-and-partition -fdiagnostics-color=never "
    # Enough to put a small kernel inside the loop over its threads.
    "--param=max-inline-insns-auto=100"
)
_CLANG = (
    "-fno-strict-float-cast-overflow -fno-color-diagnostics -Wno-unused-command-line-argument "
    "-Wno-pass-failed -Wno-keyword-macro"
)
_LATE_ALIGNAS = re.compile(r"\b__shared__\s+alignas\b")


def compile_flags(request: CompileRequest, variant: Variant, *, is_clang: bool) -> list[str]:
    """The user's own options come last, so that they win."""
    flags = [
        f"-std=gnu++{request.standard}",
        f"-DUNIGPU_NATIVE_WARP_SIZE={variant.warp_size}",
        "-O3",
        *_COMMON.split(),
        *(_CLANG if is_clang else _GCC).split(),
    ]
    if not any(option.startswith(("-march=", "-mcpu=")) for option in request.options):
        flags.append("-march=native" if host.machine() == "x86_64" else "-mcpu=native")
    if request.fast_math:
        # Like the vendors' fast maths, and unlike -ffast-math, this keeps NaN and infinity.
        flags.append("-freciprocal-math")
    if request.line_info:
        flags += ["-gdwarf-4", "-g1"]
    if request.relocatable:
        flags.append("-D__UNIGPU_CPU_RELOCATABLE__")
    if any(_LATE_ALIGNAS.search(text) for text in (request.source, *request.headers.values())):
        flags.append("-D__UNIGPU_CPU_LATE_ALIGNAS__")
    return [*flags, *request.options]
