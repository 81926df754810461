"""Calls that an exception from a signal handler, such as Ctrl-C's, cannot cut short.

Python runs signal handlers on the main thread only. So that thread hands the call to a new one,
in a single step: after an exception, the call either never starts or runs to its end.
"""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from unigpu._tasks.future import ReadOnlyFuture

T = TypeVar("T")


def run_uninterrupted(function: Callable[[], T]) -> Future[T]:
    """The wait for the result can be interrupted. Any thread but the main one calls it itself."""
    future: ReadOnlyFuture[T] = ReadOnlyFuture()
    if threading.get_ident() == threading.main_thread().ident and not sys.is_finalizing():
        try:
            # `Thread.start` takes several steps, and holds a lock that the new thread needs.
            _thread.start_new_thread(_run, (function, future))
        except RuntimeError as error:
            if "new thread" not in str(error):
                raise  # A signal handler raised it.
        else:
            return future
    # At exit, or at the system's limit on threads, an unprotected call is better than none.
    _run(function, future)
    return future


def _run(function: Callable[[], T], future: ReadOnlyFuture[T]) -> None:
    try:
        value = function()
    except BaseException as error:
        future._set_outcome(failure=error)
    else:
        future._set_outcome(value)
