"""Compiles and links for AMD GPUs with hipRTC. Needs no GPU."""

from __future__ import annotations

import ctypes
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unigpu._lazy import importing
from unigpu._vendor.rtc import OPTIONS_FILE, file_identity
from unigpu.backend.compiler import CompileRequest, CompileResult, ImageContents
from unigpu.backend.errors import CompileError
from unigpu.hip import images, libraries

_NO_BUILTIN_HEADER = "--hiprtc-no-builtin-header"
_LATE_ALIGNAS = re.compile(r"\b__shared__\s+alignas\b")  # See platform_amd.h.
# LLVM 19 says this as it crashes, and LLVM 21 as an ordinary error.
_SHARED_ADDRESS_IN_A_CONSTANT = "static initializer: addrspacecast (ptr addrspace(3)"


def locate() -> tuple[dict[str, str], dict[str, str]]:
    """The paths and versions of the compiler's libraries, or `UnavailableError` with the fix."""
    hiprtc, comgr = libraries.load("hiprtc"), libraries.load("amd_comgr")
    major, minor = ctypes.c_size_t(), ctypes.c_size_t()
    comgr.symbols.amd_comgr_get_version(ctypes.byref(major), ctypes.byref(minor))
    versions = {"amd_comgr": f"{major.value}.{minor.value}"}
    # hiprtcVersion is the same in every release, but the file's name is not.
    if version := Path(hiprtc.path).resolve().name.partition(".so.")[2]:
        versions["hiprtc"] = version
    return {"hiprtc": hiprtc.path, "amd_comgr": comgr.path}, versions


class HipCompiler:
    """Emits a code object for one target id, such as `gfx90a:sramecc+:xnack-`."""

    def __init__(self, architecture: str) -> None:
        if not re.fullmatch(r"gfx[0-9a-z-]+(:[a-z]+[+-])*", architecture):
            raise ValueError(
                f"{architecture!r} is not an AMD architecture. Write a target like hip:gfx90a "
                "or hip:gfx90a:sramecc+:xnack-."
            )
        self._architecture = architecture
        self.warp_size = 64 if re.match(r"gfx[6-9]", architecture) else 32

    def identity(self) -> str:
        files = [libraries.load("hiprtc").path, libraries.load("amd_comgr").path, __file__]
        appended = os.environ.get("HIPRTC_COMPILE_OPTIONS_APPEND", "")
        return "\n".join(
            [self._architecture, appended, *map(file_identity, [*files, OPTIONS_FILE])]
        )

    def compile(self, request: CompileRequest) -> CompileResult:
        names = {name: name for name in request.kernels + request.expressions}
        if request.relocatable:
            names |= {name: f"&unigpu_name_of<{name}>" for name in request.expressions}
        result = self._run(request, _epilogue(request), names)
        symbols = {
            name: re.sub(r"^_Z14unigpu_name_ofI(?:TnDa)?XadL(.*)EEEvv.*", r"\1", symbol)
            for name, symbol in result.symbols.items()
        }
        return replace(result, symbols=symbols)

    def preprocessor_output(self, request: CompileRequest) -> str:
        """For relocatable code hipRTC returns whatever Clang wrote, without linking it."""
        options = ("-Xclang", "-E", *["-U__CLANG_RDC__"] * (not request.relocatable))
        request = replace(request, options=request.options + options, relocatable=True)
        return self._run(request, "", {}).image.decode(errors="surrogateescape")

    def inspect(self, image: bytes) -> ImageContents:
        return images.inspect(image, self._architecture)

    def link(self, images: Sequence[bytes]) -> CompileResult:
        """Has clang merge the bitcode into an empty program: hipRTC's own linker needs a GPU."""
        with importing():
            import tempfile

        with tempfile.TemporaryDirectory(prefix="unigpu-") as folder:
            options: list[str] = []
            for number, image in enumerate(images):
                path = Path(folder, f"binary{number}.bc")
                path.write_bytes(image)
                options += ["-Xclang", "-mlink-bitcode-file", "-Xclang", str(path)]
            return self.compile(CompileRequest("\n", options=tuple(options)))

    def _run(self, request: CompileRequest, epilogue: str, names: dict[str, str]) -> CompileResult:
        with importing():
            from unigpu.hip import isolation  # A run that finds all in the cache never needs it.

        self._require_known_architecture()
        # hipRTC refuses an empty header.
        headers = {name: text or "\n" for name, text in request.headers.items()}
        # The portability header declares the device API, in a fraction of the time that AMD's
        # built-in header takes and alike on every release.
        options = ["-nogpuinc", "-nostdlibinc", "-nostdinc++", "-D__HIPCC_RTC__"]
        if _can_omit_builtin_header():
            options.append(_NO_BUILTIN_HEADER)
        else:
            headers["hiprtc_runtime.h"] = "\n"
        texts = [request.source, *headers.values()] if request.code is None else [request.code]
        if any(map(_LATE_ALIGNAS.search, texts)):
            options.append("-D__UNIGPU_HIP_LATE_ALIGNAS__")
        chosen, warnings = _chosen_flags(request)
        options += [
            f"--offload-arch={self._architecture}",
            f"-std=c++{request.standard}",
            "-fno-strict-return",  # Under NVIDIA's compiler, a function may leave its result out.
            *(f"-I{folder}" for folder in request.include_dirs),
            *["-gline-tables-only"] * request.line_info,
            *["-fgpu-rdc"] * request.relocatable,
            *chosen,
        ]
        try:
            result = isolation.compile(
                request.source + epilogue,
                name="unigpu_program.cu",
                headers=headers,
                options=options,
                names=names,
                output="Bitcode" if request.relocatable else "Code",
            )
        except CompileError as error:
            raise _with_advice(error) from None
        return replace(result, warnings=warnings)

    def _require_known_architecture(self) -> None:
        """hipRTC crashes, and says nothing, when it is given a target that it does not know."""
        known = _comgr_knows(self._architecture)
        features = [feature[:-1] for feature in self._architecture.split(":")[1:]]
        if not known or "generic" in self._architecture or len(set(features)) < len(features):
            raise CompileError(
                f"this hipRTC ({libraries.load('hiprtc').path}) cannot compile for "
                f"{self._architecture}. Name one GPU and only features that it has, as `rocminfo` "
                "prints them, or install a newer ROCm."
            )


