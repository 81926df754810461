"""The options and macros that are the same for every backend. The rest are for its compiler."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from unigpu._compiler import text

_FAST_MATH = ("--use_fast_math", "-use_fast_math", "--use-fast-math", "-ffast-math")
_LINE_INFO = ("--generate-line-info", "-lineinfo", "--lineinfo", "-gline-tables-only")
_FOR_ANOTHER_TOOL = ("-Xclang", "-Xcudafe", "-Xptxas", "--ptxas-options", "-Xfatbin", "-mllvm")
_TAKES_VALUE = (
    r"(?s)(-D|-U|-I|-isystem|-iquote|--define-macro|--undefine-macro|--include-path|--?std"
    r"|--include-directory(?!-))=?(.*)"
)
_READS_FILES = (
    r"--?(pre-?)?include|--?imacros|-i(dirafter|prefix|withprefix|sysroot|vfsoverlay)|--?sysroot"
    r"|--options-file|-optf|@|-Wa,.*-I|-Xassembler|-B.|--?specs"
    r"|-f(profile-use|branch-probabilities|auto-profile|modules|implicit-module-maps)"
    r"|-X(cudafe|clang)[= ]+--?(I|i(?!nstantiate)|pre|sys_include|use_pch)|-internal-isystem"
)
_SETS_TARGET = r"--?(gpu-architecture|arch|offload-arch|gencode|m(no-)?wavefrontsize)"
_SETS_RELOCATABLE = r"--?(rdc|relocatable-device-code|dc|device-c|fgpu-rdc)\b(?![= ]false)"
_SETS_OUTPUT = r"-(E|S|M|MM|MD|MMD|P|o|fsyntax-only)$|-M[FT]|-d[DMI]$"


class CommonOptions:
    """Picks out the options that mean the same on every backend, in any vendor's spelling."""

    def __init__(self, options: list[str]) -> None:
        self.macros: list[str] = []
        self.folders: list[Path] = []
        self.others: list[str] = []
        self.standard = 17
        self.fast_math = self.line_info = False
        remaining = _unwrapped(options)
        for option in remaining:
            if option in _FOR_ANOTHER_TOOL:
                value = next(remaining, "")
                _require_harmless(f"{option} {value}")
                self.others += [option, value]
            elif option in _FAST_MATH:
                self.fast_math = True
            elif option == "-fno-fast-math":
                self.fast_math = False
            elif option in _LINE_INFO:
                self.line_info = True
            elif match := re.fullmatch(_TAKES_VALUE, option.strip()):
                self._take(match[1], match[2].strip() or next(remaining, ""))
            else:
                _require_harmless(option)
                self.others.append(option)

    def _take(self, flag: str, value: str) -> None:
        if not value:
            raise ValueError(f"the option {flag} needs a value")
        if flag in ("-D", "--define-macro"):
            name, equals, replacement = value.partition("=")
            self.macros.append(define(name, replacement if equals else None))
        elif flag in ("-U", "--undefine-macro"):
            self.macros.append(f"#undef {_macro_name(value)}")
        elif flag.endswith("std"):
            match = re.fullmatch(r"(?:c|gnu)\+\+(11|14|17|20)", value)
            if match is None:
                raise ValueError(f"{value!r} is not a standard that every backend has: use c++20")
            self.standard = max(17, int(match[1]))  # unigpu's headers need 17.
        else:
            self.folders.append(Path(value))


def _require_harmless(option: str) -> None:
    for pattern, advice in (
        (r"(?s).*\0|\s*$", "it is empty or holds a NUL"),
        (_READS_FILES, "the cache would not see that file change. Use #include and include_dirs="),
        (_SETS_TARGET, "the device or target= decides the architecture"),
        (_SETS_RELOCATABLE, "use unigpu.compile(..., relocatable=True)"),
        (_SETS_OUTPUT, "unigpu decides what the compiler writes"),
    ):
        if re.match(pattern, option.lstrip()):
            raise ValueError(f"the option {option!r} is refused: {advice}")


def _unwrapped(options: Iterable[str]) -> Iterator[str]:
    """Takes the preprocessor's options out of the wrappers in which they may be passed."""
    remaining = iter(options)
    for option in remaining:
        if option.startswith("-Wp,"):
            yield from option.split(",")[1:]
        elif host := re.fullmatch(r"(?:-Xcompiler|--compiler-options)(?:[= ](.*))?", option):
            # nvcc's host compiler is also its preprocessor. Its other options concern no kernel.
            words = re.split(r"[ ,]+", next(remaining, "") if host[1] is None else host[1])
            yield from (word for word in words if re.match(r"-[DUI].", word))
        elif option != "-Xpreprocessor":
            yield option


def files_named_by(options: Iterable[str]) -> list[str]:
    """The files that options name, as `-fplugin=tool.so` does. The compiler may read them."""
    pieces = [piece for option in options for piece in re.split(r"[=, ]", option)]
    pieces += [option.partition("=")[2] or option for option in options]
    return [os.path.abspath(piece) for piece in pieces if os.path.isfile(piece)]  # noqa: PTH100, PTH113


def define(name: str, value: object) -> str:
    """A `#define` line, which `value` cannot spill out of."""
    if value is None or isinstance(value, bool | np.bool_):
        replacement = "1" if value is None else str(int(value))
    elif isinstance(value, numbers.Integral):
        replacement = str(int(value))
    elif isinstance(value, float | np.floating):
        replacement = repr(float(value))
        if not math.isfinite(value):
            replacement = replacement.replace("inf", "INFINITY").replace("nan", "NAN")
    elif isinstance(value, str):
        replacement = text.clean(value, f"the value of {name}").strip()
    else:
        raise TypeError(f"defines[{name!r}] must be a str, a number or None, not {value!r}")
    bare = re.sub(r'"(?:[^"\\]|\\.)*"|/\*.*?\*/', "", replacement)
    if "\n" in replacement or replacement.endswith("\\") or "/*" in bare:
        raise ValueError(f"the value of the macro {name} must be one complete line: {value!r}")
    return f"#define {_macro_name(name)} {replacement}"


def _macro_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name, re.ASCII):
        raise ValueError(f"{name!r} is not the name of a macro")
    return name
