"""Finds out when a graph that another library captured is gone.

The graph is given one of CUDA's user objects, whose destructor runs once the graph, its executable
copies and their launches have all ended. That happens on a thread of the driver, where no Python is
to run. So the destructor is the C library's `sem_post`, and we look at the semaphore.
"""

from __future__ import annotations

import ctypes
import threading

from unigpu._vendor.context import Context

_MOVE_REFERENCE = _NO_DESTRUCTOR_SYNC = 1
_SEMAPHORE_BYTES = 64

_libc = ctypes.CDLL(None)
_libc.calloc.restype = ctypes.c_void_p


class CaptureWatcher:
    def __init__(self, context: Context) -> None:
        self._call = context.call
        self._lock = threading.RLock()
        # These come from calloc: at exit the driver may post one after Python has freed its memory.
        self._semaphores: dict[int, ctypes.c_void_p] = {}

    def watch(self, stream: int) -> int:
        _, capture, graph, *_ = self._call("StreamGetCaptureInfo", stream)
        with self._lock:
            if int(capture) not in self._semaphores:
                semaphore = ctypes.c_void_p(_libc.calloc(1, _SEMAPHORE_BYTES))
                _libc.sem_init(semaphore, 0, 0)
                post = ctypes.cast(_libc.sem_post, ctypes.c_void_p).value
                watcher = self._call(
                    "UserObjectCreate", semaphore.value, post, 1, _NO_DESTRUCTOR_SYNC
                )
                self._call("GraphRetainUserObject", graph, watcher, 1, _MOVE_REFERENCE)
                self._semaphores[int(capture)] = semaphore
        return int(capture)

    def is_gone(self, capture: int) -> bool:
        with self._lock:
            semaphore = self._semaphores.get(capture)
            if semaphore is not None and _libc.sem_trywait(semaphore) == 0:
                _libc.free(self._semaphores.pop(capture))
            return capture not in self._semaphores
