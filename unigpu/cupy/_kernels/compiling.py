"""Compiles source as CuPy would: with its headers, its options and its exception."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from unigpu._compiler.binary import Binary
from unigpu._compiler.build import build, warn_about
from unigpu._compiler.warning import warn_user
from unigpu._runtime.code.loading import compile_module
from unigpu._runtime.code.module import Module
from unigpu.backend.errors import CompileError
from unigpu.cupy._device import device

CUPY_HEADERS = "".join(
    f"#include <cupy/{name}>\n" for name in ("complex.cuh", "carray.cuh", "math_constants.h")
)
"""What CuPy puts before the kernels that it generates."""

_INCLUDE = Path(__file__).with_name("include")
# The device decides the architecture, and a module is always one whole unit.
_NEEDLESS = (
    r"--?(?:(?:arch|gpu-architecture|gencode|generate-code|offload-arch)[= ].*"
    r"|dc|device-c|(?:rdc|relocatable-device-code)[= ]true)"
)
_PRE_INCLUDE = r"--?(?:pre-)?include[= ]\s*(.+)"
_TAKES_NEXT = r"--?(?:arch|gpu-architecture|gencode|generate-code|(?:pre-)?include)"
_OLD_STANDARD = r"--?std[= ]c\+\+1[14]\b"
_COMPLEX_HEADER = rb'(?m)^\s*#\s*include\s*[<"]cupy/complex\.cuh'


class CompileException(Exception):
    """Source did not compile."""

    def __init__(
        self, msg: str, source: str, name: str, options: Sequence[str], backend: str = "nvrtc"
    ) -> None:
        super().__init__(msg, source, name, options, backend)
        self.source, self.name, self.options, self.backend = source, name, options, backend

    def __str__(self) -> str:
        return self.get_message()

    def get_message(self) -> str:
        return str(self.args[0])

    def dump(self, f: IO[str]) -> None:
        """Writes the message, the options and the numbered source."""
        f.write(f"{self.backend.upper()} compilation error: {self}\n")
        f.write(f"Name: {self.name}\nOptions: {' '.join(self.options)}\nCUDA source:\n")
        f.writelines(f"{n:4} {line}\n" for n, line in enumerate(self.source.splitlines(), 1))
        f.flush()


class JitifyException(Exception):
    """Programs name it in `except`. No Jitify runs here, so it is never raised."""


def is_valid_kernel_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def compile_source(
    source: str,
    options: Sequence[str],
    *,
    backend: str = "nvrtc",
    name_expressions: Sequence[str] = (),
) -> Module:
    """Compiles for the current device, and loads. Raises `CompileException`."""
    if backend not in ("nvrtc", "nvcc"):
        raise ValueError(f"Invalid backend {backend}: it is 'nvrtc' or 'nvcc'")
    includes, kept = _sort_options(options)
    if backend == "nvrtc":  # CuPy has NVRTC take a function with no mark for a device function.
        kept.append("--device-as-default-execution-space")

    def attempt(text: str) -> Module:
        module = compile_module(
            device()._context,
            includes + text,
            _warn,
            kernels=name_expressions,
            include_dirs=[_INCLUDE],
            options=kept,
        )
        _warn_about_standard(module, kept)
        return module

    try:
        try:
            return attempt(source)
        except CompileError as error:
            if not (
                backend == "nvrtc" and re.search(r"__host__ function|host function", error.log)
            ):
                raise
            # Clang has no such option. Its pragma also changes overloads, so it comes second.
            pragma = "\n#pragma clang force_cuda_host_device"
            return attempt(f"{pragma} begin\n{source}\n{pragma} end\n")
    except (CompileError, ValueError) as error:
        raise CompileException(str(error), source, "kernel.cu", options, backend) from None


def warnings_of(module: Module) -> str:
    """The compiler's log. NVRTC warns of unused variables by default, so others are told to."""
    program = module._program
    if program is None:
        return ""
    program = dataclasses.replace(program, options=(*program.options, "-Wunused-variable"))
    return build(program, module.device.target)[0].log


def _warn(binary: Binary, _name: str) -> None:
    """CuPy has no `warp_size=` to advise."""
    advice = "That gives NVIDIA's results. To test it with 64 lanes, use warpSize and 64-bit masks."
    warn_about(binary, "This kernel's source", advice)


def _warn_about_standard(module: Module, options: Sequence[str]) -> None:
    """unigpu compiles such source as C++17, and so does not meet CuPy's refusal."""
    program, old = module._program, re.search(_OLD_STANDARD, " ".join(options))
    if program is None or old is None:
        return
    texts = [program.source.encode(), *(seen for _, seen in program.files)]
    if any(isinstance(text, bytes) and re.search(_COMPLEX_HEADER, text) for text in texts):
        _warn_once(f"CuPy 14.2 does not compile cupy/complex.cuh with {old[0]}. Pass -std=c++17.")


_warn_once = functools.cache(warn_user)
"""A library gives all its kernels the same options, and the repeats would bury other warnings."""


def _sort_options(options: Sequence[str]) -> tuple[str, list[str]]:
    """The `#include` lines that stand for some options, and the options to pass on."""
    includes, kept = "", []
    if wrong := [option for option in options if not isinstance(option, str)]:
        raise TypeError(f"each option must be a str, not {wrong[0]!r}")
    remaining = filter(None, map(str.strip, options))
    for option in remaining:
        if re.fullmatch(_TAKES_NEXT, option):
            option = f"{option} {next(remaining, '')}"
        if match := re.fullmatch(_PRE_INCLUDE, option):
            header = Path(match[1])
            includes += f'#include "{header.absolute() if header.is_file() else header}"\n'
        elif not re.fullmatch(_NEEDLESS, option):
            kept.append(option)
    return includes, kept
