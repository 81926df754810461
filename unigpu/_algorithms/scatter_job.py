"""A scatter to plan. Its plans take the bins, the indices and the values."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from unigpu._algorithms.compiling import compile_kernels, update_type
from unigpu._algorithms.layout import Layout, element_alignment
from unigpu._operators.code import OperatorCode
from unigpu._operators.cpp_types import scalar_type
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.device import Device

# `ScatterPlan` of kernels/scatter.h, which starts with five addresses.
_PLAN = struct.Struct("=8x2q16x8q")


class Job(NamedTuple):
    bins: Array
    indices: Array
    values: Array
    row: Layout
    """Of the axes after the first, in the bins and the values."""
    apply: OperatorCode
    folds: bool
    """Whether `apply.source` has a `WithIdentity` that may fold values first."""
    exclusive: bool

    @property
    def device(self) -> Device:
        return self.bins.device

    @property
    def alignment(self) -> int:
        arrays = (self.bins, self.indices, self.values)
        return element_alignment(*[(a.dtype.itemsize, [a.ptr, *a.strides]) for a in arrays])

    @property
    def update(self) -> str:
        on_device = self.bins._is_on_device
        return update_type(
            self.apply, exclusive=self.exclusive, on_device=on_device, alignment=self.alignment
        )

    @property
    def inputs(self) -> tuple[str, str]:
        """The C++ types of an index and of a value."""
        return scalar_type(self.indices.dtype), self.apply.reading(self.values.dtype)[1]

    def compile(self, header: str, *names: str) -> Sequence[Kernel]:
        return compile_kernels(self.device, header, self.apply.source, names)

    def pack(
        self, *, count: int, first: int = 0, per_block: int = 0, copies: int = 0, rows: int = 0
    ) -> bytes:
        """For `count` updates, from position `first` on."""
        strides = [array.strides[0] for array in (self.bins, self.indices, self.values)]
        sizes = self.bins.shape[0], count, per_block, copies, rows
        return _PLAN.pack(first * strides[1], first * strides[2], *strides, *sizes)
