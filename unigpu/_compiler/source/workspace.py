"""Lets a compiler read a program's files itself, and learns which of them it read.

As a rule it reads them where they are. If one needs editing, or has changed since an earlier
compile of the program, it reads a mirror of them all instead.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from unigpu._compiler import text
from unigpu._compiler.program import Program
from unigpu._compiler.source import host_headers, shipped
from unigpu._compiler.source.code import Code, files_in
from unigpu._compiler.source.declarations import MARKS
from unigpu._compiler.source.files import Dependencies, Files
from unigpu._compiler.source.mentions import Lookups, Mention, rewrite, tidy
from unigpu._compiler.source.unit import Unit, without_marks_on_lambdas
from unigpu.backend.errors import CompileError

Preprocess = Callable[[str, tuple[str, ...]], str]
"""Takes the source and the folders to search."""

_START, _END = "unigpu_source_starts_here", "unigpu_source_ends_here"
# Each mark stands for itself, so that it can be seen in the output.
_KEEP_MARKS = "".join(f"#undef {mark}\n#define {mark} {mark}\n" for mark in sorted(MARKS))
# Deep enough that an include with `..` stays inside the workspace.
_GIVEN = "given/a/b/c/d/e"
_MAX_FILE_NAME_BYTES = 255
_ODD_CHARACTER = re.compile(r'["\\\x00-\x1f\x7f\udc80-\udcff]')


class Reading(NamedTuple):
    """What the preprocessor made of a program."""

    unit: Unit
    everything: str
    """The whole output, with unigpu's header and the compiler's own."""
    host_headers: tuple[str, ...]
    """Those that were passed over."""


class Workspace:
    """`root` is an empty folder. `vendor_folders` hold NVIDIA's headers, on cuda."""

    def __init__(
        self,
        program: Program,
        files: Files,
        root: Path,
        preprocess: Preprocess,
        vendor_folders: Sequence[str] | None,
    ) -> None:
        self._program, self._files, self._root = program, files, root
        self._preprocess = preprocess
        self._vendor_folders = vendor_folders
        self._given = dict(program.headers)
        vendors = [folder for folder in vendor_folders or () if folder not in program.folders]
        self._foreign = tuple(f"{folder}/" for folder in (shipped.ROOT, root / "host", *vendors))
        self._links: dict[str, str] = {}
        self._read: dict[str, None] = {}
        self._is_mirrored = False
        self._write_given()
        if files.differ_from_disk() or self._main_needs_a_copy():
            self._mirror()

    def read(self, opening: str, *, as_nvcc: bool = False) -> Reading:
        """With `as_nvcc`, the host's headers are passed over. Raises `CompileError`."""
        body = (self._prepare_for_host_code() if as_nvcc else "") + self._body()
        folders = self._include_dirs(as_nvcc=as_nvcc)
        # The names come last, to be expanded as they would be after the source.
        names = "".join(f"{name}; " for name in self._program.kernels)
        try:
            output = self._preprocess(
                f"{opening}{_KEEP_MARKS}{_START}\n{body}{_END} {names}\n", folders
            )
        except CompileError:
            if self._is_mirrored or not any(map(self._needs_editing, self._mentioned()[1])):
                raise
        else:
            own, _, expanded = output.partition(_START)[2].partition(_END)
            entered = files_in(own)
            read = [path for path in map(self._users_path, entered) if path]
            self._read |= dict.fromkeys(read)
            if self._is_mirrored or not any(map(self._needs_editing, read)):
                spellings = re.sub(r"(?m)^#.*", "", expanded).split(";")
                unit = Unit(
                    opening + body,
                    Code(own, lambda file: file.startswith(self._foreign)),
                    is_exact=True,
                    include_dirs=folders,
                    spellings=dict(zip(self._program.kernels, spellings, strict=False)),
                )
                host = f"{self._root}/host/"
                passed = (file.removeprefix(host) for file in entered if file.startswith(host))
                return Reading(unit, output, tuple(passed))
        self._mirror()
        return self.read(opening, as_nvcc=as_nvcc)

    def dependencies(self) -> Dependencies:
        lookups = self._first_lookups()
        read = [path for path in self._read if path != self._program.path]
        text.require_within_limit(sum(len(self._files.text(path)) for path in read), "a header")
        for path in read:
            lookups.add_text(self._files.text(path), posixpath.dirname(path))
        for path in read:
            if path not in lookups.paths:
                lookups.explain(path)
        read += lookups.folders_to_list()
        return Dependencies(tuple(read), tuple(p for p in lookups.paths if p not in self._read))

    def in_users_terms(self, log: str) -> str:
        """The log without the workspace's paths."""
        for link, folder in self._links.items():
            log = log.replace(f"{link}/", f"{folder}/")
        log = re.sub(
            r"(?m)^(?:In file included| +) from \S*(?:unigpu_program\.cu|source\.cpp):.*\n", "", log
        )
        return re.sub(rf"{re.escape(str(self._root))}/(?:mirror|{_GIVEN}/|host/)", "", log)

    def _body(self) -> str:
        program = self._program
        main = f"{self._root}/{_GIVEN}/unigpu source.cu"
        if program.path is not None:
            folder, name = posixpath.split(program.path)
            main = f"{self._reach(folder)}/{_ODD_CHARACTER.sub('_', name)}"
        return f'#include "{self._root}/{_GIVEN}/unigpu preamble.h"\n#include "{main}"\n'

    def _include_dirs(self, *, as_nvcc: bool) -> tuple[str, ...]:
        """A vendor's folder among the user's must not displace the portable headers."""
        users = [*map(self._reach, self._program.folders), str(shipped.STANDARD)]
        host = [self._root / "host"] * as_nvcc
        middle: list[str | Path]
        if self._vendor_folders is None:
            middle = [
                shipped.STAND_INS,
                shipped.LIBRARIES,
                shipped.LIBRARY_STAND_INS,
                *users,
                *host,
            ]
        else:
            middle = [*users, shipped.LIBRARIES, *host, *self._vendor_folders]
            middle.append(shipped.LIBRARY_STAND_INS)
        return tuple(map(str, (self._root / _GIVEN, shipped.PORTABLE, *middle, shipped.ROOT)))

    def _reach(self, folder: str) -> str:
        """A path to the folder that can stand in an `#include` and in NVRTC's line tables."""
        place = f"{self._root}/mirror{folder}" if self._is_mirrored else folder
        if not _ODD_CHARACTER.search(place):
            return place
        link = self._root / f"folder{self._program.folders.index(folder)}-{self._is_mirrored:d}"
        if str(link) not in self._links:
            link.symlink_to(place)
            self._links[str(link)] = folder
        return str(link)

    def _users_path(self, file: str) -> str | None:
        """For a name in a line marker. None if it is not one of the user's files."""
        for link, folder in self._links.items():
            file = folder + file.removeprefix(link) if file.startswith(f"{link}/") else file
        path = tidy(file.removeprefix(f"{self._root}/mirror"))
        is_users = path.startswith("/") and not path.startswith((f"{self._root}/", *self._foreign))
        return path if is_users and path not in self._given and self._files.exists(path) else None

    def _write_given(self) -> None:
        program, folder = self._program, self._root / _GIVEN
        _write(folder / "unigpu preamble.h", f"{self._edited(program.preamble, None)}\n")
        if program.path is None:
            self._write_as(folder / "unigpu source.cu", program.name, program.source, None)
        for name, contents in self._given.items():
            self._write_as(self._place_of_given(name), name, text.header(contents, name), None)
        # The user's copy of a toolkit's header must not displace the one that goes with NVRTC.
        for name in os.listdir(shipped.STAND_INS) if self._vendor_folders else ():  # noqa: PTH208
            copies = (f"{home}/{name}" for home in program.folders)
            is_doubled = name not in self._given and any(map(os.path.isfile, copies))
            if is_doubled and (real := self._vendors(name)):
                _write(folder / name, f'#include "{real}"\n')

    def _place_of_given(self, name: str) -> Path:
        if self._is_plain_path(name):
            return self._root / _GIVEN / name
        return self._root / f"far{list(self._given).index(name)}.h"

    def _is_plain_path(self, name: str) -> bool:
        """Whether a key of `headers=` can be a file's path in the workspace."""
        is_folder = name == "." or any(other.startswith(f"{name}/") for other in self._given)
        is_long = len(os.fsencode(name)) > _MAX_FILE_NAME_BYTES
        return not (name.startswith(("/", "..")) or "\0" in name or is_folder or is_long)

    def _vendors(self, name: str) -> str | None:
        paths = (f"{folder}/{name}" for folder in self._vendor_folders or ())
        return next(filter(os.path.isfile, paths), None)

    def _write_as(self, place: Path, name: str, contents: str, home: str | None) -> None:
        # Two line ends, in case the text ends in a backslash.
        _write(place, f"{text.line_directive(name)}{self._edited(contents, home)}\n\n")

    def _edited(self, contents: str, home: str | None) -> str:
        """With the includes that no compiler would resolve as the manual says."""

        def spell(mention: Mention) -> str | None:
            name = mention.name.replace("\\", "/")
            if (key := posixpath.normpath(name)) in self._given:
                is_hidden = home and mention.is_quoted and self._files.exists(f"{home}/{name}")
                if is_hidden or not self._is_plain_path(key):
                    return f'"{self._place_of_given(key)}"'
            if name.startswith("/") and self._is_mirrored and self._files.exists(tidy(name)):
                return f'"{self._root}/mirror{name}"' if contents[mention.start] in '"<' else None
            if name != mention.name and not mention.is_in_macro:
                return contents[mention.start : mention.end].replace("\\", "/")
            return None

        return without_marks_on_lambdas(rewrite(contents, spell))

    def _needs_editing(self, path: str) -> bool:
        contents = self._files.text(path)
        try:
            data = self._files.contents(path)
        except (OSError, ValueError):
            return True
        edited = self._edited(contents, posixpath.dirname(path)).encode()
        return isinstance(data, bytes) and data.replace(b"\r\n", b"\n") != edited

    def _main_needs_a_copy(self) -> bool:
        path = self._program.path
        return path is not None and (
            not os.path.isfile(path)  # noqa: PTH113  A pipe cannot be read twice.
            or bool(_ODD_CHARACTER.search(posixpath.basename(path)))
            or self._needs_editing(path)
        )

    def _first_lookups(self) -> Lookups:
        """For the texts that are known without reading a header."""
        program = self._program
        lookups = Lookups(program.folders)
        lookups.add_text(program.source, program.path and posixpath.dirname(program.path))
        for contents in (program.preamble, *self._given.values()):
            lookups.add_text(contents, None)
        return lookups

    def _mentioned(self) -> tuple[list[str], list[str]]:
        """Every name that the program's files mention, and every file that one may stand for."""
        lookups = self._first_lookups()
        found = lookups.follow(self._files, [*self._read, *self._files.read_earlier()])
        return list(lookups.names), found

    def _mirror(self) -> None:
        self._is_mirrored = True
        self._write_given()
        copies: dict[str, Path] = {}
        main = self._program.path
        for path in dict.fromkeys([*filter(None, [main]), *self._mentioned()[1]]):
            home, name = posixpath.split(path)
            place = Path(f"{self._root}/mirror{home}", _ODD_CHARACTER.sub("_", name))
            if not os.path.normpath(place).startswith(f"{self._root}/mirror/"):
                continue  # It has more `..` than folders.
            os.makedirs(place.parent, exist_ok=True)  # noqa: PTH103  Path.mkdir fails at `..`.
            if place.exists():
                continue
            # `#pragma once` must know a file by each of its paths.
            if (copy := copies.setdefault(os.path.realpath(path), place)) != place:
                place.hardlink_to(copy)
            else:
                shown = self._program.name if path == main else path
                self._write_as(place, shown, self._files.text(path), home)

    def _prepare_for_host_code(self) -> str:
        """Writes stand-ins for the host's headers. Returns the lines that go before the source."""
        names, paths = self._mentioned()
        for name in names:
            if ".." in name or name in shipped.names(stand_ins=True):
                continue
            contents = host_headers.stand_in(name, is_installed=bool(self._vendors(name)))
            if contents is not None:
                _write(self._root / "host" / name, contents)
        headers = [*self._given.values(), *map(self._files.text, paths)]
        return host_headers.built_in(self._program.source, headers)


def _write(path: Path, contents: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(contents, encoding="utf-8")
