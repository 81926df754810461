"""Makes one kind of message out of the logs of NVRTC, clang, g++ and the PTX assembler."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from unigpu._compiler.text import DEFINES_NAME, REDUCTIONS_NAME, TEXT_NAME
from unigpu.backend.errors import CompileError

TRAILER_NAME = "<kernels>"
"""What the log calls the lines that unigpu adds after the user's source."""

NARROW_MASK = "unigpu: 32-bit warp mask"
"""In the static assertion that the portability header fails for such a mask on 64 lanes."""

_MAX_LINES = 60
_MAX_COLUMNS = 400
_ERROR = re.compile(
    r"^(\S.*?)(?:\((\d+)\)|:(\d+)(?::\d+)?): (?:fatal |catastrophic )?error\b", re.MULTILINE
)
_LEADS_TO_ERROR = r"included from|^ +from |: +(In |required |recursively |At global|inlined)"
_IGNORED_VECTOR = (
    r"""(?m)^(\S.*?:) warning[^:\n]*: (?:unknown attribute "|')_*(ext_vector_type|vector_size)"""
    r"""_*(?:"|' attribute directive ignored)"""
)
_TALLY = r"\d+ (catastrophic )?errors? detected in the compilation .*|Compilation terminated\."
_USERS_OWN = (TEXT_NAME, DEFINES_NAME, REDUCTIONS_NAME)
_TEMPORARY_FOLDER = r"(?<!\S)/\S*/(comgr|unigpu)-[\w-]+/(include/(?=unigpu/)|input/)"

# What a log shows, whether NVIDIA's compiler has the feature, and what to tell the user.
_EXPLANATIONS = (
    (
        r"(?i)\basm\b|__asm|inline assembl|assembler messages|no such instruction|<inline asm>",
        True,
        "Inline PTX runs only on NVIDIA GPUs. Put it under `#ifdef UNIGPU_CUDA`, with a C++ "
        "version for the other backends.",
    ),
    (
        r"\b(tex|surf)(1D|2D|3D|Cubemap)|(Texture|Surface)Object_t|\btexture\s*<",
        True,
        "Textures and surfaces are not supported on this backend. Pass an array instead.",
    ),
    (
        r"\bwmma\b|\bnvcuda\b|\bmma\.h|rocwmma|__builtin_amdgcn_mfma",
        True,
        "Tensor cores are not portable. Put their code under `#ifdef UNIGPU_CUDA` or "
        "`#ifdef UNIGPU_HIP`, with plain loops for the other backends.",
    ),
    (
        r"<<<|\bcuda(Malloc|Memcpy|Free)|\bhip(Malloc|Memcpy|Free|LaunchKernelGGL)",
        False,
        "Only device code is compiled. Remove the host code, and launch the kernels from Python.",
    ),
    (
        r"cannot open source file|could not open source file|file not found|No such file or dir"
        r"|no include path",
        False,
        "If the header is yours, pass its folder in include_dirs=. The host's own libraries are "
        "not available to device code, and NVIDIA's come with the extra `cuda12` or `cuda13`.",
    ),
    (
        r"(call|reference) to __host__ function",
        False,
        "A function that a kernel calls must be marked __device__.",
    ),
    (
        r"""expected (a )?['"]}['"]""",
        False,
        "Look for a `{` that is never closed.",
    ),
    (
        NARROW_MASK,
        False,
        "A 32-bit mask cannot cover a warp of 64 lanes. Use a 64-bit mask, or compile with "
        "warp_size=32.",
    ),
)


class Location(NamedTuple):
    file: str
    line: int

    @property
    def is_generated(self) -> bool:
        """Whether unigpu or the compiler wrote that line, after the user's source."""
        return self.file.startswith(("<", "__nv_")) and self.file not in _USERS_OWN


def error_locations(log: str) -> list[Location]:
    """Where each error is, in the order of the log."""
    return [_location(match) for match in _ERROR.finditer(log)]


def refuse_ignored_vectors(log: str) -> None:
    """A compiler that ignores the attribute only warns, and gives the type a single element."""
    if match := re.search(_IGNORED_VECTOR, log):
        message = f"{match[1]} error: this compiler has no {match[2]}. Use float4 and its like."
        raise CompileError(message, f"{message}\n{log}")


def explain(
    error: CompileError, summary: str, *, source: str = "", is_nvidia: bool = False
) -> CompileError:
    """The error with `summary`, the part of the log that matters, and advice where there is any.

    `source` is the text that the log calls `<source>`.
    """
    # Once something has failed, the generated lines fail too, which tells nothing.
    later = list(_ERROR.finditer(error.log))[1:]
    log = error.log[: next((m.start() for m in later if _location(m).is_generated), None)]
    log = re.sub(rf"{_TEMPORARY_FOLDER}|{_TALLY}", "", log)
    lines = re.sub(r"(?m)^(\S.*?)\((\d+)\): ", r"\1:\2: ", log).strip().splitlines()
    first = next((index for index, line in enumerate(lines) if _ERROR.match(line)), 0)
    while first and re.search(_LEADS_TO_ERROR, lines[first - 1]):
        first -= 1
    shown = lines[first:][:_MAX_LINES]
    excerpt = "\n".join(line[:_MAX_COLUMNS] for line in _quoting(shown, source)) or str(error)
    advice = [
        sentence
        for pattern, nvidia_has_it, sentence in _EXPLANATIONS
        if re.search(pattern, excerpt) and not (is_nvidia and nvidia_has_it)
    ]
    if len(shown) < len(lines):
        advice.insert(0, "(The exception's `log` has the rest.)")
    return CompileError("\n".join([f"{summary}:", excerpt, *advice]), error.log)


def _location(match: re.Match[str]) -> Location:
    return Location(match[1], int(match[2] or match[3]))


def _quoting(log_lines: list[str], source: str) -> Iterator[str]:
    """Adds the offending line where the compiler has not: g++ looks for it only on disk."""
    source_lines = source.split("\n")
    for line, following in zip(log_lines, [*log_lines[1:], ""], strict=False):
        yield line
        if (match := _ERROR.match(line)) and not following.startswith(" "):
            file, number = _location(match)
            if file == TEXT_NAME and 0 < number <= len(source_lines):
                yield f"{number:5} | {source_lines[number - 1]}"
