"""The running task's stream, and whether a task must end with a wait for the whole device."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from unigpu._tasks import runtime
from unigpu._tasks.runtime import Stream
from unigpu._tasks.task import Task

P = ParamSpec("P")
T = TypeVar("T")

running_task: ContextVar[Task[Any] | None] = ContextVar("unigpu_running_task", default=None)


def task_stream() -> Stream | None:
    """The running task's stream, which `stream=None` means there. None outside a task."""
    return runtime.task_stream.get()


def set_task_ctxsync_required(required: bool, /) -> None:
    """Says whether the running task must end with a wait for the whole device.

    False promises that all its work is on its own stream. Raises `RuntimeError` outside a task.
    """
    task = running_task.get()
    if task is None:
        raise RuntimeError(
            "set_task_ctxsync_required was called outside a task: call it in the function that "
            "Executor.submit runs"
        )
    task._wants_device_wait = bool(required)


def stream_aware(function: Callable[P, T], /) -> Callable[P, T]:
    """Marks a function that takes a stream first and queues all its work there.

    As a task it is given the stream, may start while its preconditions' device work is still
    running, and ends with no wait for the whole device. A direct call is unchanged.
    """
    if not callable(function):
        raise TypeError(f"stream_aware takes a function, not {type(function).__name__}")

    @functools.wraps(function)
    def marked(*args: P.args, **kwargs: P.kwargs) -> T:
        return function(*args, **kwargs)

    marked.__dict__["_unigpu_stream_aware"] = True
    return marked


def is_stream_aware(function: object) -> bool:
    """An object counts if its class's `__call__` is marked."""
    return (
        getattr(function, "_unigpu_stream_aware", None) is True
        or getattr(type(function).__call__, "_unigpu_stream_aware", None) is True
    )
