"""Matches the names and types that a user gives with what an image records."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from unigpu._compiler.names import demangle
from unigpu._lazy import importing
from unigpu._runtime.code.struct_fields import require_dtype
from unigpu.backend.errors import UnsupportedError

if TYPE_CHECKING:
    from unigpu._compiler.catalog.signature import Element, Parameter

_NAMES_IN_MESSAGES = 30


def find_symbol(name: str, symbols: Collection[str], is_complete: bool) -> str | None:
    """Where the image's list of symbols is incomplete, the name is left for the driver to try."""
    if name in symbols or not (is_complete or "\0" in name):
        return name
    matches = [symbol for symbol in symbols if demangle(symbol) == name]
    if len(matches) > 1:
        raise KeyError(f"{name} is ambiguous. Name one of its symbols: {listed(matches)}")
    return matches[0] if matches else None


def require_layout(
    name: str, parameters: tuple[Parameter, ...], recorded: tuple[tuple[int, int], ...] | None
) -> None:
    with importing():
        from unigpu._compiler.catalog.signature import layout

    if recorded is None:
        raise UnsupportedError(
            f"neither the image nor the driver gives the sizes of {name}'s parameters, so a "
            "signature cannot be checked. Build the image uncompressed (nvcc --no-compress)."
        )
    if len(recorded) != len(parameters):
        raise ValueError(
            f"{name} has {len(recorded)} parameters, with sizes {[size for _, size in recorded]}, "
            f"but the signature has {len(parameters)}"
        )
    for number, (given, actual) in enumerate(zip(layout(parameters), recorded, strict=True), 1):
        if given != actual:
            raise ValueError(
                f"parameter {number} of {name} has {actual[1]} bytes at offset {actual[0]}, but "
                f"the signature's {parameters[number - 1]} has {given[1]} at offset {given[0]}"
            )


def require_variable_dtype(name: str, element: Element, dtype: np.dtype[Any]) -> None:
    """uint8 is always accepted, and so is an integer of the other sign: neither changes a bit."""
    if dtype.kind == "c" and element.lanes % 2 == 0:  # An array of pairs is one run of lanes.
        element = element._replace(lanes=2)
    same_integer = dtype.isnative and dtype.name.lstrip("u") == element.scalar.lstrip("u")
    if not (
        element.scalar == "struct" or dtype == np.uint8 or same_integer or element.accepts(dtype)
    ):
        raise TypeError(f"{name} holds {element.spelling}: use {element.expected}, not {dtype}")
    require_dtype(element, dtype, f"a kernel that uses {name}")


def listed(names: Iterable[str]) -> str:
    shown = list(names)
    more = ", ..." if len(shown) > _NAMES_IN_MESSAGES else ""
    return ", ".join(shown[:_NAMES_IN_MESSAGES]) + more or "none"
