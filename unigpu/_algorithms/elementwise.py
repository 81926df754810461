"""Plans an element-wise update: an apply, a fold or a copy."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from unigpu._algorithms import boxes, loops
from unigpu._algorithms.boxes import DESTINATION, SOURCE, Box, WantedAxes, divisor
from unigpu._algorithms.compiling import compile_kernels, update_type
from unigpu._algorithms.layout import (
    CACHE_LINE,
    PACK_BYTES,
    SECTOR_BYTES,
    Layout,
    divide_up,
    lanes_in_pack,
)
from unigpu._algorithms.plan import (
    INT64,
    THREADS,
    Address,
    Launch,
    LaunchPlan,
    in_layout,
    leading,
    most_blocks,
)
from unigpu._operators.code import OperatorCode, instance
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.device import Device

# What follows the box in `UpdatePlan` of kernels/box_update.h.
_UPDATE = struct.Struct("=2iiI2i16s")
_LARGEST_IN_A_BOX = CACHE_LINE
_LEAST_PERIOD, _MOST_PERIOD = 64, 1024


class _Job(NamedTuple):
    device: Device
    code: OperatorCode
    layout: Layout
    addresses: tuple[int, int]
    """The first elements', of which only the alignment matters."""
    update: str
    """The `Update` of kernels/update.h."""
    lanes: int
    """The most that `Update` can have. It takes fewer if it is not exclusive."""
    fetches: bool
    """Whether the kernel reads the destination before it writes it."""

    @property
    def itemsize(self) -> int:
        return max(self.code.lhs.itemsize, self.code.rhs.itemsize)

    def compile(self, header: str, template: str, *arguments: object) -> Kernel:
        name = instance(template, self.update, *arguments)
        return compile_kernels(self.device, header, self.code.source, (name,))[0]


def unroll(bytes_per_item: int) -> int:
    """How many items a thread needs in flight to keep the memory busy."""
    return 1 if bytes_per_item > 16 else 2 if bytes_per_item == 16 else 4


def strided_launch(
    kernel: Kernel, layout: Layout, data: bytes, blocks: int, threads: int, *, takes_run: bool
) -> Launch:
    """For a kernel with a descriptor's parameters. Those loop by grid stride, so any grid will do.

    One that `takes_run` has the five words of the basic family, and the others take a layout.
    """
    blocks = max(1, min(blocks, most_blocks(kernel.device, threads)))
    if not takes_run:
        return Launch(kernel, [layout.pack(), data], in_layout(0, 1), blocks, threads)
    (axis,) = layout.axes
    numbers = layout.destination_offset, axis.destination, layout.source_offset, axis.source
    words = [INT64.pack(number) for number in (*numbers, axis.extent)]
    return Launch(kernel, [*words, data], [Address(0, 0), Address(1, 0, 2)], blocks, threads)


def _in_one_run(job: _Job) -> Launch:
    (axis,), size = job.layout.axes, job.code.lhs.itemsize
    lanes = job.lanes if axis.destination == size else 1
    depth = unroll(lanes * job.itemsize)
    # As kernels/rows.h counts them. A wrong count would only cost time.
    items = axis.extent // lanes + axis.extent % lanes
    if lanes > 1 and job.addresses[DESTINATION] % CACHE_LINE:
        items += CACHE_LINE // size
    kernel = job.compile("elementwise.h", "run_kernel", lanes > 1, depth)
    blocks = divide_up(items, THREADS * depth)
    return strided_launch(kernel, job.layout, job.code.data, blocks, THREADS, takes_run=True)


def _in_loops(job: _Job) -> Launch:
    layout, size, device = job.layout, job.itemsize, job.device
    sides = [axis.extent for axis in layout.axes[:2]]
    if layout.family == "transpose" and size <= CACHE_LINE // 2 and min(sides) >= 8:
        side = 128 if size <= 4 else 64 if size <= 32 else 32
        kernel = job.compile("loop_update.h", "host_tiles_kernel", side, side)
    else:
        kernel = job.compile("loop_update.h", "loop_update_kernel")
    count = loops.workers(device, layout.size * size) if loops.is_host(device) else layout.size
    return strided_launch(
        kernel, layout, job.code.data, *loops.grid(device, count), takes_run=False
    )


