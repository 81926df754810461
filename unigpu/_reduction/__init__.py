"""Reduction operators, their descriptors, and the engine that also copies between layouts.

The modules are imported on first use, which keeps `import unigpu` quick.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from unigpu._runtime.strided import install_engine

if TYPE_CHECKING:
    from unigpu._runtime.array import Array
    from unigpu._runtime.stream import Stream


def _copy(destination: Array, source: Array, stream: Stream) -> None:
    from unigpu._reduction.copying import copy

    copy(destination, source, stream)


install_engine(_copy)
