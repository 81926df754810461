"""Finds the files that a program includes.

The compiler is handed each of them as text and searches none of the user's folders, so the cache
key covers exactly what is compiled. Conditions are not evaluated here: a file that is named
anywhere is taken along, and one that is not found is left for the compiler to report.
"""

from __future__ import annotations

import functools
import os
import posixpath
import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from unigpu._compiler import text as source_text

MAX_INCLUDE_DEPTH = 128

_ROOT = Path(__file__).parent.parent / "include"
# Each begins with a fixed word, which makes searching a large file far quicker.
_FILE = r'("[^"\n]{1,4096}"|<[^>\n]{1,4096}>)'
_INCLUDE = re.compile(rf"(include[ \t(]*){_FILE}")
_COMPUTED_INCLUDE = re.compile(r"#[ \t]*include[ \t]+\w")
_FILE_MACRO = re.compile(rf"define[ \t]+\w+[ \t]+{_FILE}")
_HEADER_NAME = r"[^\s\"<>]{1,4096}\.(?:h|hh|hpp|cuh|inc|inl|cu|hip)"
# One that is turned into a string later, and one whose path cannot be a header's name.
_BARE_FILE_MACRO = re.compile(rf"(?m)define[ \t]+\w+[ \t]+({_HEADER_NAME})[ \t]*$")
_FAR_FILE_MACRO = re.compile(rf'(define[ \t]+\w+[ \t]+)("(?=/|\.\.){_HEADER_NAME}")')
_BEFORE_INCLUDE = re.compile(r"(?:(?:^|\*/)[ \t]*#[ \t]*|__has_)$")


class UserIncludes:
    """Gathers the user's headers, each under a name of its own, however it was spelled."""

    def __init__(self, given: Mapping[str, str], folders: Sequence[Path]) -> None:
        self._given = {posixpath.normpath(name): text for name, text in given.items()}
        self._folders = folders
        self._names: dict[str | Path, str] = {}
        self._pending: deque[tuple[str | Path, int]] = deque()
        self._file_macros: list[tuple[str, str | Path | None]] = []
        self._has_computed_include = False
        self._nbytes = 0
        self._headers: dict[str, str] = {}

    def rewrite(self, text: str, origin: str | Path | None = None, depth: int = 0) -> str:
        """`text`, with its includes pointing at the gathered headers.

        `origin` is the file, or the key in `headers=`, that the text came from.
        """
        self._nbytes += len(text)
        source_text.require_within_limit(self._nbytes, str(origin or "the text"))
        self._has_computed_include |= bool(_COMPUTED_INCLUDE.search(text))
        self._file_macros += [(spelled, origin) for spelled in _FILE_MACRO.findall(text)]
        self._file_macros += [(f'"{name}"', origin) for name in _BARE_FILE_MACRO.findall(text)]

        def replace_macro(match: re.Match[str]) -> str:
            name = self._request(match[2], origin, depth)
            return f'{match[1]}"{name}"' if name else match[0]

        def replace(match: re.Match[str]) -> str:
            before = text[max(match.start() - 256, 0) : match.start()].rpartition("\n")[2]
            if not _BEFORE_INCLUDE.search(before):
                return match[0]
            # Always in angle brackets, or the compiler might look in the working directory.
            return f"{match[1]}<{self._request(match[2], origin, depth) or match[2][1:-1]}>"

        return _INCLUDE.sub(replace, _FAR_FILE_MACRO.sub(replace_macro, text))

    def finish(self) -> dict[str, str]:
        """Every header that the rewritten texts need."""
        while self._pending or (self._has_computed_include and self._file_macros):
            if self._pending:
                self._load(*self._pending.popleft())
                continue
            # For `#include MACRO`, every macro that names a file gets a header which leads to it.
            spelled, origin = self._file_macros.pop()
            is_plain = not spelled.startswith("/", 1) and ".." not in spelled
            if is_plain and (name := self._request(spelled, origin, 0)):
                self._headers[spelled[1:-1]] = f"#include <{name}>\n"
        return self._headers

    def _request(self, spelled: str, origin: str | Path | None, depth: int) -> str | None:
        found = self._find(spelled[1:-1], origin if spelled[0] == '"' else None)
        if found is not None and found not in self._names:
            if depth >= MAX_INCLUDE_DEPTH:
                raise ValueError(f"{found} is included more than {MAX_INCLUDE_DEPTH} files deep")
            self._names[found] = f"unigpu_header_{len(self._names)}.h"
            self._pending.append((found, depth + 1))
        return None if found is None else self._names[found]

    def _find(self, name: str, origin: str | Path | None) -> str | Path | None:
        keys = [posixpath.join(posixpath.dirname(origin), name)] if isinstance(origin, str) else []
        for key in map(posixpath.normpath, [*keys, name]):
            if key in self._given:
                return key
        folders = [origin.parent] if isinstance(origin, Path) else []
        # A vendor's folder among the include_dirs must not displace the portable headers.
        if name not in _shipped(stand_ins=True):
            folders += [*self._folders, *[Path("/")] * name.startswith("/")]
        for folder in folders:
            for path in (folder / name, folder / name.replace("\\", "/")):
                if os.path.isfile(path):  # noqa: PTH113  Path.is_file raises for some names.
                    return path.resolve()
        return None

    def _load(self, found: str | Path, depth: int) -> None:
        try:
            if isinstance(found, Path):
                text = source_text.read_file(found)
            else:
                text = source_text.clean(self._given[found], found)
        except (OSError, ValueError) as error:
            # It matters only if the compiler really comes to include it.
            text = f"#error {str(error)!a}"
        rewritten = self.rewrite(text, found, depth)
        self._headers[self._names[found]] = f"{source_text.line_directive(str(found))}{rewritten}\n"


def shipped_headers(texts: Iterable[str], *, stand_ins: bool) -> dict[str, str]:
    """The headers of unigpu's that `texts` need, with or without the stand-ins for NVIDIA's."""
    available = _shipped(stand_ins=stand_ins)
    pending = []
    for text in texts:
        pending += _included_names(text) + [name[1:-1] for name in _FILE_MACRO.findall(text)]
    headers: dict[str, str] = {}
    while pending:
        name = pending.pop()
        if name in available and name not in headers:
            headers[name], names = _read_shipped(available[name])
            pending += names
    return headers


def _included_names(text: str) -> list[str]:
    return [spelled[1:-1] for _, spelled in _INCLUDE.findall(text)]


@functools.cache
def _shipped(*, stand_ins: bool) -> dict[str, Path]:
    """Each of unigpu's headers, by the name that includes it."""
    roots = [(_ROOT / "unigpu", "unigpu/"), (_ROOT / "compat", "")]
    files: dict[str, Path] = {}
    for root, prefix in roots + [(_ROOT / "toolkit", "")] * stand_ins:
        for folder, _, names in os.walk(root):
            inner = f"{folder}/"[len(str(root)) + 1 :]
            for name in names:
                files.setdefault(prefix + inner + name, Path(folder, name))
    return files


@functools.cache
def _read_shipped(path: Path) -> tuple[str, list[str]]:
    text = path.read_text(encoding="utf-8")
    return text, _included_names(text)