def _destination_weight(job: _Job) -> int:
    """How much longer the destination's runs should be than the source's. Ends that lie inside a
    cache line are written in small pieces, for which the cache must read the rest of the sector."""
    strides = [axis.destination for axis in job.layout.axes[1:]]
    return 4 if math.gcd(job.addresses[DESTINATION], *strides) % CACHE_LINE else 1


class _Shape:
    """A box, and the table `partners` of kernels/box_update.h, which tells for each element of the
    destination where its source lies in shared memory."""

    def __init__(self, job: _Job, volume: int) -> None:
        sizes, lanes = (job.code.lhs.itemsize, job.code.rhs.itemsize), job.lanes
        self.box = box = Box(job.layout, sizes, job.addresses)
        order = box.order(DESTINATION)
        read = [axis for axis in box.order(SOURCE) if box.strides[SOURCE][axis]]
        box.grow(volume, WantedAxes(order, _destination_weight(job)), WantedAxes(read))
        image = box.lay_out(DESTINATION, lanes=lanes, most_inner=_MOST_PERIOD, is_held=job.fetches)
        spread = (order[0], lanes) if lanes > 1 else None
        box.lay_out(SOURCE, spread=spread, modulus=SECTOR_BYTES if lanes < 8 else PACK_BYTES)

        # The table need cover only one period, since each step along the run's last axis shifts all
        # places alike. A run of one axis is padded every `lanes` steps, so its period is a multiple
        # of that.
        last = image.run[-1] if image.run else 0
        steps = lanes if image.inner == 1 else 1
        steps *= divide_up(min(_LEAST_PERIOD, box.sides[last] * image.inner), image.inner * steps)
        period = image.inner * steps
        pitch = steps * box.pitches[SOURCE][last] + steps // lanes * box.spreads[last]
        entries = period if lanes == 1 else divide_up(period, lanes) * (2 * lanes + 2)
        self.partners = box.reserve(2 * entries), *divisor(period), pitch, entries


def _in_boxes(job: _Job) -> Launch:
    device = job.device
    kernel = job.compile("box_update.h", "update_kernel", job.lanes)
    held = job.code.rhs.itemsize + job.code.lhs.itemsize * job.fetches
    volume = int(boxes.usual_shared_bytes(device) * 1.7) // held
    shape = boxes.fit_to_shared_memory(device, volume, lambda volume: _Shape(job, volume))
    box, counts = shape.box, shape.box.counts()
    count = math.prod(counts)
    if job.lanes > 2:
        box.swizzle_source(job.lanes)
    each = boxes.pieces_per_block(device, count)
    packed, listed = box.pack(_order_of_boxes(box, counts), device)
    packed += _UPDATE.pack(each, *shape.partners, listed(box.images[DESTINATION].run))
    parameters, blocks = [packed, job.code.data], divide_up(count, each)
    return Launch(kernel, parameters, leading(0, 1), blocks, THREADS, box.shared_bytes)


def _order_of_boxes(box: Box, counts: Sequence[int]) -> list[int]:
    """Boxes that share cache lines follow each other closely: first along the two axes where the
    operands' runs end, beginning with that which has fewer boxes."""
    order = box.order(DESTINATION)
    ends = [next((a for a in box.order(k) if counts[a] > 1), 0) for k in (DESTINATION, SOURCE)]
    ends.sort(key=counts.__getitem__)
    return list(dict.fromkeys([*ends, *order]))


def plan_update(
    device: Device,
    code: OperatorCode,
    whole: Layout,
    destination: Array,
    source: Array,
    *,
    exclusive: bool,
) -> LaunchPlan:
    """Compiles the one kernel that suits the layout, unless that was done before."""
    sizes = code.lhs.itemsize, code.rhs.itemsize
    first = whole.first_addresses(destination, source)
    alignment = whole.alignment(first, sizes)
    layout, outer = whole.for_one_launch()
    # The launch is repeated along the outer axes, so it may assume only the alignment of them all.
    addresses = Layout(outer).aligned_like(first) if outer else first
    on_device = destination._is_on_device
    update = update_type(code, exclusive=exclusive, on_device=on_device, alignment=alignment)
    lanes, fetches = lanes_in_pack(alignment, *sizes), exclusive and code.reads_lhs
    job = _Job(device, code, layout, addresses, update, lanes, fetches)
    if loops.is_host(device) or job.itemsize > _LARGEST_IN_A_BOX:
        method = _in_loops
    else:
        method = _in_one_run if len(layout.axes) == 1 else _in_boxes
    return LaunchPlan([method(job)], outer=outer)
