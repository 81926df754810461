"""`cupy.memoize` and `cupy.clear_memo`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

from unigpu.cupy._device import device

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_memos: list[dict[Hashable, Any]] = []


def memoize(
    for_each_device: bool = False,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """A decorator that keeps each result, by its arguments, until `clear_memo`."""

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        results: dict[Hashable, _Result] = {}
        _memos.append(results)

        @functools.wraps(function)
        def memoized(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            key = (device() if for_each_device else None, args, frozenset(kwargs.items()))
            if key in results:
                return results[key]
            return results.setdefault(key, function(*args, **kwargs))

        return memoized

    return decorate


def clear_memo() -> None:
    """Forgets the results of every memoized function."""
    for results in _memos:
        results.clear()
