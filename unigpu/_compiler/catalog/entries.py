"""What is known of a binary's kernels and variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from unigpu._lazy import importing

if TYPE_CHECKING:
    from unigpu._compiler.catalog.signature import Parameter


class Entry(NamedTuple):
    """A kernel, or a variable, which is described as a pointer to it would be."""

    symbol: str
    """Empty for a variable that has to be looked for among the image's symbols."""
    table: tuple[int, ...]
    labels: tuple[tuple[str, str], ...] = ()
    fields: tuple[int, ...] = ()
    """A second table, of the fields in its structs."""

    def parameters(self) -> tuple[Parameter, ...]:
        with importing():
            from unigpu._compiler.catalog.probes import Label, decode

        return decode(self.table, [Label(*label) for label in self.labels], self.fields)


class Catalog(NamedTuple):
    """What the source said and the image does not, by C++ name."""

    warp_size: int
    kernels: Mapping[str, Entry] = {}
    variables: Mapping[str, Entry] = {}
    templates: tuple[str, ...] = ()
    overloaded: tuple[str, ...] = ()
    has_state: bool = False
    """Whether a second image of the same source would have second copies of variables."""
    is_adapted: bool = False
    """Whether it was given 32-lane warps, unasked, because of its masks."""
    is_relocatable: bool = False
    private: tuple[str, ...] = ()
    """Names that mean something else in any other binary that it is linked with."""
    warnings: tuple[str, ...] = ()
    """What the user is told at each compile, whether or not the cache has it."""
