"""A folder for `PYTHONPATH`, through which a new process finds the stand-in for CuPy.

`install()` reaches neither the processes that tests start nor the plugins that pytest loads first.
"""

import importlib
import sys

import unigpu.cupy


def hand_over(name: str) -> None:
    """Replaces the top-level module that is being imported with the stand-in's of that name."""
    if "." not in name:
        del sys.modules[name]
        unigpu.cupy.install()
        importlib.import_module(name)
