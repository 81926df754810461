"""Done callbacks, which have a thread to themselves so that none can hold a task up."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from unigpu._tasks.crew import Crew
from unigpu._tasks.task import Task, graph_lock

Callback = Callable[[Task[Any]], object]


class Callbacks:
    """Those of one executor, which run in order. The public methods need `graph_lock`."""

    def __init__(self, is_needed: Callable[[bool], bool]) -> None:
        self.crew = Crew(is_needed, self._serve, "callbacks")
        self.unfinished: deque[tuple[Callback, Task[Any]]] = deque()

    def expect(self) -> None:
        """Starts the thread, which then stays for as long as any task is incomplete."""
        if not self.crew.threads:
            self.crew.hire()

    def add(self, task: Task[Any], callbacks: Iterable[Callback]) -> None:
        for callback in callbacks:
            self.unfinished.append((callback, task))
            self.crew.wake()

    def _serve(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with graph_lock:
            if not self.crew.sleep_until(lambda: self.unfinished):
                return False
        callback, task = self.unfinished[0]
        try:
            callback(task)
        except BaseException:
            logging.getLogger("unigpu.tasks").exception("a callback of %r failed", task)
        self.unfinished.popleft()
        return True
