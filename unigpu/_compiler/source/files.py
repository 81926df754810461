"""The user's files, as one compile sees them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from unigpu._compiler import text

Snapshot = tuple[tuple[str, bytes | bool], ...]
"""For each path, the file's contents, or only whether there is a file."""


class Dependencies(NamedTuple):
    """The paths on which a compile's result hangs."""

    read: tuple[str, ...] = ()
    tried: tuple[str, ...] = ()
    """Where the compiler may have looked, so that it matters whether there is a file."""


class Files:
    """Gives the same answer about a path each time, starting from those of earlier compiles.

    A path that ends in a slash is a folder's, whose contents are the names in it.
    """

    def __init__(self, earlier: Snapshot) -> None:
        self._earlier = dict(earlier)
        self._known = dict(earlier)

    def exists(self, path: str) -> bool:
        if path not in self._known:
            # Path.is_file raises for some names.
            self._known[path] = (os.path.isdir if path.endswith("/") else os.path.isfile)(path)
        return self._known[path] is not False

    def contents(self, path: str) -> bytes | bool:
        """False if there is no file. Raises `OSError` or `ValueError` if it cannot be read."""
        if self.exists(path) and self._known[path] is True:
            self._known[path] = _listing(path) if path.endswith("/") else text.read_bytes(path)
        return self._known[path]

    def text(self, path: str) -> str:
        """Clean text. That of a file which is no source fails only if it is really included."""
        try:
            data = self.contents(path)
            return text.decode(data, path) if isinstance(data, bytes) else ""
        except (OSError, ValueError) as error:
            return text.error_directive(error)

    def read_earlier(self) -> list[str]:
        return [
            path
            for path, seen in self._earlier.items()
            if isinstance(seen, bytes) and path[-1] != "/"
        ]

    def snapshot(self, paths: Dependencies) -> Snapshot:
        """Raises as `contents` does."""
        read = [(path, self.contents(path)) for path in paths.read]
        return (*read, *((path, self.exists(path)) for path in paths.tried))

    def differ_from_disk(self) -> bool:
        """Whether something has changed since the earlier compiles."""
        disk = Files(())
        try:
            return any(
                seen != (disk.contents(path) if isinstance(seen, bytes) else disk.exists(path))
                for path, seen in self._earlier.items()
            )
        except (OSError, ValueError):
            return True


def _listing(folder: str) -> bytes:
    return b"/".join(sorted(os.listdir(os.fsencode(folder))))  # noqa: PTH208


def merged(earlier: Snapshot, later: Snapshot) -> Snapshot:
    """All that either knows."""
    contents = {path: seen for path, seen in earlier + later if isinstance(seen, bytes)}
    return tuple((dict(earlier + later) | contents).items())


def changed_between(paths: Iterable[str], start_ns: int, end_ns: int) -> bool:
    """Whether one of the files was written or removed in that time."""
    try:
        return any(start_ns < os.stat(path).st_ctime_ns <= end_ns for path in paths)  # noqa: PTH116
    except OSError:
        return True
