"""How one pass of a reduce spreads over threads and blocks, for kernels/reduce.h."""

from __future__ import annotations

import math
import os
import struct
from dataclasses import dataclass, replace

from unigpu._algorithms.layout import Axis, Layout, divide_up, lanes_in_pack
from unigpu._algorithms.methods import THREADS, host_blocks
from unigpu._operators.code import instance
from unigpu.backend import DeviceProperties

_TAIL = struct.Struct("=5q4I")

_SHARED_BYTES = 32768
# A longer chain of additions into one float loses accuracy that NumPy's pairwise sum keeps.
_LONGEST_CHAIN = 2048
# Blocks that finish at different times waste about half a wave, so there should be many waves.
_BLOCKS_PER_MULTIPROCESSOR = 32
# A thread makes about this many rounds of loads in the time that a second launch costs.
_ROUNDS_WORTH_A_LAUNCH = 16
_SCRATCH_BYTES = 16 << 20
_MOST_SPLITS = 65535
# Of `Cascade` in kernels/host_reduce.h. It lies on a thread's stack.
_HOST_LEVELS = 6
_HOST_LEVEL_BYTES = 8192


@dataclass(frozen=True)
class Work:
    """A pass to plan. The types are C++ names and `source` is the first value's address."""

    kept: Layout
    folded: Layout
    source: int
    input_type: str
    input_bytes: int
    output_type: str
    total_bytes: int
    alignment: int
    is_final: bool = False
    """The second pass, which is never split and always uses the same kernel."""

    @property
    def folds_fastest_axis(self) -> bool:
        kept, folded = (
            abs(layout.axes[0].source) or math.inf for layout in (self.kept, self.folded)
        )
        return folded <= kept


@dataclass(frozen=True)
class Pass:
    header: str
    kernel: str
    kept: Layout
    folded: Layout
    splits: int
    steps: int
    steps_per_split: int
    width: int
    depth: int
    depth_is_fastest: bool
    blocks: int
    threads: int
    shared_bytes: int = 0
    segments_per_row: int = 0
    packs_per_segment: int = 0

    def pack(self, split_stride: int) -> bytes:
        tail = _TAIL.pack(
            self.splits,
            self.steps,
            self.steps_per_split,
            split_stride,
            self.segments_per_row,
            self.packs_per_segment,
            self.width,
            self.depth,
            self.depth_is_fastest,
        )
        return self.kept.pack() + self.folded.pack() + tail


def _power_of_two_within(limit: int) -> int:
    return 1 << max(limit, 1).bit_length() - 1


