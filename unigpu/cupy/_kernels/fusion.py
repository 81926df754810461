"""`cupy.fuse`. Fusing only saves time, so the function is run as it is."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from unigpu.cupy._arrays.array import ndarray

_TRACEABLE = ndarray | np.generic | int | float | complex | None


class Fusion:
    """A fused function. As in CuPy, it takes no keywords."""

    def __init__(self, func: Callable[..., Any], name: str | None = None) -> None:
        self.func, self.name = func, name or func.__name__

    def __repr__(self) -> str:
        return f"<Fusion {self.name!r}>"

    def __call__(self, *args: object) -> Any:
        if any(isinstance(arg, ndarray) for arg in args):
            for arg in args:
                if not isinstance(arg, _TRACEABLE):
                    raise TypeError(
                        f"Invalid argument type for {self.name!r}: beside CuPy's arrays, a fused "
                        f"function takes only numbers and None, not {type(arg)}"
                    )
        return self.func(*args)

    def clear_cache(self) -> None:
        """Nothing is kept between calls, so there is nothing to clear."""


def fuse(kernel_name: Any = None) -> Any:
    """The decorator, as `@fuse`, `@fuse()` or `@fuse(kernel_name=...)`."""
    if callable(kernel_name):
        return fuse()(kernel_name)
    return lambda function: functools.update_wrapper(Fusion(function, kernel_name), function)
