"""Makes one kind of message out of the logs of NVRTC, clang, g++ and the PTX assembler."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unigpu._compiler.text import DEFINES_NAME, REDUCTIONS_NAME, TEXT_NAME
from unigpu.backend.errors import CompileError

TRAILER_NAME = "<kernels>"
"""What the log calls the lines that unigpu adds after the user's source."""
FIELDS_NAME = "<fields>"
"""And those that look for the fields of structs."""

NARROW_MASK = "unigpu: 32-bit warp mask"
"""In the static assertion that the portability header fails for such a mask on 64 lanes."""

_MAX_LINES = 60
_MAX_COLUMNS = 400
_ERROR = re.compile(
    r"^(?!.*\d\)?: warning\b)"
    r"(\S.*?)(?:\((\d+)\)|:(\d+)(?::\d+)?): (?:fatal |catastrophic )?error\b(.*)",
    re.MULTILINE,
)
STANDARD_LIBRARY = re.compile(r"unigpu/(?:std/\w+\.h|include/(?:compat|libraries/standard)/\w+)$")
ASSEMBLY = re.compile(
    r"(?i)\basm\b|__asm|inline assembl|assembler messages|no such instruction|<inline asm>"
    r"|(?:in|out)put constraint"
)
_REQUIRED_FROM = re.compile(r"(?m)^(\S.*?):(\d+):\d+: +required from here")
_REQUESTED_HERE = re.compile(r"(?m)^(\S.*?):(\d+):\d+: note: .* requested here")
_AT_LINE = re.compile(r"(?m) at line (\d+) of (.+)$")
_LATE_ERROR = re.compile(r"ptxas\b.*\b(?:fatal|error)\b|ld\.lld: error")
_LEADS_TO_ERROR = r"included from|^ +from |: +(In |required |recursively |At global|inlined)"
_IGNORED_VECTOR = (
    r"""(?m)^(\S.*?:) warning[^:\n]*: (?:unknown attribute "|')_*(ext_vector_type|vector_size)"""
    r"""_*(?:"|' attribute directive ignored)"""
)
_TALLY = r"\d+ (catastrophic )?errors? detected in the compilation .*|Compilation terminated\."
_USERS_OWN = (TEXT_NAME, DEFINES_NAME, REDUCTIONS_NAME)
_TEMPORARY_FOLDER = r"(?<!\S)/\S*/(comgr|unigpu)-[\w-]+/(include/(?=unigpu/)|input/)"
_MISSING_HEADER = re.compile(
    r"""(?:cannot|could not) open source file "(.+?)"|'(.+?)' file not found"""
    r"|error: (.+?): No such file or dir|no include path in which to search for (.+)"
)
_NVIDIAS_HEADER = r"(cuda|cub|thrust|nv|crt|cooperative_groups)/.*|(cu|nv|mma|coop|sm_)\w*\.h"

