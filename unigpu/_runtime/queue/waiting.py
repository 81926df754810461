"""Waits that Ctrl-C can interrupt. A vendor's blocking call would hold the signal back."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from unigpu._runtime.native.core import yield_processor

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
