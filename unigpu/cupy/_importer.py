"""Serves `cupy`, `cupyx` and their submodules. Each name is looked up when it is first used."""

from __future__ import annotations

import ast
import importlib
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from unigpu.cupy import _catalog
from unigpu.cupy._kernels import NAMES as KERNEL_NAMES
from unigpu.cupy._missing import lacking, placeholder

PACKAGES = ("cupy", "cupyx", "cupy_backends")


class StandIn(ModuleType):
    def __repr__(self) -> str:
        return f"<module {self.__name__!r}, unigpu's stand-in>"

    def __dir__(self) -> list[str]:
        known = {*vars(self), *self.__all__, *_catalog.submodules(self.__name__)}
        return sorted(known)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in _catalog.modules()[self.__name__] if self._exports(each)]
        value = _find(self.__name__, name)
        if isinstance(value, property):  # It depends on the device, which a test run changes.
            return value.__get__(self)
        return vars(self).setdefault(name, value)

    def _exports(self, name: str) -> bool:
        if not name.isidentifier() or name.startswith("_"):
            return False
        try:
            _find(self.__name__, name)
        except (NotImplementedError, ImportError):
            return False
        return True


def _find(module: str, name: str) -> Any:
    names = _catalog.modules()[module]
    entry = names.get(name)
    if place := KERNEL_NAMES.get(module, {}).get(name):
        return _attribute(*place.split(":"))
    if entry is None and f"{module}.{name}" in _catalog.modules():
        return importlib.import_module(f"{module}.{name}")
    if entry is not None and entry.startswith("->"):
        return importlib.import_module(entry[2:].strip())
    if entry is not None and entry.startswith("="):
        value = entry[1:].strip()
        if re.fullmatch(r"[a-z_]+\.[\w.]+", value):
            return _attribute(*value.rsplit(".", 1))
        return ast.literal_eval(value)
    if not names and "._" in module and not name.startswith("__"):
        home = _catalog.public_home(module, name)
        return placeholder(module, name) if home is None else _attribute(home, name)
    if entry is None and (_catalog.ANY_NAME not in names or name.startswith("__")):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    from unigpu.cupy._library import places

    try:
        return places.find(module, name, entry or "")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "scipy":
            raise
        advice = f"the stand-in's {module}.{name} needs SciPy: pip install scipy"
        raise ModuleNotFoundError(advice, name=error.name) from error
    except places.AbsentError:
        if entry == "":  # A constant. No placeholder could refuse every use of one.
            raise lacking(f"{module}.{name}") from None
        return placeholder(module, name)


def _attribute(module: str, name: str) -> Any:
    found = importlib.import_module(module)
    if isinstance(found, StandIn) or hasattr(found, name):
        return getattr(found, name)
    raise lacking(f"{module}.{name}, which is missing from this version of {module}")


class _Finder:
    """Keeps its modules, so that one object stands for each name whenever it is installed."""

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in PACKAGES or name not in _catalog.modules():
            return None
        return ModuleSpec(name, self, origin="unigpu", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._modules.setdefault(spec.name, StandIn(spec.name))

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if same_as := _catalog.modules()[name].get(_catalog.WHOLE_MODULE):
            sys.modules[name] = importlib.import_module(same_as[2:].strip())
        module.__file__ = __file__
        if name == "cupy":
            vars(module)["__version__"] = _catalog.VERSION


_finder = _Finder()


def install_finder() -> None:
    for name in PACKAGES:
        found = sys.modules.get(name)
        if found is not None and not isinstance(found, StandIn):
            raise RuntimeError(
                f"{name} was already imported, from {getattr(found, '__file__', None)}, so the "
                "stand-in cannot take its place. Call unigpu.cupy.install() before anything "
                "imports it, or run `unigpu matrix --cupy`."
            )
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
