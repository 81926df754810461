"""A bounded table of prepared launches."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar

T = TypeVar("T")

_CAPACITY = 1024


class LaunchCache(dict[Hashable, T]):
    """Forgets everything when it is full, so that a hit costs no more than a dict's."""

    def get_or_make(self, key: Hashable, make: Callable[[], T]) -> T:
        value = self.get(key)
        if value is None:
            if len(self) >= _CAPACITY:
                self.clear()
            value = self[key] = make()
        return value
