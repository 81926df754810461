"""`Task`, and the graph that preconditions make of tasks.

A task's life has these steps, any of which a failure or a cancellation may skip:

- ready: nothing holds its body back, so its scheduler queues it
- started: a worker runs the body
- queued: the body has returned, and an event marks the end of its work
- decided: that work is done and its preconditions are complete, so the outcome is known
- complete: the future is resolved, and then its dependants and callbacks are told
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from unigpu import _log

if TYPE_CHECKING:
    from unigpu._runtime.device import Device
    from unigpu._runtime.stream import Event
    from unigpu._tasks.scheduler import Scheduler

T = TypeVar("T")
Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

# Preconditions cross executors, so one lock guards them all. It is never held round a task's
# body, a future's callbacks or a call to a driver.
graph_lock = threading.RLock()
os.register_at_fork(
    before=graph_lock.acquire, after_in_parent=graph_lock.release, after_in_child=graph_lock.release
)


class Task(Future[T]):
    """A future that is done when its function has returned and its device work has finished.

    Made by `Executor.submit`.
    """

    # Methods that return tasks need `graph_lock`. They return those whose outcome they decided,
    # which the caller passes to `complete` once it has let go of the lock.

    def __init__(self, scheduler: Scheduler, call: Call, stream_aware: bool) -> None:
        super().__init__()
        self._scheduler = scheduler
        self._call: Call | None = call
        self._stream_aware = stream_aware
        self._wants_device_wait = not stream_aware
        self._blockers = 1  # What holds the body back. The first is `submit` itself.
        self._outstanding = 1  # What holds the outcome back. The first is its own work.
        self._device_waits: list[Event] = []
        self._dependants: list[Task[Any]] | None = []  # None once it is complete.
        self._end: Event | None = None  # Set only if a wait for it covers all the task's work.
        self._started = self._decided = self._withdrawn = False
        self._value: Any = None
        self._failure: BaseException | None = None
        self._callbacks: list[Callable[[Future[T]], object]] = []

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        """Calls `fn(task)` on the executor's thread for callbacks, or at once if it is done."""
        with graph_lock:
            if not self.done():
                self._scheduler.callbacks.expect()
                self._callbacks.append(fn)
                return
        super().add_done_callback(fn)

    def cancel(self) -> bool:
        """Cancels the task and all that depend on it, unless its function has started.

        Does not block, and says whether the task is now cancelled.
        """
        with graph_lock:
            if self._started:
                return False
            decided = self._abandon(None)
        if self._withdrawn and not decided:
            Future.cancel(self)  # Another thread may not have got that far yet.
        complete(decided)
        return self._withdrawn

    def _can_wait_on_device(self, other: Device) -> bool:
        return self._stream_aware and other.backend == self._scheduler.device.backend

    def _follow(self, earlier: Task[Any]) -> None:
        """Needs `graph_lock`, and decides the task if `earlier` has failed or is cancelled."""
        if earlier._decided and (earlier._withdrawn or earlier._failure is not None):
            self._abandon(earlier._failure)
        elif earlier._dependants is not None:
            earlier._dependants.append(self)
            self._outstanding += 1
            self._wait_for(earlier._end)

    def _follow_event(self, event: Event) -> None:
        self._outstanding += 1
        self._wait_for(event)

    def _wait_for(self, end: Event | None) -> None:
        if end is not None and self._can_wait_on_device(end._device):
            self._device_waits.append(end)
        else:
            self._blockers += 1

    def _precondition_done(self, end: Event | None) -> list[Task[Any]]:
        if end is None or not self._can_wait_on_device(end._device):
            self._unblock()
        return self._count_down()

    def _precondition_failed(self, failure: BaseException | None) -> list[Task[Any]]:
        """With no failure it was cancelled, so that this task cannot have started."""
        if failure is None or not self._started:
            return self._abandon(failure)
        self._blame(failure)
        return self._count_down()

    def _unblock(self) -> None:
        self._blockers -= 1
        if self._blockers == 0 and not self._decided:
            self._scheduler.make_ready(self)

    def _offer_end(self, end: Event) -> None:
        """Lets the dependants that can wait for `end` in their streams start now."""
        self._end = end
        for dependant in self._dependants or ():
            if dependant._can_wait_on_device(end._device) and not dependant._decided:
                dependant._device_waits.append(end)
                dependant._unblock()

    def _blame(self, failure: BaseException) -> None:
        if self._failure is None and not self._decided:
            self._failure = failure

    def _count_down(self) -> list[Task[Any]]:
        self._outstanding -= 1
        if self._outstanding or self._decided:
            return []
        self._decided = True
        return [self]

    def _abandon(self, failure: BaseException | None) -> list[Task[Any]]:
        """Gives up a task that has not started. With no failure, it counts as cancelled."""
        if self._decided:
            return []
        self._decided, self._failure, self._withdrawn = True, failure, failure is None
        self._scheduler.unrun -= 1
        return [self]

    def _resolve(self) -> None:
        value, self._value, self._call, self._device_waits = self._value, None, None, []
        if self._withdrawn:
            Future.cancel(self)
            self.set_running_or_notify_cancel()  # Only this wakes concurrent.futures.wait.
        elif self._failure is not None:
            if self._started:  # Nothing else tells of a task whose result nobody asks for.
                _log.debug("tasks", "a task failed with %r", self._failure)
            self.set_exception(self._failure)
        else:
            self.set_result(value)

    def _tell_dependants(self) -> list[Task[Any]]:
        dependants, end = self._dependants or [], self._end
        self._dependants = self._end = None
        if self._callbacks:
            self._scheduler.callbacks.add(self, self._callbacks)
            self._callbacks = []
        self._scheduler.forget(self)
        decided = []
        for dependant in dependants:
            if self._withdrawn or self._failure is not None:
                decided += dependant._precondition_failed(self._failure)
            else:
                decided += dependant._precondition_done(end)
        return decided


def complete(decided: Iterable[Task[Any]]) -> None:
    """Resolves the futures of decided tasks, and of those that this decides in turn."""
    queue = deque(decided)  # Recursion would overflow on a long chain.
    while queue:
        task = queue.popleft()
        task._resolve()
        with graph_lock:
            queue.extend(task._tell_dependants())
