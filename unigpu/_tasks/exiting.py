"""What happens to unfinished tasks when the process exits.

Their bodies and callbacks run, however long they take, as those of Python's own executors do. But
a kernel may never end. So if every unfinished task has only been waiting for the device for two
seconds, the process stops waiting for them.
"""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import sys
import time
import traceback
from collections.abc import Container
from types import CodeType, FrameType
from weakref import WeakSet

from unigpu._tasks import runtime
from unigpu._tasks.future import Completion
from unigpu._tasks.scheduler import Scheduler
from unigpu._tasks.task import admit_submitted, complete, graph_lock
from unigpu._tasks.uninterrupted import run_uninterrupted

_PATIENCE_SECONDS = 2.0
_POLL_SECONDS = 0.005
_WAITS_FOR_TASKS = (Completion.wait, concurrent.futures.wait, concurrent.futures.as_completed)

_schedulers: WeakSet[Scheduler] = WeakSet()


def finish_at_exit(scheduler: Scheduler) -> None:
    with graph_lock:
        _schedulers.add(scheduler)


@atexit.register
def _at_exit() -> None:
    with contextlib.suppress(KeyboardInterrupt):
        run_uninterrupted(_wait_while_progressing).result()


def _wait_while_progressing() -> None:
    last_progress, deadline = None, 0.0
    while schedulers := _unfinished_schedulers():
        progress = _progress(schedulers)
        if progress is None or progress != last_progress:
            last_progress, deadline = progress, time.monotonic() + _PATIENCE_SECONDS
        elif time.monotonic() > deadline:
            return
        time.sleep(_POLL_SECONDS)


def _unfinished_schedulers() -> list[Scheduler]:
    with graph_lock:
        decided = admit_submitted()
        ours = [each for each in _schedulers if not runtime.is_inherited(each.device)]
        unfinished = [each for each in ours if each.incomplete or each.callbacks.unfinished]
    complete(decided)
    return unfinished


def _progress(schedulers: list[Scheduler]) -> object:
    """None while a body or a callback is busy, and else a value that changes with progress."""
    waits = {function.__code__ for function in _WAITS_FOR_TASKS}
    waits.update(*map(runtime.waiting_functions, {each.device for each in schedulers}))
    with graph_lock:
        threads = [thread for each in schedulers for thread in each.threads_in_user_code()]
        stacks = sys._current_frames()
        calls = {_outermost_call(waits, stacks.get(thread)) for thread in threads}
        if None in calls:
            return None
        tasks = [task for each in schedulers for task in each.incomplete]
        # Work that finishes earns more time only while there is a body left that may need it.
        is_body_left = threads or not all(task._has_started for task in tasks)
        bodies_started = sum(each.bodies_started for each in schedulers)
        return calls, bodies_started, len(tasks) if is_body_left else 0


def _outermost_call(functions: Container[CodeType], top: FrameType | None) -> FrameType | None:
    """Each call has a frame of its own, which tells one long wait from many short ones."""
    frames = [frame for frame, _ in traceback.walk_stack(top)] if top else []
    return next((frame for frame in reversed(frames) if frame.f_code in functions), None)
