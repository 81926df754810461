"""Finds and loads the vendors' shared libraries. A caller says where to look, with a `Search`."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Toolkit(NamedTuple):
    """A vendor's installation: the environment variables that name it, and its usual place."""

    variables: tuple[str, ...]
    default: str

    def roots(self) -> list[Path]:
        named = [os.environ.get(variable) for variable in self.variables]
        return [Path(root).absolute() for root in [*named, self.default] if root]


CUDA = Toolkit(("CUDA_HOME", "CUDA_PATH"), "/usr/local/cuda")
ROCM = Toolkit(("ROCM_PATH", "ROCM_HOME"), "/opt/rocm")


class Search(NamedTuple):
    """A library, and the places to look for it, in the order of these fields."""

    names: tuple[str, ...]
    """Best first. In a folder, `libx.so.1` also stands for longer names such as `libx.so.1.2`."""
    beside: str | None = None
    """The folder of this other library, if the process has loaded it."""
    packages: tuple[str, ...] = ()
    """The `lib` folders of these Python packages, which are not imported."""
    wheels: str | None = None
    """The `lib` folders of those that match this pattern, under each entry of `sys.path`."""
    toolkit: Toolkit | None = None
    skips_damaged: bool = False
    """Whether the search goes on after a file that does not load."""


class Library(NamedTuple):
    """A loaded shared library."""

    path: str
    symbols: ctypes.CDLL


def load(search: Search) -> Library:
    """A copy that is already loaded, or the best of `files`, or what the system's loader finds.

    Raises `FileNotFoundError` if there is none, and `OSError` for a file that does not load.
    """
    refusal = None
    for candidate in _candidates(search):
        try:
            symbols = ctypes.CDLL(candidate)
        except OSError as error:
            if candidate not in search.names and not search.skips_damaged:
                raise OSError(f"{candidate} does not load ({error})") from error
            refusal = error
        else:
            return Library(_loaded_file(Path(candidate).name) or candidate, symbols)
    raise FileNotFoundError(str(refusal))


def files(search: Search) -> Iterator[Path]:
    """The library's files in the search's folders, best first. Loads nothing."""
    for folder in _folders(search):
        try:
            present = [entry.name for entry in os.scandir(folder)]
        except OSError:
            continue
        found = []
        for name in search.names:
            versions = [file for file in present if f"{file}.".startswith(f"{name}.")]
            found += sorted(versions, key=lambda file: (file != name, _newest_first(file)))
        yield from filter(Path.exists, map(folder.joinpath, dict.fromkeys(found)))


def wheel_folders(pattern: str) -> list[Path]:
    """What matches under each entry of `sys.path`. NVIDIA's wheels are not packages to import."""
    return [folder for entry in sys.path for folder in sorted(Path(entry).absolute().glob(pattern))]


def _candidates(search: Search) -> Iterator[str]:
    yield from filter(None, map(_loaded_file, dict.fromkeys(map(_unversioned, search.names))))
    yield from map(str, files(search))
    yield from search.names


def _folders(search: Search) -> Iterator[Path]:
    if search.beside and (neighbour := _loaded_file(search.beside)):
        yield Path(neighbour).parent
    for package in search.packages:
        try:
            spec = importlib.util.find_spec(package)
        except ValueError:  # A stand-in in sys.modules has no spec.
            continue
        if spec is not None and spec.origin is not None:
            yield Path(spec.origin).parent / "lib"
    if search.wheels:
        yield from (folder / "lib" for folder in wheel_folders(search.wheels))
    if search.toolkit:
        yield from (root / lib for root in search.toolkit.roots() for lib in ("lib", "lib64"))


def _newest_first(file: str) -> list[int]:
    return [-int(number) for number in re.findall(r"\.(\d+)", file)]


def _unversioned(name: str) -> str:
    return name.partition(".so")[0] + ".so"


def _loaded_file(name: str) -> str | None:
    """The file of this library, in any version, if the process has loaded one."""
    wanted = os.fsencode(f"/{_unversioned(name)}")
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if wanted in line and not line.endswith(b"(deleted)"):
            return os.fsdecode(line[line.index(b"/") :])
    return None
