"""Turns a layout into the launches of an element-wise update."""

from __future__ import annotations

import itertools
import math
import struct
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from unigpu._algorithms.compiling import compile_kernels, update_type
from unigpu._algorithms.layout import (
    DESTINATION_FIELD,
    SOURCE_FIELD,
    Axis,
    Layout,
    element_alignment,
)
from unigpu._algorithms.methods import Operands, gpu_method, host_method
from unigpu._operators.code import OperatorCode
from unigpu._operators.descriptor import MAX_RANK

if TYPE_CHECKING:
    from unigpu._runtime.arrays.array import Array
    from unigpu._runtime.code.kernel import Kernel
    from unigpu._runtime.device import Device
    from unigpu._runtime.native.core import PreparedLaunch
    from unigpu._runtime.queue.stream import Stream

_WORD = struct.Struct("=q")


@dataclass(frozen=True)
class Repeated:
    """A launch that is made once for each place along the axes that its kernel cannot take."""

    launch: PreparedLaunch
    outer: tuple[Axis, ...]

    def __call__(self, stream: Stream | None, destination: Array, source: Array) -> None:
        for place in itertools.product(*(range(axis.extent) for axis in self.outer)):
            steps = list(zip(place, self.outer, strict=True))
            self.launch(
                stream,
                destination._view(
                    (), (), sum(i * a.destination for i, a in steps), destination.dtype
                ),
                source._view((), (), sum(i * a.source for i, a in steps), source.dtype),
            )


def layout_of(destination: Array, source_strides: tuple[int, ...]) -> Layout:
    layout = Layout.of(destination.shape, destination.strides, source_strides)
    return layout.merged("destination").with_source_axis_second()


def split(layout: Layout, rank: int = MAX_RANK) -> tuple[Layout, tuple[Axis, ...]]:
    """What one launch of a kernel of this rank covers, and the axes that are left over."""
    axes = layout.axes
    if rank == 1:
        axes = tuple(sorted(axes, key=lambda axis: -axis.extent))
    return replace(layout, axes=axes[:rank]), axes[rank:]


def launch_count(outer: tuple[Axis, ...]) -> int:
    return math.prod(axis.extent for axis in outer)


def clamp_blocks(device: Device, blocks: int, threads: int) -> int:
    """Kernels loop by grid stride, so a smaller grid is always right."""
    limits = device.properties
    return max(1, min(blocks, limits.max_grid[0], limits.max_threads_per_axis // threads))


def prepare(
    kernel: Kernel,
    layout: Layout,
    outer: tuple[Axis, ...],
    data: bytes,
    *,
    blocks: int,
    threads: int,
    takes_run: bool,
) -> PreparedLaunch | Repeated:
    """The result is called with a stream, the destination and the source."""
    if takes_run:
        (axis,) = layout.axes
        numbers = (
            layout.destination_offset,
            axis.destination,
            layout.source_offset,
            axis.source,
            axis.extent,
        )
        values, pointers = [_WORD.pack(number) for number in numbers], [(0, 0), (2, 0)]
    else:
        values, pointers = [layout.pack()], [(0, DESTINATION_FIELD), (0, SOURCE_FIELD)]
    grid = (clamp_blocks(kernel.device, blocks, threads), 1, 1)
    launch = kernel._prepare([*values, data], pointers, grid, (threads, 1, 1))
    return Repeated(launch, outer) if outer else launch


def prepare_tuned(
    device: Device,
    code: OperatorCode,
    whole: Layout,
    destination: Array,
    source: Array,
    *,
    exclusive: bool,
) -> PreparedLaunch | Repeated:
    """Compiles the one kernel that suits the layout, unless that was done before."""
    first_destination = destination.ptr + whole.destination_offset
    first_source = source.ptr + whole.source_offset
    alignment = element_alignment(
        (code.lhs.itemsize, [first_destination, *(axis.destination for axis in whole.axes)]),
        (code.rhs.itemsize, [first_source, *(axis.source for axis in whole.axes)]),
    )
    layout, outer = split(whole)
    operands = Operands(
        update_type(
            code, exclusive=exclusive, on_device=destination._is_on_device, alignment=alignment
        ),
        exclusive,
        code.lhs.itemsize,
        code.rhs.itemsize,
        alignment,
        # The method must suit every one of repeated launches.
        math.gcd(first_destination, *(axis.destination for axis in outer)),
        math.gcd(first_source, *(axis.source for axis in outer)),
    )
    choose = host_method if device.supports("host_loops") else gpu_method
    method = choose(layout, operands)
    (kernel,) = compile_kernels(device, method.header, code.source, (method.kernel,))
    return prepare(
        kernel,
        layout,
        outer,
        code.data,
        blocks=method.blocks,
        threads=method.threads,
        takes_run=method.takes_run,
    )
