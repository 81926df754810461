"""Where each of CuPy's names comes from."""

from __future__ import annotations

import importlib
from types import FunctionType
from typing import Any

from unigpu.cupy._library import differences
from unigpu.cupy._library.wrapping import wrap

_MEMORY = ("_cuda.memory", "_cuda.pools", "_cuda.pinned")
_CUDA = ("_cuda.errors", "_cuda.devices", "_cuda.streams", *_MEMORY, "_cuda.ranges")
_ARRAYS = ("_arrays.array", "_arrays.ufuncs", "_arrays.exchange", "_library.basics")

# Our modules whose definitions are served as they are. The first that has the name counts. One
# may also have a function `find`, which makes a family of functions on request.
OWN = {
    "cupy": (*_ARRAYS, "_cuda.devices", *_MEMORY, "_library.extras"),
    "cupy._core": ("_library.internals",),
    "cupy._core.internal": ("_library.internals",),
    "cupy.cuda": (*_CUDA, "_cuda.runtime"),
    "cupy.cuda.cufft": ("_library.plans",),
    "cupy.cuda.device": ("_cuda.devices",),
    "cupy.cuda.memory": ("_cuda.errors", *_MEMORY),
    "cupy.cuda.memory_hook": ("_cuda.pools",),
    "cupy.cuda.nvtx": ("_cuda.ranges",),
    "cupy.cuda.pinned_memory": ("_cuda.pinned",),
    "cupy.cuda.profiler": ("_cuda.ranges",),
    "cupy.cuda.runtime": ("_cuda.errors", "_cuda.runtime"),
    "cupy.fft": ("_library.transforms",),
    "cupy.fft.config": ("_library.plans",),
    "cupy.random": ("_library.random",),
    "cupy.testing": ("_library.testing",),
    "cupy.typing": ("_library.basics",),
    "cupy_backends.cuda.api.driver": ("_cuda.errors", "_cuda.runtime"),
    "cupy_backends.cuda.libs.nvrtc": ("_cuda.runtime",),
    "cupyx": ("_library.extras",),
    "cupyx.profiler": ("_library.extras", "_cuda.ranges"),
    "cupyx.scipy": ("_library.extras",),
    "cupyx.scipy.fft": ("_library.transforms", "_library.scipy_backend"),
    "cupyx.scipy.fftpack": ("_library.transforms",),
    "cupyx.scipy.sparse": ("_library.sparse",),
}

# The modules whose functions take and give NumPy's arrays, and are wrapped. Each module of
# `cupyx.scipy` also has SciPy's of that name.
HOSTS = {
    "cupy": (".numpy_like", "numpy"),
    "cupy.fft": ("numpy.fft",),
    "cupy.lib.stride_tricks": ("numpy.lib.stride_tricks",),
    "cupy.linalg": (".linalg", "numpy.linalg"),
    "cupy.polynomial.polynomial": ("numpy.polynomial.polynomial",),
    "cupy.polynomial.polyutils": ("numpy.polynomial.polyutils",),
    "cupyx.scipy.fft": (".scipy_like",),
    "cupyx.scipy.linalg": (".scipy_like",),
}


class AbsentError(Exception):
    """The stand-in lacks the name."""


def find(module: str, name: str, parameters: str) -> Any:
    """`parameters` is what the catalog has after the name."""
    if f"{module}.{name}" in differences.LACKING:
        raise AbsentError
    for place in OWN.get(module, ()):
        ours = vars(importlib.import_module(f"unigpu.cupy.{place}"))
        found = ours.get(name)
        if found is not None and _is_ours(found):
            if isinstance(found, FunctionType) and found.__name__ == name:
                found.__module__ = module  # For pickles, which the real CuPy can then load.
            return found
        if "find" in ours and (found := ours["find"](module, name, parameters)):
            return found
    in_scipy = [module.removeprefix("cupyx.")] if module.startswith("cupyx.scipy.") else []
    for place in (*HOSTS.get(module, ()), *in_scipy):
        host = importlib.import_module(place, __package__)
        if hasattr(host, name):
            return wrap(module, name, parameters, getattr(host, name))
    raise AbsentError


def _is_ours(found: object) -> bool:
    """Tells a definition from an import that happens to have the name."""
    home = getattr(found, "__module__", None) or ""
    return isinstance(found, property) or home.startswith(("unigpu.cupy", "cupy"))
