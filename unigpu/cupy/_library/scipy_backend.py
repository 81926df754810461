"""Lets `scipy.fft.set_backend(cupyx.scipy.fft)` work."""

from __future__ import annotations

import importlib
from typing import Any

from unigpu.cupy._arrays.array import ndarray


def __ua_function__(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if args and isinstance(args[0], ndarray):
        function = getattr(importlib.import_module("cupyx.scipy.fft"), function.__name__)
    # Our own functions call SciPy's, which must not come back here.
    with importlib.import_module("scipy.fft").set_backend("scipy", only=True):
        return function(*args, **kwargs)
