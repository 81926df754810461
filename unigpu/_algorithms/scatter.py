"""Atomic updates at computed indices, straight into the bins or through private ones."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

from unigpu._algorithms import operands
from unigpu._algorithms.compiling import compile_kernels, update_type
from unigpu._algorithms.copying import snapshot
from unigpu._algorithms.launch_cache import LaunchCache
from unigpu._algorithms.layout import Layout, divide_up, element_alignment
from unigpu._algorithms.methods import THREADS, host_blocks
from unigpu._algorithms.overlap import shares_bytes
from unigpu._operators.code import OperatorCode, instance
from unigpu._operators.cpp_types import DType
from unigpu._operators.definition import Definition
from unigpu._operators.descriptor import MAX_RANK
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.device import Device
from unigpu._runtime.interop.locating import Locate
from unigpu._runtime.native.core import PreparedLaunch, extents_overlap
from unigpu._runtime.queue.stream import Stream

# ScatterPlan of kernels/scatter.h, which starts with five addresses.
_PLAN = struct.Struct("=40x8q")

_BATCH = 4
_WAVES = 32  # of blocks, so that those that finish last leave little of the device idle
_BIN_THREADS = 512
_PRIVATE_BYTES = 96 << 10
_PREFERRED_PRIVATE_BYTES = 32 << 10  # leaves room for a full set of blocks on a multiprocessor
_SCRATCH_BYTES = 16 << 20
# Private bins are cleared, written out and read again, which this many updates of each repay.
_UPDATES_PER_PRIVATE_BIN = 8
_FEWEST_UPDATES_PER_BLOCK = 4096


@dataclass(frozen=True)
class _Launches:
    """Each is called with a stream, the bins, the indices, the values, the report and, if there
    are any, the partial results."""

    passes: list[PreparedLaunch]
    partials: tuple[int, DType] | None = None
    """Their number and their dtype."""

    def run(self, stream: Stream, bins: Array, indices: Array, values: Array) -> None:
        context = bins._context
        arrays = [bins, indices, values, context.index_report(stream)]
        if self.partials is not None:
            arrays.append(context.scratch(*self.partials, stream))
        for launch in self.passes:
            launch(stream, *arrays)


@dataclass(frozen=True)
class _Job:
    bins: Array
    indices: Array
    values: Array
    apply: OperatorCode
    folds: bool
    """Whether `apply.source` has a `WithIdentity` that may fold values first."""

    @property
    def device(self) -> Device:
        return self.bins.device

    @property
    def on_host(self) -> bool:
        return self.device.supports("host_loops")

    @property
    def alignment(self) -> int:
        arrays = (self.bins, self.indices, self.values)
        return element_alignment(*((a.dtype.itemsize, [a.ptr, *a.strides]) for a in arrays))

    @property
    def update(self) -> str:
        return update_type(
            self.apply, exclusive=False, on_device=self.bins._is_on_device, alignment=self.alignment
        )

    @property
    def inputs(self) -> tuple[str, str]:
        """The C++ types of an index and of a value."""
        return f"{self.indices.dtype.name}_t", self.apply.reading(self.values.dtype)[1]

    @property
    def batch(self) -> int:
        """How many updates a thread holds at once. Large values would not fit its registers."""
        return _BATCH if self.apply.rhs.itemsize <= 16 else 1

    def stretch(self, blocks: int, threads: int) -> tuple[int, int]:
        """At most this many blocks, and the updates that each takes."""
        granule = threads * self.batch
        per_block = divide_up(divide_up(self.values.size, blocks), granule) * granule
        return divide_up(self.values.size, per_block), per_block

    def plan(self, per_block: int, copies: int = 0, rows: int = 0) -> list[bytes]:
        strides = (array.strides[0] for array in (self.bins, self.indices, self.values))
        sizes = (self.bins.shape[0], self.values.size, per_block, copies, rows)
        return [_PLAN.pack(*strides, *sizes), self.apply.data]

    def resident_blocks(self, threads: int) -> int:
        """How many blocks keep the device busy."""
        if self.on_host:
            return host_blocks(self.values.size * 16)
        limits = self.device.properties
        return limits.multiprocessor_count * max(
            1, limits.max_threads_per_multiprocessor // threads
        )


def _addresses(count: int) -> list[tuple[int, int]]:
    return [(0, 8 * k) for k in range(count)]


def _spread(job: _Job, *, folds: bool) -> tuple[int, int, int]:
    """For updates straight into the bins: the blocks, their threads, and the updates of each."""
    threads = 1 if job.on_host else THREADS
    blocks = job.resident_blocks(threads) * (1 if job.on_host else _WAVES)
    if not job.apply.native and not folds:
        # Of the threads that try to swap one bin at once, all but one have to try again.
        blocks = min(blocks, divide_up(4 * job.bins.size or 1, threads))
    blocks, per_block = job.stretch(blocks, threads)
    return blocks, threads, per_block


def _rows(job: _Job, label: str) -> _Launches:
    strides = job.bins.strides[1:], job.values.strides[1:]
    row = Layout.of(job.bins.shape[1:], *strides).merged("destination")
    if len(row.axes) > MAX_RANK:
        raise ValueError(
            f"{label}: a row has {len(row.axes)} axes that cannot be merged; the limit is "
            f"{MAX_RANK}. Give rhs the layout of lhs"
        )
    blocks, threads, per_block = _spread(job, folds=False)
    name = instance("scatter_rows_kernel", job.update, *job.inputs, len(row.axes) == 1)
    (kernel,) = compile_kernels(job.device, "scatter_rows.h", job.apply.source, (name,))
    parameters = [*job.plan(per_block), row.pack()]
    return _Launches([kernel._prepare(parameters, _addresses(4), (blocks, 1, 1), (threads, 1, 1))])


def _direct(job: _Job) -> _Launches:
    blocks, threads, per_block = _spread(job, folds=job.folds)
    fold = "WithIdentity" if job.folds else "void"
    name = instance("scatter_kernel", job.update, fold, *job.inputs, job.batch)
    (kernel,) = compile_kernels(job.device, "scatter.h", job.apply.source, (name,))
    launch = kernel._prepare(job.plan(per_block), _addresses(4), (blocks, 1, 1), (threads, 1, 1))
    return _Launches([launch])


def _private(job: _Job) -> _Launches | None:
    """None where the bins are too many, or the updates too few, for private bins."""
    bin_count, size = job.bins.size, job.apply.rhs.itemsize
    copy_bytes = bin_count * (size if size in (1, 2, 4, 8) else size + 4)
    limits = job.device.properties
    # cpu+warp64 has more, but stands for GPUs that do not.
    room = min(64 << 10 if limits.warp_size == 64 else _PRIVATE_BYTES, limits.max_shared_bytes) - 16
    blocks = job.indices.size // max(
        _UPDATES_PER_PRIVATE_BIN * bin_count, _FEWEST_UPDATES_PER_BLOCK
    )
    if not job.folds or not 0 < copy_bytes <= room or blocks < 2:
        return None

    threads = 1 if job.on_host else _BIN_THREADS
    copies = min(32, threads, max(1, _PREFERRED_PRIVATE_BYTES // copy_bytes))
    blocks = min(blocks, job.resident_blocks(threads), _SCRATCH_BYTES // (bin_count * size))
    blocks, per_block = job.stretch(blocks, threads)
    names = (
        instance("bins_kernel", "WithIdentity", *job.inputs, job.alignment, job.batch, job.on_host),
        instance("merge_kernel", job.update, "WithIdentity"),
    )
    fill, merge = compile_kernels(job.device, "scatter.h", job.apply.source, names)
    plan, addresses = job.plan(per_block, copies, blocks), _addresses(5)
    shared_bytes = divide_up(copies * copy_bytes, 16) * 16
    merge_grid = (divide_up(bin_count, THREADS), min(32, divide_up(blocks, 16)), 1)
    return _Launches(
        [
            fill._prepare(plan, addresses, (blocks, 1, 1), (threads, 1, 1), shared_bytes),
            merge._prepare(plan, addresses, merge_grid, (THREADS, 1, 1)),
        ],
        (blocks * bin_count, job.apply.rhs),
    )


class Scatterer:
    def __init__(self, definition: Definition, locate: Locate) -> None:
        self._definition, self._locate = definition, locate
        self._label = f"{definition.name}.scatter"
        self._launches: LaunchCache[_Launches] = LaunchCache()

    def run(self, lhs: Any, index: Any, rhs: Any, stream: Stream | None) -> None:
        # Arrays that are laid out like those of an earlier call have passed all checks but one.
        try:
            launches = self._launches[lhs._layout, index._layout, rhs._layout]
            apart = not (extents_overlap(lhs, index) or extents_overlap(lhs, rhs))
        except (AttributeError, KeyError, TypeError):
            apart = False
        if apart:
            launches.run(lhs._context.resolve(stream), lhs, index, rhs)
        else:
            self._run_checked(lhs, index, rhs, stream)

    def _run_checked(self, lhs: object, index: object, rhs: object, stream: Stream | None) -> None:
        left, middle, right = (f"{self._label}: {role}" for role in ("lhs", "index", "rhs"))
        bins, stream = operands.first_operand(lhs, stream, self._locate, left, index, rhs)
        operands.require_dtype(bins.dtype, self._definition.apply.lhs, left)
        operands.require_writable(bins, left, exclusive=False)
        indices = operands.other_operand(index, stream, middle)
        if indices.dtype.kind not in "iu":
            raise TypeError(f"{middle} has dtype {indices.dtype}; it must hold integers")
        if indices.ndim != 1:
            raise ValueError(f"{middle} has shape {indices.shape}; it must have one dimension")
        if bins.ndim == 0:
            raise ValueError(f"{left} has shape (); it must have at least one dimension")
        values = operands.source_operand(rhs, self._definition.apply.rhs, stream, right)
        values = operands.broadcast(values, indices.shape + bins.shape[1:], right)
        if values.size == 0:
            return

        indices, values = (
            snapshot(a, stream) if shares_bytes(bins, a) else a for a in (indices, values)
        )
        prefolded = self._definition.prefolded
        job = _Job(bins, indices, values, prefolded or self._definition.apply, bool(prefolded))
        launches = self._launches.get_or_make(
            (bins._layout, indices._layout, values._layout),
            lambda: _rows(job, self._label) if bins.ndim > 1 else _private(job) or _direct(job),
        )
        launches.run(stream, bins, indices, values)
        operands.finish(stream, lhs, index, rhs)
