"""Threads that start on demand, sleep while they have no work and end when idle."""

from __future__ import annotations

import threading
from collections.abc import Callable

from unigpu._tasks.task import graph_lock

_IDLE_SECONDS = 1.0


class Crew:
    """The threads that do one job. Every method needs `graph_lock`.

    A thread with no work asks `is_needed(has_been_idle)` whether to stay.
    """

    def __init__(
        self, is_needed: Callable[[bool], bool], job: Callable[[], None], name: str
    ) -> None:
        self.threads: set[threading.Thread] = set()
        self._hired: list[threading.Thread] = []
        self._is_needed, self._job, self._name = is_needed, job, f"unigpu-task-{name}"
        self._sleepers: list[threading.Condition] = []

    @property
    def asleep(self) -> int:
        """How many sleep and have not been woken."""
        return len(self._sleepers)

    def alive(self) -> list[threading.Thread]:
        """Unlike `threads`, this includes those that have left the job and are about to end."""
        return [thread for thread in self._hired if thread.is_alive()]

    def hire(self) -> None:
        thread = threading.Thread(target=self._report_for_work, name=self._name, daemon=True)
        thread.start()
        self._hired = [*self.alive(), thread]
        self.threads.add(thread)

    def _report_for_work(self) -> None:
        with graph_lock:
            is_hired = threading.current_thread() in self.threads  # Ctrl-C can cut `hire` short.
        if is_hired:
            self._job()

    def wake(self, count: int = 1) -> None:
        for _ in range(min(count, self.asleep)):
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
        idle = False
        while not has_work():
            if not self._is_needed(idle):
                self.threads.discard(threading.current_thread())
                return False
            idle = not self.sleep(_IDLE_SECONDS)
        return True