def _chosen_flags(request: CompileRequest) -> tuple[list[str], tuple[str, ...]]:
    """Fast maths does what NVIDIA's does. -ffast-math would also rule out NaN and infinity."""
    with importing():
        from unigpu._vendor.options import read_options

    options, is_fast = read_options(request.options, "amd"), request.fast_math
    is_exact = [
        not is_fast if exactly is None else exactly
        for exactly in (options.divides_exactly, options.roots_exactly)
    ]
    flushes = is_fast if options.flushes is None else options.flushes
    flags = [
        *["-fgpu-flush-denormals-to-zero"] * flushes,
        *["-fno-hip-fp32-correctly-rounded-divide-sqrt"] * (not any(is_exact)),
        # For math.h. -fgpu-approx-transcendentals does no more than this, and LLVM 17 lacks it.
        *["-D__CLANG_GPU_APPROX_TRANSCENDENTALS__"] * is_fast,
        *options.clang_flags(),
    ]
    warning = (
        "AMD's compiler has one switch for --prec-div and --prec-sqrt, so on hip both division and "
        "square roots stay correctly rounded. Set both to false for the quicker forms."
    )
    return flags, (warning,) * (any(is_exact) and not all(is_exact))


def _comgr_knows(architecture: str) -> bool:
    """Asks by comgr's own name for the processor, since the triple in that differs by release."""
    comgr = libraries.load("amd_comgr").symbols
    processor, colon, features = architecture.partition(":")
    count, name, node = ctypes.c_size_t(), ctypes.c_char_p(), ctypes.c_uint64()
    comgr.amd_comgr_get_isa_count(ctypes.byref(count))
    for index in range(count.value):
        comgr.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name))
        listed = (name.value or b"").decode()
        if images.target_id(listed) == processor:
            asked = f"{listed}{colon}{features}".encode()
            if comgr.amd_comgr_get_isa_metadata(asked, ctypes.byref(node)) == 0:
                comgr.amd_comgr_destroy_metadata(node)
                return True
    return False


def _with_advice(error: CompileError) -> CompileError:
    if _SHARED_ADDRESS_IN_A_CONSTANT not in error.log:
        return error
    return CompileError(
        str(error),
        f"{error.log.rstrip()}\nhipRTC cannot initialise an array or a struct with the addresses "
        "of __shared__ variables, as in `float* both[] = {a, b}`. Assign them one at a time.",
    )


def _epilogue(request: CompileRequest) -> str:
    """Works round two gaps in hipRTC's handling of variables."""
    if not request.expressions:
        return ""
    if request.relocatable:
        # hipRTC then reports mangled names only for functions. A template function's name contains
        # that of its argument, so each variable's address is made the argument of one.
        code = "template <auto> __attribute__((device)) void unigpu_name_of() {}"
    else:
        # It exports a static variable only if host code uses it. In relocatable code that would
        # rename the variable but not the earlier references to it.
        uses = "".join(f"*unigpu_out++ = {address}; " for address in request.expressions)
        code = f"void unigpu_use_on_host(const volatile void** unigpu_out) {{ {uses}}}"
    quiet = '#pragma clang diagnostic ignored "-Weverything"'  # For hipRTC's own additions too.
    return f'\n#line 1 "<generated>"\n{quiet}\n{code}\n'


@functools.cache
def _can_omit_builtin_header() -> bool:
    return _NO_BUILTIN_HEADER.encode() in Path(libraries.load("hiprtc").path).read_bytes()
