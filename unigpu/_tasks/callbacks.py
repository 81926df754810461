"""Done callbacks, which have a thread to themselves so that none can hold a task up."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from unigpu._tasks.task import Callback, Task, graph_lock
from unigpu._tasks.threads import SingleThread


class Callbacks:
    """Those of one executor, which run in order."""

    def __init__(self, must_stay: Callable[[bool], bool]) -> None:
        self.thread = SingleThread("callbacks", self._serve, must_stay)
        self.unfinished: deque[tuple[Callback, Task[Any]]] = deque()

    def add(self, callback: Callback, task: Task[Any]) -> None:
        """Needs `graph_lock`."""
        self.unfinished.append((callback, task))
        self.thread.wake()

    def _serve(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with graph_lock:
            if not self.thread.sleep_until(lambda: self.unfinished):
                return False
        callback, task = self.unfinished[0]
        try:
            callback(task)
        except BaseException:
            logging.getLogger("unigpu.tasks").exception("a callback of %r failed", task)
        self.unfinished.popleft()
        return True
