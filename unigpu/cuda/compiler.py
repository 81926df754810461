"""Compiles for NVIDIA GPUs with NVRTC, and links with nvJitLink. Needs no driver."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from collections.abc import Sequence
from dataclasses import replace

from unigpu._lazy import importing
from unigpu._vendor.rtc import OPTIONS_FILE, RuntimeCompiler, file_identity
from unigpu.backend.compiler import CompileRequest, CompileResult, ImageContents
from unigpu.backend.errors import CompileError, UnavailableError, UnsupportedError
from unigpu.cuda import compiler_files, images

# Our header defines macros that bare NVRTC lacks. Source that defines one too, as CCCL does with
# INFINITY, is not at fault, so the warning about that is removed.
_OUR_MACRO_REDEFINED = re.compile(
    r"(?m)^.*: warning #47-D: .*/unigpu/detail/\w+_nvidia\.h\)\n(?: .*\n)*\n?"
    r"(?:Remark: The warnings can be suppressed .*\n\n?)?"
)
# After one of these options, NVRTC makes slower code for the rest of the process, and that code
# would stay in the cache. So such compiles go to a second copy of the library.
_STOPS_OPTIMISING = re.compile(r" (--device-debug|(-Ofc|--Ofast-compile)[ =]max)\b")


def locate() -> tuple[dict[str, str], dict[str, str]]:
    """The paths and versions of the compiler's libraries, or `UnavailableError` with the fix."""
    libraries = {"nvrtc": str(compiler_files.find_library("nvrtc"))}
    if headers := compiler_files.find_headers():
        libraries["headers"] = str(headers[0])
    with contextlib.suppress(UnavailableError):  # Only linking needs it, and says so when asked.
        libraries["nvJitLink"] = str(compiler_files.find_library("nvJitLink"))
    return libraries, {"nvrtc": compiler_files.nvrtc_version()}


class CudaCompiler:
    """Emits machine code for one architecture, since a driver may be too old for NVRTC's PTX."""

    warp_size = 32

    def __init__(self, architecture: str) -> None:
        match = re.fullmatch(r"sm_([0-9]{2,3})[af]?", architecture)
        if match is None:
            raise ValueError(
                f"{architecture!r} is not a CUDA architecture. Write a target like cuda:sm_90."
            )
        self._architecture = architecture
        self._capability = int(match[1])

    def identity(self) -> str:
        files = [*compiler_files.find_headers(), compiler_files.find_library("nvrtc")]
        identities = [*map(file_identity, files), *map(file_identity, (__file__, OPTIONS_FILE))]
        return "\n".join([self._architecture, *identities])

    def cuda_header_folders(self) -> Sequence[str]:
        return [str(folder) for folder in compiler_files.find_headers()]

    def compile(self, request: CompileRequest) -> CompileResult:
        self._require_known_architecture()
        result = self._run(request)
        if not result.image:
            raise CompileError(f"the options {request.options} make NVRTC emit no machine code")
        return replace(result, log=_OUR_MACRO_REDEFINED.sub("", result.log))

    def preprocessor_output(self, request: CompileRequest) -> str:
        """NVRTC has no option for this, but it hands those after `-Xcudafe` to its front end."""
        self._require_known_architecture()
        with os.fdopen(os.memfd_create("unigpu-preprocessed"), "rb") as output:
            try:
                self._run(
                    request, "-Xcudafe=-E", f"-Xcudafe=--output=/proc/self/fd/{output.fileno()}"
                )
            except CompileError as error:
                # It reports a failure in any case, since the later stages get no input.
                if re.search(r"(?m)^(?!.*: warning\b)\S.*\berror\b(?: #[\w-]+)?:", error.log):
                    raise
            text = output.read().decode(errors="surrogateescape")
        if not text:
            raise UnsupportedError(
                f"NVRTC {compiler_files.nvrtc_version()} does not show its preprocessor's output"
            )
        return text

    def inspect(self, image: bytes) -> ImageContents:
        return images.inspect(image, self._capability)

    def link(self, images: Sequence[bytes]) -> CompileResult:
        with importing():
            from unigpu.cuda.linker import link

        for image in images:
            self.inspect(image)  # The linker trusts the offsets in its input.
        return link(images, self._architecture)

    def _run(self, request: CompileRequest, *extra_options: str) -> CompileResult:
        folders = [*request.include_dirs, *self.cuda_header_folders()]
        options = [
            f"--gpu-architecture={self._architecture}",
            f"--std=c++{request.standard}",
            "--device-as-default-execution-space",
            "--device-int128",
            *_without_nvrtcs_cache(),
            *(f"--include-path={folder}" for folder in folders),
            *["--relocatable-device-code=true"] * request.relocatable,
            *_chosen_flags(request),
            *extra_options,
        ]
        if _STOPS_OPTIMISING.search(" ".join(options)):
            library = compiler_files.load_second_nvrtc()
        else:
            library = compiler_files.load_library("nvrtc")
        return RuntimeCompiler(library, "nvrtc").compile(
            request.source,
            # NVRTC searches the program's folder, and the cache would not know of what it found.
            name="/nonexistent/unigpu_program.cu",
            headers=request.headers,
            options=options,
            names={name: name for name in request.kernels + request.expressions},
            output="CUBIN",
        )

    def _require_known_architecture(self) -> None:
        library = compiler_files.load_library("nvrtc")
        count = ctypes.c_int()
        library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
        known = (ctypes.c_int * count.value)()
        library.nvrtcGetSupportedArchs(known)
        if self._capability not in known:
            fix = "the extra `cuda12`" if self._capability < known[0] else "a newer NVRTC"
            raise CompileError(
                f"NVRTC {compiler_files.nvrtc_version()} cannot compile for {self._architecture}. "
                f"It knows {', '.join(f'sm_{number}' for number in known)}. "
                f"Check the target, or install {fix}."
            )


def _without_nvrtcs_cache() -> list[str]:
    """Where there is a driver, NVRTC has a cache, whose key leaves out `--ftz` and `--prec-div`."""
    version = tuple(map(int, compiler_files.nvrtc_version().split(".")))
    return ["--no-cache"] * (version >= (12, 9))


def _chosen_flags(request: CompileRequest) -> list[str]:
    """NVRTC always optimises, so of the levels only `-O0` and `-Ofast` make a difference."""
    with importing():
        from unigpu._vendor.options import read_options

    options = read_options(request.options, "nvidia")
    switches = {
        "fmad": options.fuses,
        "ftz": options.flushes,
        "prec-div": options.divides_exactly,
        "prec-sqrt": options.roots_exactly,
    }
    has_lines = (request.line_info or options.has_symbols) and not options.debugs
    return [
        *["--use_fast_math"] * (request.fast_math or options.level == "fast"),
        *(f"--{name}={str(on).lower()}" for name, on in switches.items() if on is not None),
        *["--generate-line-info"] * has_lines,
        *["--device-debug"] * options.debugs,
        *["--ptxas-options=-O0"] * (options.level == "0" and not options.debugs),
        *["--disable-warnings"] * options.is_quiet,
        *options.others,
    ]
