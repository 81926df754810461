"""The options that make a host compiler treat source as a GPU's compiler does."""

from __future__ import annotations

import re

from unigpu.backend import CompileRequest
from unigpu.cpu import host
from unigpu.cpu.toolchain import Toolchain
from unigpu.cpu.variant import Variant

_COMMON = (
    "-pipe -nostdinc -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics "
    "-fno-asynchronous-unwind-tables -fno-stack-protector -Wno-psabi -Ulinux -Uunix "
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
    # Kernels index across the rows of an array, and along the members of a vector.
    "-fno-aggressive-loop-optimizations "
    # With this, a function that lacks its `return` still returns, as it does on NVIDIA.
    "-fsanitize=unreachable "
    # Enough to put a small kernel inside the loop over its threads.
    "--param=max-inline-insns-auto=100"
)
_CLANG = (
    "-fno-strict-float-cast-overflow -fno-color-diagnostics -Wno-unused-command-line-argument "
    "-Wno-pass-failed -Wno-keyword-macro -fno-strict-return"
)

# Memory accesses call native/hooks.hpp.
_INSTRUMENT = "-fsanitize=thread -fno-plt -fno-optimize-sibling-calls"
_INSTRUMENT_GCC = (
    "--param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0 -Wno-tsan"
)
_INSTRUMENT_CLANG = (
    "-mllvm -tsan-distinguish-volatile -fno-sanitize-thread-func-entry-exit "
    "-mllvm -tsan-instrument-read-before-write"
)
_CHECK = "-O1 -fsanitize=alignment,bounds,shift-exponent -fno-builtin-memcpy -fno-builtin-memset"
# An access must not be moved to where the source does not make it. A copy of a struct that is
# passed or returned by value is seen only if the call is inlined.
_CHECK_GCC = (
    "-fno-tree-loop-im -fno-tree-loop-optimize -fno-ssa-phiopt -finline-functions "
    # Shared variables keep the order of their declarations, and so NVIDIA's alignment.
    "-fno-toplevel-reorder"
)
# Calls that were merged would lose their lines.
_CHECK_CLANG = (
    "-fno-sanitize=local-bounds -mllvm -simplifycfg-sink-common=false "
    "-mllvm -simplifycfg-hoist-common=false -mllvm -enable-tail-merge=false"
)

# No call is copied, merged with another or moved out of the source's order.
_EXACT_SITES_GCC = (
    "-D__UNIGPU_CPU_EXACT_SITES__ -fno-thread-jumps -fno-tree-dominator-opts -fno-tree-vrp "
    "-fno-tree-ch -fno-unswitch-loops -fno-split-loops -fno-split-paths -fno-peel-loops "
    "-fno-version-loops-for-strides -fno-tree-tail-merge -fno-crossjumping -fno-reorder-blocks "
    "-fno-partial-inlining -fno-ipa-cp-clone"
)
_ACTIVE_LANES = re.compile(
    r"\b(?:coalesced_threads|__activemask|__ballot(?:64)?|__(?:match_)?(?:any|all)"
    r"|__shfl(?:_up|_down|_xor)?)\b"
)
_ACTIVE_MASK = re.compile(r"\b(?:coalesced_threads|__activemask)\b")
_DEFINE_ACTIVE_LANES = ("unigpu/", "hip/hip_runtime.h", "cooperative_groups.h")

_VOLATILE = r"\b(?:volatile|__volatile|__volatile__)\b"
# Each match is text in which the word means nothing, or else the word itself in the group.
_VOLATILE_DATA = re.compile(
    r"""//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|'\\?"'|"(?:[^"\\\n]|\\.)*+"?|"""
    rf"\b_*asm_*\s*{_VOLATILE}|({_VOLATILE})"
)
_LATE_ALIGNAS = re.compile(r"\b__shared__\s+alignas\b")


def engine_starts_threads(request: CompileRequest, variant: Variant) -> bool:
    """Hooks need the engine to know the running thread, and any part of a link may have hooks."""
    return request.relocatable or _is_instrumented(request, variant)


def _is_instrumented(request: CompileRequest, variant: Variant) -> bool:
    """Threads that talk through volatile data must take turns at each access to it."""
    if variant.check:
        return True
    texts = [text for name, text in request.headers.items() if not name.startswith("unigpu/")]
    return any(
        "volatile" in text and any(_VOLATILE_DATA.findall(text))
        for text in (request.source, *texts)
    )


def may_confuse_branches(request: CompileRequest, tools: Toolchain) -> bool:
    """Whether lanes ask who is with them, under a compiler that may merge the calls."""
    return tools.is_clang and _asks_for_active_lanes(request, _ACTIVE_MASK)


def _asks_for_active_lanes(request: CompileRequest, how: re.Pattern[str] = _ACTIVE_LANES) -> bool:
    """Lanes that call one helper from two branches are at one line, and yet not together."""
    texts = [t for name, t in request.headers.items() if not name.startswith(_DEFINE_ACTIVE_LANES)]
    return any(how.search(text) for text in (request.source, *texts))


def compile_flags(request: CompileRequest, variant: Variant, tools: Toolchain) -> list[str]:
    """The user's own options come last, so that they win."""
    is_clang = tools.is_clang
    flags = [
        f"-std=gnu++{request.standard}",
        f"-DUNIGPU_NATIVE_WARP_SIZE={variant.warp_size}",
        "-O3",
        *_COMMON.split(),
        *(_CLANG if is_clang else _GCC).split(),
    ]
    if tools.clang_major >= 14:
        # Lanes often pass an unset variable to a shuffle, which Clang would call unreachable.
        verb = "disable" if tools.clang_major == 14 else "no-enable"
        flags += ["-Xclang", f"-{verb}-noundef-analysis"]
    if _is_instrumented(request, variant):
        flags += f"-O2 {_INSTRUMENT} {_INSTRUMENT_CLANG if is_clang else _INSTRUMENT_GCC}".split()
    if variant.check:
        flags += f"{_CHECK} {_CHECK_CLANG if is_clang else _CHECK_GCC}".split()
    if not is_clang and _asks_for_active_lanes(request):
        flags += _EXACT_SITES_GCC.split()
    if not any(option.startswith(("-march=", "-mcpu=")) for option in request.options):
        flags.append("-march=native" if host.machine() == "x86_64" else "-mcpu=native")
    if request.fast_math:
        # Like the vendors' fast maths, and unlike -ffast-math, this keeps NaN and infinity.
        flags.append("-freciprocal-math")
    if request.line_info or variant.check:
        flags += ["-gdwarf-4", "-g1"]
    if engine_starts_threads(request, variant):
        flags.append("-D__UNIGPU_CPU_ENGINE_STARTS__")
    if any(_LATE_ALIGNAS.search(text) for text in (request.source, *request.headers.values())):
        flags.append("-D__UNIGPU_CPU_LATE_ALIGNAS__")
    return [*flags, *request.options]
