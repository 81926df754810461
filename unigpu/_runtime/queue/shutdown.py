"""The open devices, and their queued work when the process exits."""

from __future__ import annotations

import atexit
import contextlib
import time

from unigpu._runtime.native.core import keep_forever, stop_releasing
from unigpu._runtime.queue.context import QueueContext
from unigpu.backend.errors import Error

_EXIT_WAIT_SECONDS = 2.0

_contexts: list[QueueContext] = []


def watch_at_exit(context: QueueContext) -> None:
    """Gives the device's queued work a moment to finish when the process exits."""
    if not _contexts:
        atexit.register(_finish)
        keep_forever(_contexts)
    _contexts.append(context)


def open_contexts() -> list[QueueContext]:
    """Those of the devices that this process has opened."""
    return [context for context in _contexts if not context.inherited]


def _finish() -> None:
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    stop_releasing()
    for context in open_contexts():
        with contextlib.suppress(Error, KeyboardInterrupt):
            for timeline in list(context.timelines):
                timeline.drain(deadline)
