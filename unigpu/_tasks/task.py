"""`Task`, and the graph that preconditions make of tasks.

A task's life has these steps, any of which a failure or a cancellation may skip:

- submitted: it is in the queue `submitted`, and nothing else knows of it
- admitted: its scheduler and its preconditions know of it
- ready: nothing holds its body back, so its scheduler queues it
- started: a worker runs the body
- queued: the body has returned, and an event marks the end of its work
- decided: that work is done and its preconditions are complete, so the outcome is known
- complete: the future is resolved, and then its dependants and callbacks are told
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from unigpu import _log
from unigpu._tasks.future import ReadOnlyFuture
from unigpu._tasks.runtime import Device, Event, device_of
from unigpu._tasks.uninterrupted import run_uninterrupted

T = TypeVar("T")
Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
Callback = Callable[[Future[Any]], object]

# Preconditions cross executors, so one lock guards them all. It is never held round a task's
# body, a future's callbacks or a call to a driver.
graph_lock = threading.RLock()
# Those of every executor, in order. An append needs no lock, and a removal needs `graph_lock`.
submitted: deque[Task[Any]] = deque()

os.register_at_fork(
    before=graph_lock.acquire, after_in_parent=graph_lock.release, after_in_child=graph_lock.release
)
os.register_at_fork(after_in_child=submitted.clear)


class Owner(Protocol):
    """What a task needs of its scheduler. The methods need `graph_lock`."""

    device: Device

    def admit(self, task: Task[Any]) -> list[Task[Any]]: ...
    def make_ready(self, task: Task[Any]) -> None: ...
    def retire(self, task: Task[Any], callbacks: Iterable[Callback]) -> None: ...


class Task(ReadOnlyFuture[T], Future[T]):
    """A future that is done when its function has returned and its device work has finished.

    Made by `Executor.submit`. In a forked child, one that was unfinished raises `ForkError`.
    """

    # Methods that return tasks need `graph_lock`. They return those whose outcome they decided,
    # which the caller passes to `complete` once it has let go of the lock.

    def __init__(
        self, owner: Owner, call: Call, is_stream_aware: bool, after: list[Task[Any] | Event]
    ) -> None:
        super().__init__()
        self._owner = owner
        self._call: Call | None = call
        self._after: list[Task[Any] | Event] | None = after  # None once it is admitted.
        self._is_stream_aware = is_stream_aware
        self._wants_device_wait = not is_stream_aware
        self._start_blockers = 1  # What the body waits for. The first is its admission.
        self._outcome_blockers = 1  # What the outcome waits for. The first is its own work.
        self._stream_waits: list[Event] = []  # Its stream waits for these before the body runs.
        self._dependants: list[Task[Any]] | None = []  # None once it is complete.
        self._end: Event | None = None  # Follows all its work, if that is on its own stream.
        self._has_started = self._is_decided = self._is_cancelled = False
        self._value: Any = None
        self._failure: BaseException | None = None
        self._callbacks: dict[object, Callback] = {}

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        """Calls `fn(task)` on the executor's thread for callbacks, or at once if it is done."""
        if not self.done():
            key = object()
            self._callbacks[key] = fn
            # If the task has completed meanwhile, whichever thread pops the callback sees to it.
            if not self.done() or self._callbacks.pop(key, None) is None:
                return
        super().add_done_callback(fn)

    def cancel(self) -> bool:
        """Cancels the task and all that depend on it, unless its function has started.

        Does not wait for any task, and says whether this one is now cancelled.
        """
        if not (self.done() or self._has_started):
            run_uninterrupted(self._cancel).result()
        return self.cancelled()

    def _cancel(self) -> None:
        with graph_lock:
            decided = admit_submitted()
            if not self._has_started:
                decided += self._abandon(None)
        if self._is_cancelled:
            self._set_outcome(is_cancelled=True)  # Even if another thread was first to decide it.
        complete(decided)

    def _cannot_succeed(self) -> bool:
        return self._is_decided and (self._is_cancelled or self._failure is not None)

    def _can_wait_in_stream(self, event: Event) -> bool:
        return self._is_stream_aware and device_of(event).backend == self._owner.device.backend

    def _follow(self, earlier: Task[Any]) -> None:
        """Needs `graph_lock`, and decides the task if `earlier` has failed or is cancelled."""
        if earlier._cannot_succeed():
            self._abandon(earlier._failure)
        elif earlier._dependants is not None:
            earlier._dependants.append(self)
            self._outcome_blockers += 1
            self._wait_for(earlier._end)

    def _follow_event(self, event: Event) -> None:
        self._outcome_blockers += 1
        self._wait_for(event)

    def _wait_for(self, end: Event | None) -> None:
        if end is not None and self._can_wait_in_stream(end):
            self._stream_waits.append(end)
        else:
            self._start_blockers += 1

    def _precondition_done(self, end: Event | None) -> list[Task[Any]]:
        if end is None or not self._can_wait_in_stream(end):
            self._unblock_start()
        return self._unblock_outcome()

    def _precondition_failed(self, failure: BaseException | None) -> list[Task[Any]]:
        """None means that the precondition was cancelled, and so this task has not started."""
        if failure is None or not self._has_started:
            return self._abandon(failure)
        self._record_failure(failure)
        return self._unblock_outcome()

    def _unblock_start(self) -> None:
        self._start_blockers -= 1
        if self._start_blockers == 0 and not self._is_decided:
            self._owner.make_ready(self)

    def _offer_end(self, end: Event) -> None:
        """Lets the dependants that can wait for `end` in their streams start now."""
        self._end = end
        for dependant in self._dependants or ():
            if dependant._can_wait_in_stream(end) and not dependant._is_decided:
                dependant._stream_waits.append(end)
                dependant._unblock_start()

    def _record_failure(self, failure: BaseException) -> None:
        if self._failure is None and not self._is_decided:
            self._failure = failure

    def _unblock_outcome(self) -> list[Task[Any]]:
        self._outcome_blockers -= 1
        if self._outcome_blockers or self._is_decided:
            return []
        self._is_decided = True
        return [self]

    def _abandon(self, failure: BaseException | None) -> list[Task[Any]]:
        """Gives up a task that has not started. With no failure, it counts as cancelled."""
        if self._is_decided:
            return []
        self._is_decided, self._failure, self._is_cancelled = True, failure, failure is None
        return [self]

    def _resolve(self) -> None:
        value, self._value, self._call, self._stream_waits = self._value, None, None, []
        if self._failure is None:
            self._set_outcome(value, is_cancelled=self._is_cancelled)
            return
        if self._has_started:  # Nothing else tells of a task whose result nobody asks for.
            _log.debug("tasks", "a task failed with %r", self._failure)
        self._set_outcome(failure=self._failure)

    def _tell_dependants(self) -> list[Task[Any]]:
        dependants, end = self._dependants or [], self._end
        self._dependants = self._end = None
        callbacks = [self._callbacks.pop(key, None) for key in self._callbacks.copy()]
        self._owner.retire(self, [each for each in callbacks if each is not None])
        decided = []
        for dependant in dependants:
            if self._cannot_succeed():
                decided += dependant._precondition_failed(self._failure)
            else:
                decided += dependant._precondition_done(end)
        return decided


def admit_submitted() -> list[Task[Any]]:
    """Brings the graph up to date with every `submit` that has returned. Needs `graph_lock`."""
    decided = []
    while submitted:
        task = submitted.popleft()
        # Only a task whose `submit` has yet to return is refused, and that call will ask again.
        with contextlib.suppress(RuntimeError):
            decided += task._owner.admit(task)
    return decided


def complete(decided: Iterable[Task[Any]]) -> None:
    """Resolves the futures of decided tasks, and of those that this decides in turn."""
    queue = deque(decided)  # Recursion would overflow on a long chain.
    while queue:
        task = queue.popleft()
        task._resolve()
        with graph_lock:
            queue.extend(task._tell_dependants())