def _split(work: Work, steps: int, wanted: int, granule: int) -> tuple[int, int]:
    """About `wanted` splits if the scratch space allows, and the steps in each."""
    input_bytes = work.kept.count * work.folded.count * work.input_bytes
    room = max(_SCRATCH_BYTES, input_bytes // 100) // (work.kept.count * work.total_bytes)
    splits = 1 if work.is_final else max(1, min(wanted, room, _MOST_SPLITS))
    per_split = max(1, divide_up(divide_up(steps, splits), granule)) * granule
    return max(1, divide_up(steps, per_split)), per_split


def _in_packs(layout: Layout, lanes: int) -> Layout:
    (extent, destination, source), *others = layout.axes
    return replace(
        layout, axes=(Axis(extent // lanes, destination * lanes, source * lanes), *others)
    )


def _grouping(work: Work) -> tuple[str, int]:
    """Which neighbours a thread loads at once, and how many."""
    along = work.folds_fastest_axis
    first, *others = (
        work.folded.axes + work.kept.axes if along else work.kept.axes + work.folded.axes
    )
    lanes = lanes_in_pack(work.alignment, work.input_bytes)
    if work.is_final or first.source != work.input_bytes:
        return "kSteps", 1
    starts = math.gcd(work.source, *(axis.source for axis in others)) // work.input_bytes
    even = math.gcd(lanes, first.extent, starts)
    if even < lanes and along and first.extent >= 8 * lanes:
        return "kRagged", lanes
    if along or even == 1:
        return "kSteps", even
    return "kResults", min(even, _power_of_two_within(_SHARED_BYTES // THREADS // work.total_bytes))


def gpu_pass(work: Work, limits: DeviceProperties) -> Pass:
    grouping, lanes = _grouping(work)
    kept = _in_packs(work.kept, lanes) if grouping == "kResults" else work.kept
    folded = _in_packs(work.folded, lanes) if grouping == "kSteps" else work.folded
    ragged = grouping == "kRagged"
    steps = folded.count // lanes if ragged else folded.count
    packs_per_row = folded.axes[0].extent // lanes

    thread_bytes = work.total_bytes * (lanes if grouping == "kResults" else 1)
    threads = min(THREADS, _power_of_two_within(_SHARED_BYTES // thread_bytes))
    load_bytes = lanes * work.input_bytes
    loads, results = (1 if load_bytes > 64 else 4 if load_bytes >= 16 else 8), 1
    if steps < 4 and not work.is_final:
        loads, results = 1, min(loads, 4)

    deepest = _power_of_two_within((packs_per_row if ragged else steps) // 4)
    if work.folds_fastest_axis:
        depth = min(threads, deepest)
    else:
        depth = min(max(1, threads // min(kept.axes[0].extent, 64)), deepest)
    width = min(threads // depth, kept.count)

    groups = divide_up(kept.count, width * results)
    for_speed = divide_up(limits.multiprocessor_count * _BLOCKS_PER_MULTIPROCESSOR, groups)
    if steps <= depth * loads * _ROUNDS_WORTH_A_LAUNCH:
        for_speed = 1
    wanted = max(
        min(for_speed, steps // (depth * loads * 4)), divide_up(steps, depth * _LONGEST_CHAIN)
    )
    splits, per_split = _split(work, steps, wanted, depth * loads)
    segments_per_row = packs_per_segment = 0
    if ragged:
        packs_per_segment = min(per_split, depth * _LONGEST_CHAIN)
        segments_per_row = divide_up(packs_per_row, packs_per_segment)
        steps = segments_per_row * (folded.count // folded.axes[0].extent)
        splits, per_split = _split(work, steps, wanted, 1)
    kernel = instance(
        "reduce_kernel",
        "WithIdentity",
        work.input_type,
        work.output_type,
        work.alignment,
        lanes,
        f"Grouping::{grouping}",
        not work.is_final and len(kept.axes) == len(folded.axes) == 1,
        loads,
        results,
    )
    return Pass(
        "reduce.h",
        kernel,
        kept,
        folded,
        splits,
        steps,
        per_split,
        width,
        depth,
        work.folds_fastest_axis,
        blocks=groups,
        threads=width * depth,
        shared_bytes=width * depth * thread_bytes if depth > 1 else 0,
        segments_per_row=segments_per_row,
        packs_per_segment=packs_per_segment,
    )


def host_pass(work: Work, limits: DeviceProperties) -> Pass:
    most = _power_of_two_within(_HOST_LEVEL_BYTES // work.total_bytes)
    kept, steps = work.kept, work.folded.count
    # A short axis makes a short loop, so the other sort of axis is taken even if it is not faster.
    along = work.folds_fastest_axis
    inner, outer = (layout.axes[0].extent for layout in (work.folded, kept)[:: 1 if along else -1])
    if inner < 16 <= outer:
        along = not along
    depth = min(most, 256, _power_of_two_within(work.folded.axes[0].extent // 4)) if along else 1
    width = 1 if along else min(most, kept.axes[0].extent)

    wanted_blocks = host_blocks(kept.count * steps * work.input_bytes)
    blocks = min(wanted_blocks, divide_up(kept.count, width))
    for_speed = divide_up(min(wanted_blocks, 4 * (os.cpu_count() or 1)), blocks)
    wanted = max(for_speed, divide_up(steps, depth * 4 ** (_HOST_LEVELS + 1)))
    splits, per_split = _split(work, steps, wanted, depth)
    levels = _HOST_LEVELS if work.total_bytes <= _HOST_LEVEL_BYTES else 1
    types = ("WithIdentity", work.input_type, work.output_type)
    kernel = instance("host_reduce_kernel", *types, most, levels)
    return Pass(
        "host_reduce.h",
        kernel,
        kept,
        work.folded,
        splits,
        steps,
        per_split,
        width,
        depth,
        along,
        blocks,
        1,
    )
