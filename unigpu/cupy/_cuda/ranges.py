"""NVTX ranges and the profiler's switches, over `unigpu.profiler_range`."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import unigpu


class _Open(threading.local):
    def __init__(self) -> None:
        self.ranges: list[AbstractContextManager[None]] = []


_open = _Open()


def RangePush(message: str, id_color: int = -1) -> None:
    _open.ranges.append(unigpu.profiler_range(message))
    _open.ranges[-1].__enter__()


def RangePushC(message: str, color: int = 0) -> None:
    RangePush(message)


def RangePop() -> None:
    if _open.ranges:  # NVTX, too, lets a pop with no push pass.
        _open.ranges.pop().__exit__(None, None, None)


def Mark(message: str, id_color: int = -1) -> None:
    RangePush(message)
    RangePop()


def MarkC(message: str, color: int = 0) -> None:
    Mark(message)


def start() -> None:
    """CUDA's call also does nothing when no profiler is attached."""


stop = start


@contextmanager
def profile() -> Iterator[None]:
    with unigpu.profiler_range("profile"):
        yield
