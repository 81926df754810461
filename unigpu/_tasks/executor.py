"""`Executor`: the public face of the scheduler."""

from __future__ import annotations

import concurrent.futures
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from unigpu._tasks import runtime
from unigpu._tasks.current import is_stream_aware
from unigpu._tasks.exiting import finish_at_exit
from unigpu._tasks.runtime import MOST_STREAMS, Device, Event
from unigpu._tasks.scheduler import Scheduler
from unigpu._tasks.task import Task
from unigpu._tasks.uninterrupted import run_uninterrupted

T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """Runs functions as tasks on one device, each on a thread and a stream of its pool.

    `streams` is the pool's size, by default `Config.task_streams`. At most that many functions
    run at once. Leaving a `with` block waits for every task.
    """

    def __init__(self, device: Device, *, streams: int | None = None) -> None:
        if not isinstance(device, Device):
            raise TypeError(
                f"Executor takes a Device, from unigpu.device(), not {type(device).__name__}"
            )
        default = runtime.config_of(device).task_streams
        count = default if streams is None else operator.index(streams)
        if not 1 <= count <= MOST_STREAMS:
            raise ValueError(f"streams must be from 1 to {MOST_STREAMS}, not {count}")
        self._scheduler = run_uninterrupted(lambda: _make_scheduler(device, count)).result()

    def submit(  # type: ignore[override]
        self,
        fn: Callable[..., T],
        /,
        *args: Any,
        after: Iterable[Task[Any] | Event] = (),
        **kwargs: Any,
    ) -> Task[T]:
        """Schedules `fn(*args, **kwargs)` to follow the tasks and events in `after`.

        Does not block, and keeps the arguments alive until `fn` returns. If a precondition fails
        or is cancelled, so is this task. Raises `RuntimeError` after `shutdown`.
        """
        runtime.check_process(self._scheduler.device)
        if not callable(fn):
            raise TypeError(f"submit takes a function, not {type(fn).__name__}")
        # The stream must come before the arguments that a partial has bound.
        while type(fn) is functools.partial:
            args, kwargs = (*fn.args, *args), fn.keywords | kwargs
            fn = fn.func
        call = (fn, args, kwargs)
        task: Task[T] = Task(self._scheduler, call, is_stream_aware(fn), _preconditions(after))
        self._scheduler.submit(task)
        return task

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuses new tasks, and gives up the threads and streams once the others are complete.

        Blocks until then if `wait`. `cancel_futures` first cancels those that have not started.
        A task's failure is not raised here: it stays in the task.
        """
        if not runtime.is_inherited(self._scheduler.device):
            self._scheduler.shut_down(wait=wait, cancel=cancel_futures)


def _make_scheduler(device: Device, streams: int) -> Scheduler:
    scheduler = Scheduler(device, streams)
    finish_at_exit(scheduler)
    return scheduler


def _preconditions(after: Iterable[Task[Any] | Event]) -> list[Task[Any] | Event]:
    try:
        items = iter(after)
    except TypeError:
        raise TypeError(
            f"after takes a list of tasks or events, not {type(after).__name__}"
        ) from None
    preconditions = list(items)
    for item in preconditions:
        if isinstance(item, Task):
            runtime.check_process(item._owner.device)
        elif isinstance(item, Event):
            runtime.check_process(runtime.device_of(item))
        else:
            raise TypeError(
                f"after takes unigpu tasks and events, not {type(item).__name__}. "
                "For a stream, pass stream.record()."
            )
    return preconditions
