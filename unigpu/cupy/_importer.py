"""Serves `cupy` and its submodules."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

from unigpu.cupy._arrays import array


def install_finder() -> None:
    cupy = sys.modules.setdefault("cupy", ModuleType("cupy"))

    def find(name: str) -> object:
        place = importlib.import_module("unigpu.cupy._kernels").NAMES["cupy"].get(name)
        if place is None:
            raise AttributeError(name)
        module, _, attribute = place.partition(":")
        return getattr(importlib.import_module(module), attribute)

    vars(cupy).update(ndarray=array.ndarray, empty=array.empty, asarray=array.from_host)
    vars(cupy).update(__getattr__=find)
