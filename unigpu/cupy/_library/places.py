"""Where each of CuPy's names comes from."""

from __future__ import annotations

import importlib
from types import FunctionType
from typing import Any

from unigpu.cupy._library.wrapping import wrap

_CUDA = ("_cuda.errors", "_cuda.devices", "_cuda.streams", "_cuda.memory", "_cuda.pools")

# Our modules whose definitions are served as they are, for a module of CuPy and those below it.
OWN = {
    "cupy": (
        *("_arrays.array", "_arrays.ufuncs", "_arrays.exchange", "_library.basics"),
        *("_cuda.devices", "_cuda.pools"),
    ),
    "cupy.cuda": _CUDA,
    "cupy.cuda.*": _CUDA,
    "cupy_backends.cuda.api.driver": ("_cuda.errors",),
}

# The modules whose functions take and give NumPy's arrays, and are wrapped. The first one counts.
HOSTS = {
    "cupy": (".numpy_like", "numpy"),
    "cupy.fft": ("numpy.fft",),
    "cupy.linalg": ("numpy.linalg",),
    "cupy.lib.stride_tricks": ("numpy.lib.stride_tricks",),
}


class AbsentError(Exception):
    """The stand-in lacks the name."""


def find(module: str, name: str, parameters: str) -> Any:
    """`parameters` is what the catalog has after the name."""
    for place in OWN.get(module) or OWN.get(module.rpartition(".")[0] + ".*", ()):
        found = vars(importlib.import_module(f"unigpu.cupy.{place}")).get(name)
        if found is not None and _is_ours(found):
            if isinstance(found, FunctionType) and found.__name__ == name:
                found.__module__ = module  # For pickles, which the real CuPy can then load.
            return found
    for place in HOSTS.get(module, ()):
        host = _import(place, module)
        if hasattr(host, name):
            return wrap(module, name, parameters, getattr(host, name))
    raise AbsentError


def _is_ours(found: object) -> bool:
    """Tells a definition from an import that happens to have the name."""
    home = getattr(found, "__module__", None) or type(found).__module__
    return isinstance(found, property) or home.startswith(("unigpu.cupy", "cupy"))


def _import(place: str, needed_for: str) -> Any:
    try:
        return importlib.import_module(place, __package__)
    except ModuleNotFoundError as error:
        if error.name != "scipy":
            raise
        raise ImportError(
            f"the stand-in's {needed_for} needs SciPy: pip install 'unigpu[cupy]'"
        ) from error
