"""Plans atomic updates at computed indices, straight into the bins or through private ones."""

from __future__ import annotations

from unigpu._algorithms import loops
from unigpu._algorithms.layout import divide_up
from unigpu._algorithms.plan import (
    REPORT,
    SCRATCH,
    SCRATCH_BYTES,
    THREADS,
    Launch,
    LaunchPlan,
    leading,
)
from unigpu._algorithms.scatter_job import Job
from unigpu._operators.code import instance

_BATCH = 4
_WAVES = 32  # of blocks, so that those that finish last leave little of the device idle
_BIN_THREADS = 512
_PRIVATE_BYTES = 96 << 10
_PREFERRED_PRIVATE_BYTES = 32 << 10  # leaves room for a full set of blocks on a multiprocessor
# Private bins must be cleared, written out and read again, so each needs this many updates to pay.
_UPDATES_PER_PRIVATE_BIN = 8
_FEWEST_UPDATES_PER_BLOCK = 4096


def _batch(job: Job) -> int:
    """How many updates a thread holds at once. Large values would not fit its registers."""
    return _BATCH if job.apply.rhs.itemsize <= 16 else 1


def _share_updates(job: Job, blocks: int, threads: int) -> tuple[int, int]:
    """How many of `blocks` have work, and how many updates each takes."""
    granule = threads * _batch(job)
    per_block = divide_up(divide_up(job.values.size, blocks), granule) * granule
    return divide_up(job.values.size, per_block), per_block


def _resident_blocks(job: Job, threads: int) -> int:
    """How many blocks keep the device busy."""
    return max(1, loops.workers(job.device, job.values.size * 16) // threads)


def _direct_grid(job: Job, *, folds: bool) -> tuple[int, int, bytes]:
    """For updates straight into the bins: the blocks, their threads, and the `ScatterPlan`."""
    threads, waves = (1, 1) if loops.is_host(job.device) else (THREADS, _WAVES)
    blocks = _resident_blocks(job, threads) * waves
    if not job.apply.native and not folds:
        # Of the threads that try to swap one bin at once, all but one have to try again.
        blocks = min(blocks, divide_up(4 * job.bins.size or 1, threads))
    blocks, per_block = _share_updates(job, blocks, threads)
    return blocks, threads, job.pack(count=job.values.size, per_block=per_block)


def _rows(job: Job) -> LaunchPlan:
    blocks, threads, plan = _direct_grid(job, folds=False)
    (kernel,) = job.compile(
        "scatter_rows.h", instance("scatter_rows_kernel", job.update, *job.inputs)
    )
    parameters = [plan, job.apply.data, job.row.pack()]
    return LaunchPlan([Launch(kernel, parameters, leading(0, 1, 2, REPORT), blocks, threads)])


def _direct(job: Job) -> LaunchPlan:
    blocks, threads, plan = _direct_grid(job, folds=job.folds)
    fold = "WithIdentity" if job.folds else "void"
    name = instance("scatter_kernel", job.update, fold, *job.inputs, _batch(job))
    (kernel,) = job.compile("scatter.h", name)
    addresses = leading(0, 1, 2, REPORT)
    return LaunchPlan([Launch(kernel, [plan, job.apply.data], addresses, blocks, threads)])


def _private(job: Job) -> LaunchPlan | None:
    """None where the bins are too many, or the updates too few, for private bins."""
    bin_count, size = job.bins.size, job.apply.rhs.itemsize
    copy_bytes = bin_count * (size if size in (1, 2, 4, 8) else size + 4)
    limits, on_host = job.device.properties, loops.is_host(job.device)
    # cpu+warp64 offers more than 64 KiB, but is to plan as AMD's GPUs with 64 lanes do.
    room = min(64 << 10 if limits.warp_size == 64 else _PRIVATE_BYTES, limits.max_shared_bytes) - 16
    blocks = job.indices.size // max(
        _UPDATES_PER_PRIVATE_BIN * bin_count, _FEWEST_UPDATES_PER_BLOCK
    )
    if not job.folds or not 0 < copy_bytes <= room or blocks < 2:
        return None

    threads = 1 if on_host else _BIN_THREADS
    copies = min(32, threads, max(1, _PREFERRED_PRIVATE_BYTES // copy_bytes))
    blocks = min(blocks, _resident_blocks(job, threads), SCRATCH_BYTES // (bin_count * size))
    blocks, per_block = _share_updates(job, blocks, threads)
    fill, merge = job.compile(
        "scatter.h",
        instance("bins_kernel", "WithIdentity", *job.inputs, job.alignment, _batch(job), on_host),
        instance("merge_kernel", job.update, "WithIdentity"),
    )
    plan = job.pack(count=job.values.size, per_block=per_block, copies=copies, rows=blocks)
    parameters, addresses = [plan, job.apply.data], leading(0, 1, 2, REPORT, SCRATCH)
    shared_bytes = divide_up(copies * copy_bytes, 16) * 16
    rows = min(32, divide_up(blocks, 16))
    launches = [
        Launch(fill, parameters, addresses, blocks, threads, shared_bytes),
        Launch(merge, parameters, addresses, divide_up(bin_count, THREADS), grid_rows=rows),
    ]
    return LaunchPlan(launches, blocks * bin_count * size)


def plan_atomic(job: Job) -> LaunchPlan:
    return _rows(job) if job.bins.ndim > 1 else _private(job) or _direct(job)
