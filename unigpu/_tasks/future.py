"""A future that stays sound if its reader is interrupted, and that raises after a fork.

`Future`'s methods hold a `threading.Condition`, which is Python code: an exception from a signal
handler can leave it locked, and the thread that resolves the future would then hang. Here they
take no lock, which is safe because the outcome is stored before the state, and only once.
"""

from __future__ import annotations

import math
import os
import threading
import time
from concurrent.futures import Future
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED, PENDING, RUNNING
from typing import Any, NoReturn, TypeVar

from unigpu.backend.errors import ForkError

T = TypeVar("T")

_DONE = (FINISHED, CANCELLED_AND_NOTIFIED)
# A signal that lands on another thread does not wake this one, so no sleep is longer.
_LONGEST_SLEEP_SECONDS = 0.02


class Completion:
    """Stands in for a future's condition, with the methods that `concurrent.futures` calls."""

    __slots__ = ("_is_announced", "_process", "_sleepers", "lock")

    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Keeps the future unresolved while `wait` or `as_completed` adds a waiter to it."""
        self._process = os.getpid()
        self._is_announced = False
        self._sleepers: list[threading.Lock] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    def acquire(self) -> None:
        if not self.is_inherited():  # A thread of the parent may have held it at the fork.
            self.lock.acquire()

    def release(self) -> None:
        if not self.is_inherited():
            self.lock.release()

    def wait(self, timeout: float | None = None) -> None:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        sleeper = threading.Lock()  # Its own, so that an interrupted wait holds up no other.
        sleeper.acquire()
        self._sleepers.append(sleeper)
        try:
            while not self._is_announced and (left := deadline - time.monotonic()) > 0:
                sleeper.acquire(timeout=min(left, _LONGEST_SLEEP_SECONDS))
        finally:
            self._sleepers.remove(sleeper)

    def announce(self) -> None:
        self._is_announced = True
        for sleeper in self._sleepers.copy():
            sleeper.release()


class ReadOnlyFuture(Future[T]):
    """Only unigpu gives it an outcome, and on a thread that is not interrupted."""

    _condition: Completion  # type: ignore[assignment]

    def __init__(self) -> None:
        # Not `Future.__init__`: the condition that it makes would slow every `submit`.
        self._condition = Completion()
        self._stored_state = PENDING
        self._result = self._exception = None
        self._waiters = []

    def __repr__(self) -> str:
        try:
            return super().__repr__()
        except ForkError:
            return f"<{type(self).__name__} at {id(self):#x} of the parent process>"

    def set_result(self, result: T) -> NoReturn:
        """Raises `RuntimeError`: a task's result is what its function returns."""
        raise _refusal("set_result")

    def set_exception(self, exception: BaseException | None) -> NoReturn:
        """Raises `RuntimeError`: a task fails only if its function or its work does."""
        raise _refusal("set_exception")

    def set_running_or_notify_cancel(self) -> NoReturn:
        """Raises `RuntimeError`: only its executor starts a task."""
        raise _refusal("set_running_or_notify_cancel")

    @property
    def _state(self) -> str:  # type: ignore[override]
        """Every question and every wait in `concurrent.futures` begins by reading this."""
        state = self._stored_state
        if state not in _DONE and self._condition.is_inherited():
            raise ForkError(
                "the task was unfinished when this process was forked, and only the parent runs "
                'it. Start processes with multiprocessing.get_context("spawn"), or wait for the '
                "task before the fork."
            )
        return state

    def _mark_running(self) -> None:
        self._stored_state = RUNNING

    def _set_outcome(
        self, value: Any = None, failure: BaseException | None = None, *, is_cancelled: bool = False
    ) -> None:
        """Does nothing the second time."""
        with self._condition.lock:
            if self._stored_state in _DONE:
                return
            self._result, self._exception = value, failure
            self._stored_state = CANCELLED_AND_NOTIFIED if is_cancelled else FINISHED
            self._condition.announce()
            for waiter in self._waiters.copy():  # One that times out removes itself, with no lock.
                if is_cancelled:
                    waiter.add_cancelled(self)
                elif failure is not None:
                    waiter.add_exception(self)
                else:
                    waiter.add_result(self)


def _refusal(method: str) -> RuntimeError:
    return RuntimeError(
        f"{method} cannot be called on a Task, whose executor alone sets its state. To give up a "
        "task that has not started, call cancel()."
    )
