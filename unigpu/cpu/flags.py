"""The options that make a host compiler treat source as a GPU's compiler does."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from unigpu import _tracing
from unigpu._lazy import importing
from unigpu.backend import CompileRequest
from unigpu.cpu import host
from unigpu.cpu.toolchain import Toolchain
from unigpu.cpu.variant import Variant

if TYPE_CHECKING:
    from unigpu._vendor.options import Options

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
_CHECK = (
    "-O1 -fsanitize=alignment,bounds,shift-exponent -fno-builtin-memcpy -fno-builtin-memset "
    # The engine follows these to tell two calls of a helper with a barrier apart.
    "-fno-omit-frame-pointer"
)
# An access must not be moved to where the source does not make it. A copy of a struct that is
# passed or returned by value is seen only if the call is inlined.
_CHECK_GCC = (
    "-fno-tree-loop-im -fno-tree-loop-optimize -fno-ssa-phiopt -finline-functions "
    # This sees an overrun of a local array in a helper, too, once that is inlined.
    "-fsanitize=object-size -finline-small-functions --param=max-inline-insns-auto=300 "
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
_FUNCTION_START = re.compile(r"__global__|__device__")
_LATE_ALIGNAS = re.compile(r"\b__shared__\s+alignas\b")


def engine_starts_threads(request: CompileRequest, variant: Variant) -> bool:
    """Hooks need the engine to know the running thread, and any part of a link may have hooks."""
    return request.relocatable or _is_instrumented(request, variant)


def is_traced(variant: Variant) -> bool:
    """The checker needs optimised code, in which lines are moved out of their branches."""
    return not variant.check and _tracing.folder() is not None


def _is_instrumented(request: CompileRequest, variant: Variant) -> bool:
    """Threads that talk through volatile data must take turns at each access to it."""
    return variant.check or any(
        "volatile" in text and any(_VOLATILE_DATA.findall(text))
        for text in _users_texts(request, ("unigpu/",))
    )


def _asks_for_active_lanes(request: CompileRequest, how: re.Pattern[str] = _ACTIVE_LANES) -> bool:
    """The compiler must not merge such calls, or lanes of different branches form one group."""
    return any(map(how.search, _users_texts(request, _DEFINE_ACTIVE_LANES)))


def _has_a_huge_function(request: CompileRequest) -> bool:
    texts = _users_texts(request, ())
    return any(len(part) > 64 << 10 for text in texts for part in _FUNCTION_START.split(text))


def _users_texts(request: CompileRequest, own_headers: tuple[str, ...]) -> list[str]:
    """What is really compiled, or failing that, all that might be."""
    if request.code is not None:
        return [request.code]
    headers = request.headers.items()
    return [request.source, *(text for name, text in headers if not name.startswith(own_headers))]


def _read_options(request: CompileRequest, tools: Toolchain) -> Options:
    with importing():  # A run that finds all in the cache never needs it.
        from unigpu._vendor.options import read_options

    return read_options(request.options, "clang" if tools.is_clang else "gcc")


def warnings_for(request: CompileRequest, tools: Toolchain) -> tuple[str, ...]:
    """Where the results may differ from a GPU's."""
    options = _read_options(request, tools)
    conditions = {
        "with Clang as the cpu compiler, __activemask and coalesced_threads may group lanes that "
        "call one helper from different branches. Set CXX=g++.": (
            tools.is_clang and _asks_for_active_lanes(request, _ACTIVE_MASK)
        ),
        "--ftz=true has no effect on cpu, which cannot flush floats to zero without flushing "
        "doubles too. Subnormal floats keep their values there.": options.flushes,
        "--prec-div=false and --prec-sqrt=false have no effect on cpu, where division and square "
        "roots stay correctly rounded. A GPU's results may differ in the last bits.": (
            not request.fast_math and False in (options.divides_exactly, options.roots_exactly)
        ),
    }
    return tuple(warning for warning, holds in conditions.items() if holds)


def compile_flags(request: CompileRequest, variant: Variant, tools: Toolchain) -> list[str]:
    """The user's own options come last, so that they win."""
    is_clang, options = tools.is_clang, _read_options(request, tools)
    if variant.check or _asks_for_active_lanes(request):
        # At another level, accesses would escape the checker, and helpers would not be inlined.
        options.level, options.debugs = None, False
    elif options.debugs:
        options.level = options.level or "0"  # With -Og, a debugger would lose many locals.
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
    if request.fast_math and not options.divides_exactly:
        # Like the vendors' fast maths, and unlike -ffast-math, this keeps NaN and infinity.
        flags.append("-freciprocal-math")
    if options.fuses is False and not is_clang:
        flags.append("-fno-tree-vectorize")  # g++ 12 fuses complex products whatever it is told.
    if not is_clang and _has_a_huge_function(request):
        flags.append("-fno-tree-slp-vectorize")  # Its time grows with the square of the length.
    is_ours = request.texts.get("<source>", "").startswith("#include <unigpu/reduction/")
    traces = is_traced(variant) and not is_ours
    if traces:
        options.level = "g" if _asks_for_active_lanes(request) and not is_clang else "0"
        if is_clang:
            flags += ["-fsanitize-coverage=bb,no-prune,trace-pc", "-fno-sanitize-link-runtime"]
        else:
            flags.append("-fsanitize-coverage=trace-pc")
    if request.line_info or variant.check or traces:
        flags += ["-gdwarf-4", "-g1"]
    if engine_starts_threads(request, variant):
        flags.append("-D__UNIGPU_CPU_ENGINE_STARTS__")
    if any(map(_LATE_ALIGNAS.search, _users_texts(request, ()))):
        flags.append("-D__UNIGPU_CPU_LATE_ALIGNAS__")
    return [*flags, *options.clang_flags()]
