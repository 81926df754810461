"""Best-fit allocation of ranges within segments, with neighbours merged as they come back."""

from __future__ import annotations

from bisect import bisect_left, insort


class Segment:
    """What one call of the driver's `allocate` returned."""

    __slots__ = ("address", "export", "nbytes", "shared")

    def __init__(self, address: int, nbytes: int, *, shared: bool) -> None:
        self.address = address
        self.nbytes = nbytes
        self.shared = shared
        """Whether an arena divides it, as opposed to its being one block."""
        self.export: tuple[bytes, bytes] | None = None
        """Once it is shared with other processes: a unique name, and the driver's handle."""


class Arena:
    """The free ranges of some segments. Not thread-safe."""

    def __init__(self) -> None:
        self.free_bytes = 0
        self._by_size: list[tuple[int, int]] = []
        self._by_start: dict[int, tuple[int, Segment]] = {}
        self._start_by_end: dict[int, int] = {}

    def take(self, nbytes: int) -> tuple[int, Segment] | None:
        """The start of a range, from the smallest free one that fits."""
        position = bisect_left(self._by_size, (nbytes, 0))
        if position == len(self._by_size):
            return None
        start = self._by_size[position][1]
        size, segment = self._remove(start)
        if size > nbytes:
            self._insert(start + nbytes, size - nbytes, segment)
        return start, segment

    def give(self, start: int, nbytes: int, segment: Segment) -> None:
        """Adds a free range: one that `take` returned, or a whole new segment."""
        end = start + nbytes
        if end in self._by_start and end < segment.address + segment.nbytes:
            end += self._remove(end)[0]
        if start in self._start_by_end and start > segment.address:
            start = self._start_by_end[start]
            self._remove(start)
        self._insert(start, end - start, segment)

    def unused_segments(self) -> list[Segment]:
        return [segment for size, segment in self._by_start.values() if size == segment.nbytes]

    def withdraw(self, segment: Segment) -> None:
        """Forgets an unused segment."""
        self._remove(segment.address)

    def _insert(self, start: int, nbytes: int, segment: Segment) -> None:
        insort(self._by_size, (nbytes, start))
        self._by_start[start] = (nbytes, segment)
        self._start_by_end[start + nbytes] = start
        self.free_bytes += nbytes

    def _remove(self, start: int) -> tuple[int, Segment]:
        nbytes, segment = self._by_start.pop(start)
        del self._start_by_end[start + nbytes]
        del self._by_size[bisect_left(self._by_size, (nbytes, start))]
        self.free_bytes -= nbytes
        return nbytes, segment
