"""Checks the arguments of a compile, and freezes them."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from unigpu._compiler import text
from unigpu._compiler.names import canonical_name
from unigpu._compiler.options import CommonOptions, define

_READ_BY_HEADER = ("NDEBUG", "UNIGPU_DEVICE_MEMORY_ATOMICS")


class Reduction(Protocol):
    """An operator that a user's kernel may call."""

    def _source(self) -> str: ...

    def _headers(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class Program:
    """What is to be compiled, for any target."""

    name: str
    source: str
    """The user's text."""
    path: str | None
    """Where that came from, as an absolute path."""
    preamble: str
    """The reductions and the defines, with `#line` directives."""
    headers: tuple[tuple[str, str], ...]
    folders: tuple[str, ...]
    kernels: tuple[str, ...]
    early_defines: str
    """Those that unigpu's own headers must see."""
    options: tuple[str, ...]
    standard: int
    fast_math: bool
    line_info: bool
    warp_size: int | None
    relocatable: bool
    files: tuple[tuple[str, bytes | bool], ...] = ()
    """What earlier compiles saw at each path: its contents, or only whether it was a file. A later
    compile sees the same, whatever has happened on disk since."""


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
    """Reads the source file. Raises `TypeError`, `ValueError` or `OSError` for a bad argument."""
    if warp_size not in (None, 32, 64):
        raise ValueError(f"warp_size must be 32, 64 or None, not {warp_size!r}")
    path, data, body = _read_source(source)
    settings = CommonOptions(_items("options", options, str))
    macros = settings.macros + [define(*item) for item in _mapping("defines", defines).items()]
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
        given[posixpath.normpath(header)] = contents

    text.require_within_limit(len(body) + sum(map(len, given.values())), "headers=")
    preamble = [text.line_directive(text.REDUCTIONS_NAME), "\n".join(dict.fromkeys(parts)), "\n"]
    preamble += [text.line_directive(text.DEFINES_NAME), *(f"{line}\n" for line in macros)]
    return Program(
        name=str(path) if path else text.TEXT_NAME,
        source=body,
        path=str(path.absolute()) if path else None,
        preamble=text.clean("".join(preamble), text.REDUCTIONS_NAME),
        headers=tuple(given.items()),
        folders=tuple(dict.fromkeys(str(f.absolute()) for f in folders + settings.folders)),
        kernels=tuple(dict.fromkeys(map(canonical_name, _items("kernels", kernels, str)))),
        early_defines="".join(f"{line}\n" for line in macros if line.split()[1] in _READ_BY_HEADER),
        options=tuple(settings.others),
        standard=settings.standard,
        fast_math=settings.fast_math,
        line_info=settings.line_info,
        warp_size=warp_size and int(warp_size),
        relocatable=bool(relocatable),
        files=((str(path.absolute()), data),) if path else (),
    )


def _read_source(source: object) -> tuple[Path | None, bytes, str]:
    if isinstance(source, str):
        cleaned = text.clean(source, "the source")
        text.refuse_file_name(cleaned)
        return None, b"", cleaned
    if isinstance(source, os.PathLike):
        data = text.read_bytes(Path(source))
        return Path(source), data, text.decode(data, str(Path(source)))
    raise TypeError(
        f"source must be a str of C++ or a pathlib.Path, not {type(source).__name__}. "
        "Compiled code goes to Device.load()."
    )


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
