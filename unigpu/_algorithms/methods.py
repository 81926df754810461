"""Which element-wise kernel suits a layout, and the launch that it wants."""

from __future__ import annotations

import math
import os
from typing import NamedTuple

from unigpu._algorithms.layout import Layout, divide_up, lanes_in_pack
from unigpu._operators.code import instance

THREADS = 256
_CACHE_LINE = 128
_SMALL_TILE_BYTES, _LARGE_TILE_BYTES = 16384, 32768
_HOST_BLOCK_BYTES = 1 << 18


class Method(NamedTuple):
    header: str
    kernel: str
    blocks: int
    threads: int = THREADS
    takes_run: bool = False
    """Whether the kernel has a basic kernel's parameters rather than a layout."""


class Operands(NamedTuple):
    """What the choice depends on besides the layout."""

    update: str
    exclusive: bool
    lhs_bytes: int
    rhs_bytes: int
    alignment: int
    destination: int
    source: int
    """The first elements' addresses, of which only the alignment matters."""

    @property
    def itemsize(self) -> int:
        return max(self.lhs_bytes, self.rhs_bytes)

    @property
    def lanes(self) -> int:
        return lanes_in_pack(self.alignment, self.lhs_bytes, self.rhs_bytes)


def unroll(bytes_per_item: int) -> int:
    """How many items a thread needs in flight to keep the memory busy."""
    return 1 if bytes_per_item > 16 else 2 if bytes_per_item == 16 else 4


def tile_shape(itemsize: int, lanes: int, nbytes: int = _SMALL_TILE_BYTES) -> tuple[int, int]:
    """Width and height, or zeros if an element spans enough of a cache line to need no tile."""
    if itemsize > _CACHE_LINE // 2:
        return 0, 0
    most = min(nbytes // itemsize, 8 * THREADS * lanes)
    power = most.bit_length() - 1
    return 1 << (power + 1) // 2, 1 << power // 2


def _rows_start_on(boundary: int, address: int, strides: list[int]) -> bool:
    return math.gcd(address, *strides) % boundary == 0


def _rows(layout: Layout, operands: Operands, walk: str, lanes: int) -> Method:
    """Counts items as kernels/rows.h does. A wrong count would only cost time."""
    inner = 2 if walk == "kWrapped" else 1
    length = math.prod(axis.extent for axis in layout.axes[:inner])
    items = length // lanes + length % lanes
    if lanes > 1:
        boundary = _CACHE_LINE if len(layout.axes) == 1 else lanes * operands.lhs_bytes
        strides = [axis.destination for axis in layout.axes[inner:]]
        if not _rows_start_on(boundary, operands.destination, strides):
            items += boundary // operands.lhs_bytes
    depth = unroll(lanes * operands.itemsize)
    row_count = layout.count // length
    if walk == "kStacked":
        height = layout.axes[1].extent
        row_count = row_count // height * divide_up(height, depth) * depth
    blocks = divide_up(items * row_count, THREADS * depth)
    if len(layout.axes) == 1:
        kernel = instance("run_kernel", operands.update, lanes > 1, depth)
        return Method("elementwise.h", kernel, blocks, takes_run=True)
    kernel = instance("rows_kernel", operands.update, lanes > 1, f"Walk::{walk}", depth)
    return Method("elementwise.h", kernel, blocks)


def _tiles(layout: Layout, operands: Operands, lanes: int) -> Method:
    small = _tiles_of(_SMALL_TILE_BYTES, layout, operands, lanes)
    # Large tiles have longer rows, which waste less of a cache line at their ends. They pay unless
    # many are half empty, or a thread has as much to do as with single bytes or with atomics.
    if lanes > 1 and operands.itemsize > 1 and operands.exclusive:
        large = _tiles_of(_LARGE_TILE_BYTES, layout, operands, lanes)
        if large.blocks <= 0.6 * small.blocks:
            return large
    return small


def _tiles_of(nbytes: int, layout: Layout, operands: Operands, lanes: int) -> Method:
    x, y, *others = layout.axes
    width, height = tile_shape(operands.itemsize, lanes, nbytes)
    skew_x = lanes > 1 and not _rows_start_on(
        lanes * operands.lhs_bytes, operands.destination, [a.destination for a in (y, *others)]
    )
    skew_y = lanes > 1 and not _rows_start_on(
        lanes * operands.rhs_bytes, operands.source, [a.source for a in (x, *others)]
    )
    columns = divide_up(x.extent + (lanes - 1) * skew_x, width - lanes * skew_x)
    rows = divide_up(y.extent, height - lanes * skew_y)
    kernel = instance("tiles_kernel", operands.update, lanes > 1, width, height, skew_x or skew_y)
    return Method("elementwise.h", kernel, columns * rows * math.prod(a.extent for a in others))


def gpu_method(layout: Layout, operands: Operands) -> Method:
    x = layout.axes[0]
    lanes = operands.lanes if x.destination == operands.lhs_bytes else 1
    if layout.family == "basic":
        return _rows(layout, operands, "kRows", lanes)

    y = layout.axes[1]
    wraps = (
        lanes > 1 and y.destination == x.extent * x.destination and x.extent * y.extent >= 4 * lanes
    )
    row_lanes = lanes if x.extent >= 4 * lanes or x.extent % lanes == 0 else 1
    if layout.family == "transpose":
        tile_lanes = lanes if y.source == operands.rhs_bytes else 1
        width, height = tile_shape(operands.itemsize, tile_lanes)
        if width and x.extent > width // 2 and y.extent > height // 2:
            return _tiles(layout, operands, tile_lanes)
        if width and x.extent > width // 2:
            return _rows(layout, operands, "kInterleaved", row_lanes)
        if wraps:
            return _rows(layout, operands, "kWrapped", lanes)
    elif wraps and x.extent < 16 * lanes and x.extent % lanes:
        return _rows(layout, operands, "kWrapped", lanes)
    elif x.extent >= 32 * lanes and y.extent >= 16:
        return _rows(layout, operands, "kStacked", lanes)
    return _rows(layout, operands, "kRows", row_lanes)


def host_blocks(nbytes: int) -> int:
    """Enough one-thread blocks to share this much work evenly, but none too small to pay."""
    return min(divide_up(nbytes, _HOST_BLOCK_BYTES), 16 * (os.cpu_count() or 1))


def host_method(layout: Layout, operands: Operands) -> Method:
    kernel = instance("host_rows_kernel", operands.update)
    if layout.family == "transpose" and operands.itemsize <= _CACHE_LINE // 2:
        side = 128 if operands.itemsize <= 4 else 64 if operands.itemsize <= 32 else 32
        if min(axis.extent for axis in layout.axes[:2]) >= 8:
            kernel = instance("host_tiles_kernel", operands.update, side, side)
    return Method("host_elementwise.h", kernel, host_blocks(layout.count * operands.itemsize), 1)
