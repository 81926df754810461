"""A translation unit, and the lines with which each begins."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from unigpu._compiler.program import Program
from unigpu._compiler.source.code import Code

_MARKED_LAMBDA = re.compile(r"\](?:\s*__(?:host|device)__){1,2}(?=\s*[({])")


@dataclass(frozen=True)
class Unit:
    """What a compiler is given, but for the names that it is asked about."""

    source: str
    code: Code
    is_exact: bool
    """Whether `code` is what the compiler sees. If not, macros and conditions are still in it."""
    headers: Mapping[str, str] = field(default_factory=dict)
    include_dirs: tuple[str, ...] = ()
    spellings: Mapping[str, str] = field(default_factory=dict)
    """What to write for a name in `kernels=`, where the user's macros are no longer defined."""


def opening(program: Program, warp_size: int, native_warp_size: int) -> str:
    return (
        f"#define UNIGPU_WARP_SIZE {warp_size}\n"
        f"#define UNIGPU_NATIVE_WARP_SIZE {native_warp_size}\n"
        f"{program.early_defines}"
        "#include <unigpu/portability.h>\n"
        "#include <unigpu/signature.h>\n"
    )


def without_marks_on_lambdas(text: str) -> str:
    """NVRTC refuses `[=] __device__ (int i)`, and every compiler infers what it says."""
    return _MARKED_LAMBDA.sub(lambda match: re.sub(r"\w", " ", match[0]), text)
