"""`issparse` and its like, which in CuPy are false for SciPy's own matrices."""

from __future__ import annotations

import importlib
from collections.abc import Callable

from unigpu.cupy._library.objects import Box


def find(module: str, name: str, parameters: str) -> Callable[[object], bool] | None:
    if not name.startswith("issp"):
        return None
    test = getattr(importlib.import_module("scipy.sparse"), name)
    return lambda x: isinstance(x, Box) and test(x._inside)
