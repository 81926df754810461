"""Checks the arguments of a compile, and freezes them with every file that they refer to."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from unigpu._compiler import text
from unigpu._compiler.includes import UserIncludes
from unigpu._compiler.names import canonical_name

_FAST_MATH = ("--use_fast_math", "-use_fast_math", "--use-fast-math", "-ffast-math")
_LINE_INFO = ("--generate-line-info", "-lineinfo", "--lineinfo", "-gline-tables-only")
_TAKES_VALUE = (
    r"(?s)(-D|-U|-I|-isystem|-iquote|--define-macro|--undefine-macro|--include-path|--?std)=?(.*)"
)
_READS_FILES = r"-include|--pre-include|--include\b|-imacros|-idirafter|--options-file|-optf|@"
_SETS_TARGET = r"--?(gpu-architecture|arch|offload-arch|gencode|m(no-)?wavefrontsize)"
_READ_BY_HEADER = ("NDEBUG", "UNIGPU_DEVICE_MEMORY_ATOMICS")
_SETS_RELOCATABLE = r"--?(rdc|relocatable-device-code|dc|device-c|fgpu-rdc)\b"


class Reduction(Protocol):
    """An operator that a user's kernel may call."""

    def _source(self) -> str: ...

    def _headers(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class Program:
    """All that a compile depends on, for any target. Building it reads no user's file."""

    name: str
    source: str
    """The reductions, the defines and the user's text, with `#line` directives."""
    headers: tuple[tuple[str, str], ...]
    kernels: tuple[str, ...]
    early_defines: str
    """Those that unigpu's own headers must see."""
    options: tuple[str, ...]
    standard: int
    fast_math: bool
    line_info: bool
    warp_size: int | None
    relocatable: bool


def make_program(
    source: str | os.PathLike[str],
    *,
    kernels: Iterable[str] = (),
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[str | os.PathLike[str]] = (),
    headers: Mapping[str, str] | None = None,
    options: Iterable[str] = (),
    warp_size: int | None = None,
    reductions: Iterable[Reduction] = (),
    relocatable: bool = False,
) -> Program:
    """Reads the user's files. Raises `TypeError`, `ValueError` or `OSError` for a bad argument."""
    if warp_size not in (None, 32, 64):
        raise ValueError(f"warp_size must be 32, 64 or None, not {warp_size!r}")
    path, body = _read_source(source)
    name = str(path) if path else text.TEXT_NAME
    settings = _Options(_items("options", options, str))
    macros = settings.macros + [_define(*item) for item in _mapping("defines", defines).items()]
    folders = [path.parent] if path else []
    folders += [Path(item) for item in _items("include_dirs", include_dirs, str, os.PathLike)]

    given: dict[str, str] = {}
    parts: list[str] = []
    for reduction in _items("reductions", reductions, object):
        if not hasattr(reduction, "_source"):
            raise TypeError(f"reductions= takes ReductionOp objects, not {reduction!r}")
        given |= reduction._headers()
        parts.append(reduction._source())
    for header, contents in _mapping("headers", headers).items():
        if not isinstance(contents, str):
            raise TypeError(f"headers[{header!r}] must be text, not {type(contents).__name__}")
        given[header] = contents

    includes = UserIncludes(given, [folder.absolute() for folder in folders + settings.folders])
    preamble = "\n".join(
        [*dict.fromkeys(parts), text.line_directive(text.DEFINES_NAME), *macros, ""]
    )
    whole = includes.rewrite(text.line_directive(text.REDUCTIONS_NAME) + preamble)
    whole += text.line_directive(name) + includes.rewrite(body, path and path.absolute())
    return Program(
        name=name,
        source=whole + "\n\n",  # Two, in case the text ends in a backslash.
        headers=tuple(includes.finish().items()),
        kernels=tuple(dict.fromkeys(map(canonical_name, _items("kernels", kernels, str)))),
        early_defines="".join(f"{line}\n" for line in macros if line.split()[1] in _READ_BY_HEADER),
        options=tuple(settings.others),
        standard=settings.standard,
        fast_math=settings.fast_math,
        line_info=settings.line_info,
        warp_size=warp_size and int(warp_size),
        relocatable=bool(relocatable),
    )


class _Options:
    """Picks out the options that mean the same on every backend, in any vendor's spelling."""

    def __init__(self, options: list[str]) -> None:
        self.macros: list[str] = []
        self.folders: list[Path] = []
        self.others: list[str] = []
        self.standard = 17
        self.fast_math = self.line_info = False
        remaining = iter(options)
        for option in remaining:
            if option in _FAST_MATH:
                self.fast_math = True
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
            self.macros.append(_define(name, replacement if equals else None))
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
    ):
        if re.match(pattern, option):
            raise ValueError(f"the option {option!r} is refused: {advice}")


def _read_source(source: object) -> tuple[Path | None, str]:
    if isinstance(source, str):
        cleaned = text.clean(source, "the source")
        text.refuse_file_name(cleaned)
        return None, cleaned
    if isinstance(source, os.PathLike):
        return Path(source), text.read_file(Path(source))
    raise TypeError(
        f"source must be a str of C++ or a pathlib.Path, not {type(source).__name__}. "
        "Compiled code goes to Device.load()."
    )


def _define(name: str, value: object) -> str:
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


def _items(argument: str, values: Any, *types: type) -> list[Any]:
    if isinstance(values, str | bytes | os.PathLike) or not isinstance(values, Iterable):
        raise TypeError(f"{argument}= takes a list, such as {argument}=[{values!r}]")
    items = list(values)
    for item in items:
        if not isinstance(item, types):
            raise TypeError(f"{argument}= takes a list of {types[0].__name__}, not of {item!r}")
    return items


def _mapping(argument: str, values: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
        raise TypeError(f"{argument}= takes a dict with str keys, not {values!r}")
    return values
