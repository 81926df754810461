"""The streams of executors, and the tasks whose work is queued on each."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple
from weakref import WeakSet

from unigpu._tasks import runtime
from unigpu._tasks.runtime import Device, Event
from unigpu._tasks.task import Task, graph_lock
from unigpu.backend.errors import KernelError


class QueuedTask(NamedTuple):
    """A task whose body has returned, and whose work on its stream ends at `end`."""

    task: Task[Any]
    end: Event
    needs_device_wait: bool


class TaskStream(runtime.ReopenableStream):
    """One body at a time uses it, and the work of many may be queued on it."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.timeline = runtime.timeline_of(self.stream)
        self.running: Task[Any] | None = None
        self.queued: deque[QueuedTask] = deque()
        self.finished_count = 0
        """How many tasks have left `queued`."""

    def is_oldest_done(self) -> bool:
        """Whether the oldest queued task's work is done. Passes the stream's errors to tasks."""
        oldest = self.queued[0]
        was_found_earlier = runtime.has_unraised_fault(self.stream)
        try:
            return oldest.end.is_done
        except (KernelError, IndexError) as error:
            # Only a fault that this very query met is known to lie before the event.
            is_certain = isinstance(error, KernelError) and not was_found_earlier
            with graph_lock:
                oldest.task._record_failure(error)
                if not is_certain:
                    self._fail_all(error)
            return False  # An error is raised once, so the next query gives the real answer.
        except Exception as error:
            with graph_lock:
                oldest.task._record_failure(error)
            return True

    def _fail_all(self, error: Exception) -> None:
        """Fails every task that may have caused `error`. Needs `graph_lock`."""
        for queued in self.queued:
            queued.task._record_failure(error)
        if self.running is not None:
            self.running._record_failure(error)


_task_streams: WeakSet[TaskStream] = WeakSet()  # Of every executor. Guarded by `graph_lock`.


class StreamPool:
    """Hands streams out in turn, but avoids queueing a task behind work that it does not need."""

    def __init__(self, device: Device, count: int) -> None:
        self.streams = [TaskStream(device) for _ in range(count)]
        self._turn = deque(self.streams)
        self._by_timeline = {each.timeline: each for each in self.streams}
        with graph_lock:
            _task_streams.update(self.streams)

    def take(self, task: Task[Any]) -> TaskStream:
        """Needs `graph_lock`, and a stream with no running body."""
        chosen = self._ending_with_precondition(task) or self._next_in_turn()
        chosen.running = task
        return chosen

    def _ending_with_precondition(self, task: Task[Any]) -> TaskStream | None:
        for event in task._stream_waits:
            found = self._by_timeline.get(runtime.timeline_of(event))
            if found and found.running is None and found.queued and found.queued[-1].end is event:
                return found
        return None

    def _next_in_turn(self) -> TaskStream:
        chosen = next((each for each in self._turn if not (each.running or each.queued)), None)
        chosen = chosen or next(each for each in self._turn if each.running is None)
        self._turn.remove(chosen)
        self._turn.append(chosen)
        return chosen


def wait_for_device(device: Device) -> None:
    """Blocks until the device is idle, and leaves other tasks' faults for those tasks.

    A fault is raised only by the first wait that covers it, so the task streams go first.
    """
    with graph_lock:
        goals = [
            (each, each.finished_count + len(each.queued))
            for each in _task_streams
            if each.queued and each.stream.device is device
        ]
    runtime.wait_until(lambda: all(each.finished_count >= goal for each, goal in goals))
    runtime.wait_until_idle(device)
    with graph_lock:
        task_timelines = {each.timeline for each in _task_streams}
    runtime.raise_fault(device, except_on=task_timelines)
