"""What stands for the parts of CuPy that the stand-in lacks."""

from __future__ import annotations

from typing import Any, NoReturn


def lacking(what: str) -> NotImplementedError:
    return NotImplementedError(f"unigpu's stand-in for CuPy does not have {what}")


class _Refusing(type):
    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise lacking(cls.__dict__.get("_what") or f"a base class of {cls.__name__}")

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise lacking(f"{cls._what}.{name}")


def placeholder(module: str, name: str) -> type:
    """It raises on use and not on import, so that a library's other parts can be tested."""
    return _Refusing(name, (), {"__module__": module, "_what": f"{module}.{name}"})
