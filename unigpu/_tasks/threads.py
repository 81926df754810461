"""Threads that start on demand, sleep while they have no work and end when idle."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable

from unigpu._tasks.task import graph_lock

_IDLE_SECONDS = 1.0


class ThreadGroup:
    """The threads that do one job. Every method needs `graph_lock`.

    A thread with no work asks `must_stay(has_been_idle)`, and ends if it need not.
    """

    def __init__(
        self, name: str, job: Callable[[], None], must_stay: Callable[[bool], bool]
    ) -> None:
        self.size = 0
        """How many are at the job, awake or asleep."""
        self._name, self._job, self._must_stay = f"unigpu-task-{name}", job, must_stay
        self._started: list[threading.Thread] = []
        self._sleepers: list[threading.Condition] = []

    @property
    def asleep(self) -> int:
        """How many sleep and have not been woken."""
        return len(self._sleepers)

    def alive(self) -> list[threading.Thread]:
        """Unlike `size`, this includes those that have left the job and are about to end."""
        return [thread for thread in self._started if thread.is_alive()]

    def start_thread(self) -> None:
        thread = threading.Thread(target=self._job, name=self._name, daemon=True)
        thread.start()
        self._started = [*self.alive(), thread]
        self.size += 1

    def wake(self) -> None:
        if self._sleepers:
            self._sleepers.pop().notify()

    def sleep(self, seconds: float) -> bool:
        """Whether it was woken."""
        alarm = threading.Condition(graph_lock)
        self._sleepers.append(alarm)
        alarm.wait(seconds)
        if alarm not in self._sleepers:
            return True
        self._sleepers.remove(alarm)
        return False

    def sleep_until(self, has_work: Callable[[], object]) -> bool:
        """False if the thread is no longer needed, and must end."""
        has_been_idle = False
        while not has_work():
            if not self._must_stay(has_been_idle):
                self.size -= 1
                return False
            has_been_idle = not self.sleep(_IDLE_SECONDS)
        return True


class SingleThread(ThreadGroup):
    """A group of one, whose `wake` needs no lock and may be interrupted.

    If the thread is awake at the time, its next sleep ends at once.
    """

    def __init__(
        self, name: str, job: Callable[[], None], must_stay: Callable[[bool], bool]
    ) -> None:
        super().__init__(name, job, must_stay)
        self._wake_ups: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def wake(self) -> None:
        if self._wake_ups.empty():
            self._wake_ups.put(True)

    def sleep(self, seconds: float) -> bool:
        graph_lock.release()
        try:
            return self._wake_ups.get(timeout=seconds)
        except queue.Empty:
            return False
        finally:
            graph_lock.acquire()
