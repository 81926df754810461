"""Streams that the program has given up, kept to be handed out again.

HIP streams are never destroyed. That call waits for the stream, and so for every stream that shares
its hardware queue. It also leaves the stream's events pointing at freed memory.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

# A request queries only this many spares, or it would be slow whenever many are still busy.
_MOST_QUERIES = 4


class SpareStreams:
    """Those of one priority and one set of flags. Thread-safe."""

    def __init__(self, is_idle: Callable[[int], bool]) -> None:
        self._is_idle = is_idle
        self._streams: deque[int] = deque()

    def add(self, stream: int) -> None:
        """Its queued work may still be running."""
        self._streams.append(stream)

    def take(self) -> int | None:
        """Only an idle stream: new work must not wait behind that of an earlier owner."""
        for _ in range(min(len(self._streams), _MOST_QUERIES)):
            try:
                stream = self._streams.popleft()
            except IndexError:  # Another thread took the last.
                break
            if self._is_idle(stream):
                return stream
            self._streams.append(stream)
        return None