# What a log shows, whether NVIDIA's compiler has the feature, and what to tell the user.
_EXPLANATIONS = (
    (
        ASSEMBLY.pattern,
        True,
        "Inline PTX is translated for this backend only if unigpu knows all the instructions of "
        "the statement, and a carry stays within it. Put other PTX under `#ifdef UNIGPU_CUDA`, "
        "with a C++ version for the other backends.",
    ),
    (
        r"\bsurf(1D|2D|3D|Cubemap)|\btex(Cubemap|\dD(Layered|Lod|Grad|gather))|\btexture\s*<",
        True,
        "This backend reads texture objects with tex1Dfetch, tex1D, tex2D and tex3D. It has no "
        "surfaces, texture references, layers, mipmaps, cubemaps or gathers.",
    ),
    (
        r"\bnvcuda\b|wmma::experimental|rocwmma|__builtin_amdgcn_mfma",
        True,
        "Tensor cores are portable only through nvcuda::wmma of <mma.h>, with elements of 8 bits "
        "or more. Put other code for them under `#ifdef UNIGPU_CUDA` or `#ifdef UNIGPU_HIP`.",
    ),
    (
        r"<<<|\bcuda(Malloc|Memcpy|Free)|\bhip(Malloc|Memcpy|Free|LaunchKernelGGL)",
        False,
        "Device code cannot use the runtime: allocate memory and launch the kernels from Python.",
    ),
    (
        r"nested (depth|too deeply)|includes itself",
        False,
        "If a header includes itself, give it a `#pragma once`.",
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


class Diagnostic(NamedTuple):
    """One error in a log."""

    file: str
    line: int
    message: str

    @property
    def place(self) -> tuple[str, int]:
        return self.file, self.line

    @property
    def is_generated(self) -> bool:
        """Whether unigpu or the compiler wrote that line, after the user's source."""
        return self.file.startswith(("<", "__nv_")) and self.file not in _USERS_OWN

    @property
    def is_about_fields(self) -> bool:
        return self.file == FIELDS_NAME or self.file.endswith("unigpu/fields.h")


def errors_in(log: str) -> list[Diagnostic]:
    """In the order of the log."""
    return [_diagnostic(match) for match in _ERROR.finditer(log)]


def errors_by_cause(log: str) -> list[Diagnostic]:
    """As `errors_in`, but one inside the standard library is at the line that asked for it."""
    matches = list(_ERROR.finditer(log))
    errors = [_diagnostic(match) for match in matches]
    ends = [*(match.start() for match in matches[1:]), len(log)]
    for number, (match, end) in enumerate(zip(matches, ends, strict=False)):
        if not STANDARD_LIBRARY.search(match[1]):
            continue
        # g++ lists the instantiations before the error, and the others after it.
        places = _REQUIRED_FROM.findall(log, 0, match.start())[-1:]
        places += _REQUESTED_HERE.findall(log, match.end(), end)
        places += [(file, line) for line, file in _AT_LINE.findall(log, match.end(), end)]
        if own := [place for place in places if not STANDARD_LIBRARY.search(place[0])]:
            errors[number] = errors[number]._replace(file=own[0][0], line=int(own[0][1]))
    return errors


def refuse_ignored_vectors(log: str) -> None:
    """A compiler that ignores the attribute only warns, and gives the type a single element."""
    if match := re.search(_IGNORED_VECTOR, log):
        message = f"{match[1]} error: this compiler has no {match[2]}. Use float4 and its like."
        raise CompileError(message, f"{message}\n{log}")


def explain(
    error: CompileError,
    summary: str,
    *,
    source: str = "",
    is_nvidia: bool = False,
    notes: Sequence[str] = (),
) -> CompileError:
    """The error with `summary`, the part of the log that matters, and advice where there is any.

    `source` is the text that the log calls `<source>`.
    """
    # Once something has failed, the generated lines fail too, which tells nothing.
    later = list(_ERROR.finditer(error.log))[1:]
    log = error.log[: next((m.start() for m in later if _diagnostic(m).is_generated), None)]
    log = re.sub(rf"{_TEMPORARY_FOLDER}|{_TALLY}", "", log)
    lines = re.sub(r"(?m)^(\S.*?)\((\d+)\): ", r"\1:\2: ", log).strip().splitlines()
    starts = [
        n
        for is_error in (_ERROR, _LATE_ERROR)
        for n, line in enumerate(lines)
        if is_error.match(line)
    ]
    first = starts[0] if starts else 0
    earliest = max(first - _MAX_LINES // 2, 0)
    while first > earliest and re.search(_LEADS_TO_ERROR, lines[first - 1]):
        first -= 1
    shown = lines[first:][:_MAX_LINES]
    excerpt = "\n".join(line[:_MAX_COLUMNS] for line in _quoting(shown, source)) or str(error)
    advice = [
        sentence
        for pattern, nvidia_has_it, sentence in _EXPLANATIONS
        if re.search(pattern, excerpt) and not (is_nvidia and nvidia_has_it)
    ]
    advice += notes
    if missing := _MISSING_HEADER.search(excerpt):
        name = next(filter(None, missing.groups()))
        advice.append(_advice_on_missing_header(name, is_nvidia=is_nvidia))
    if len(shown) < len(lines):
        advice.insert(0, "(The exception's `log` has the rest.)")
    return CompileError("\n".join([f"{summary}:", excerpt, *advice]), error.log)


def _advice_on_missing_header(name: str, *, is_nvidia: bool) -> str:
    advice = (
        f"If {name} is yours, pass its folder in include_dirs=. If only host code needs it, "
        f'headers={{"{name}": ""}} stands in for it.'
    )
    if not re.fullmatch(_NVIDIAS_HEADER, name):
        return advice
    if is_nvidia:
        return (
            f"{advice} Those of NVIDIA's that NVRTC takes come with the extra `cuda12` or `cuda13`."
        )
    return f"{advice} NVIDIA's own headers work only on cuda: put it under `#ifdef UNIGPU_CUDA`."


def _diagnostic(match: re.Match[str]) -> Diagnostic:
    return Diagnostic(match[1], int(match[2] or match[3]), match[4].partition(": ")[2])


def _quoting(log_lines: list[str], source: str) -> Iterator[str]:
    """Adds the offending line where the compiler has not: g++ looks for it only on disk."""
    source_lines = source.split("\n")
    for line, following in zip(log_lines, [*log_lines[1:], ""], strict=False):
        yield line
        if (match := _ERROR.match(line)) and not following.startswith(" "):
            file, number, _ = _diagnostic(match)
            if file == TEXT_NAME and 0 < number <= len(source_lines):
                yield f"{number:5} | {source_lines[number - 1]}"


def emptied_by_architecture(empty: Sequence[str], texts: Sequence[str], target: str) -> list[str]:
    """A warning for each empty kernel whose body, in one of `texts`, tests `__CUDA_ARCH__`."""
    guarded = r"\s*\([^{};]*+\{[^{};#]*+#\s*if.*__CUDA_ARCH__"
    return [
        f"The kernel {name} does nothing on {target}, because all of its body is behind a test of "
        "__CUDA_ARCH__. That is 700 here, or unset in HIP source. To compile the code for a later "
        'architecture, pass defines={"__CUDA_ARCH__": 800}.'
        for name in dict.fromkeys(empty)
        if any(re.search(rf"\b{re.escape(name)}{guarded}", text) for text in texts)
    ]
