"""Copies within host memory, on helper threads.

The standard library's thread pool is not used, since Ctrl-C can leave its locks held.
"""

from __future__ import annotations

import _thread
import contextlib
from queue import SimpleQueue

from unigpu._runtime.native.core import copy_on_host


class HostCopy:
    """One copy, made by whichever thread gets to it first. Until then it keeps `owners` alive."""

    def __init__(self, target: int, origin: int, nbytes: int, owners: object) -> None:
        self._work: tuple[int, int, int, object] | None = (target, origin, nbytes, owners)
        self._lock = _thread.allocate_lock()

    def finish(self) -> None:
        with self._lock:
            if self._work is not None:
                copy_on_host(*self._work[:3])
                self._work = None

    def cancel(self) -> None:
        """Waits if it has begun."""
        with self._lock:
            self._work = None


class HostCopier:
    def __init__(self, threads: int) -> None:
        self._waiting: SimpleQueue[HostCopy] = SimpleQueue()
        self._has_helpers = False
        # At exit Python starts no thread. Whoever waits for a copy then makes it.
        with contextlib.suppress(RuntimeError):
            for _ in range(threads):
                _thread.start_new_thread(self._serve, ())
                self._has_helpers = True

    def submit(self, copy: HostCopy) -> None:
        if self._has_helpers:
            self._waiting.put(copy)

    def _serve(self) -> None:
        while True:
            self._waiting.get().finish()
