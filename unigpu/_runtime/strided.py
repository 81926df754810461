"""Where the reduction engine, which lies above the runtime, plugs in its strided copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unigpu._runtime.array import Array
    from unigpu._runtime.stream import Stream

    Engine = Callable[[Array, Array, Stream], None]

_engine: Engine | None = None


def install_engine(copy: Engine) -> None:
    """`copy(destination, source, stream)` takes any two layouts of one shape and item size."""
    global _engine
    _engine = copy


def copy(destination: Array, source: Array, stream: Stream) -> None:
    if _engine is None:
        raise RuntimeError("a strided copy needs unigpu._reduction, which was not imported")
    _engine(destination, source, stream)
