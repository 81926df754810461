"""Sizes for kernels/loops.h, in which each thread loops over a stretch of its own."""

from __future__ import annotations

import os

from unigpu._algorithms.layout import divide_up
from unigpu._runtime.device import Device

MOST_SPLITS = 65535  # of a grid's y axis

_HOST_BLOCK_BYTES = 1 << 18
_GPU_THREADS = 64


def is_host(device: Device) -> bool:
    return device.supports("host_loops")


def workers(device: Device, nbytes: int) -> int:
    """How many threads share this much work. On the host, each gets enough to repay its start."""
    if is_host(device):
        return max(1, min(divide_up(nbytes, _HOST_BLOCK_BYTES), 16 * (os.cpu_count() or 1)))
    limits = device.properties
    return limits.multiprocessor_count * limits.max_threads_per_multiprocessor


def grid(device: Device, count: int) -> tuple[int, int]:
    """The blocks and their threads, for that many workers."""
    threads = 1 if is_host(device) else min(count, _GPU_THREADS)
    return divide_up(count, threads), threads


def splits_wanted(device: Device, nbytes: int, busy: int) -> int:
    """Into how many parts to cut an axis, where the other axes keep `busy` workers busy."""
    wanted = workers(device, nbytes)
    return divide_up(min(wanted, 4 * (os.cpu_count() or 1)) if is_host(device) else wanted, busy)
