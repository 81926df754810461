"""Waits that Ctrl-C can interrupt. A vendor's blocking call would hold the signal back."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from unigpu._runtime.native import yield_processor

if TYPE_CHECKING:
    from queue import SimpleQueue

_SPIN_SECONDS = 0.002
_LONGEST_SLEEP_SECONDS = 0.002


def wait_until(is_done: Callable[[], object], deadline: float = math.inf) -> None:
    """Polls until `is_done()`, or until `time.monotonic()` reaches `deadline`.

    It spins at first, and then sleeps for so small a share of the time so far that waking late
    adds only a few percent to any wait.
    """
    start = time.monotonic()
    while not is_done() and (now := time.monotonic()) < deadline:
        if now - start < _SPIN_SECONDS:
            yield_processor()
        else:
            time.sleep(min((now - start) / 64, _LONGEST_SLEEP_SECONDS))


class BlockingCall:
    """Runs a call that has no query to poll on a helper thread, which starts when first needed."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call
        self._requests: SimpleQueue[threading.Event] | None = None
        self._errors: list[Exception] = []

    def __call__(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            self._call()  # Signals go to the main thread only.
            return
        done = threading.Event()
        self._helper().put(done)
        spin_until = time.monotonic() + _SPIN_SECONDS
        wait_until(done.is_set, spin_until)
        while not done.wait(0.02):  # A signal that lands on another thread does not wake this one.
            pass
        if self._errors:  # This includes one from a call that was interrupted.
            raise self._errors.pop(0)

    def _helper(self) -> SimpleQueue[threading.Event]:
        if self._requests is None:
            from queue import SimpleQueue

            requests: SimpleQueue[threading.Event] = SimpleQueue()
            threading.Thread(
                target=self._serve, args=(requests,), name="unigpu-wait", daemon=True
            ).start()
            self._requests = requests
        return self._requests

    def _serve(self, requests: SimpleQueue[threading.Event]) -> None:
        while True:
            done = requests.get()
            try:
                self._call()
            except Exception as error:
                self._errors.append(error)
            done.set()
