"""What our commands use, when they become part of another library's graph."""

from __future__ import annotations

from collections.abc import Iterable

from unigpu._runtime.native.core import Lease, Resource
from unigpu.backend import CaptureWatching, Driver


class ForeignCaptures:
    """Holds their leases until the driver says that the graph is gone, or for good if it cannot."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver if isinstance(driver, CaptureWatching) else None
        self._kept: dict[int, dict[Resource, Lease]] = {}

    def keep(self, stream: int, leases: Iterable[Lease]) -> None:
        capture = 0 if self._driver is None else self._driver.watch_capture(stream)
        if capture not in self._kept:
            self.release_finished()
        kept = self._kept.setdefault(capture, {})
        for lease in leases:
            # Replays are that library's work, of which no timeline knows.
            lease.resource.exported, lease.resource.producer = True, None
            kept[lease.resource] = lease

    def release_finished(self) -> None:
        if self._driver is not None:
            for capture in list(self._kept):
                if self._driver.is_capture_gone(capture):
                    self._kept.pop(capture, None)
