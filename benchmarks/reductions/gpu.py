"""Timing on the GPU, and the arrays that all the libraries share."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

import cupy
import torch

import unigpu

REPEATS = 21
SLOW_SECONDS = 0.01  # Three runs say enough about a contender as slow as this.
HEAD_START_CYCLES = 2_000_000  # The device sleeps while the host queues, to leave out its part.

Run = Callable[[], object]


@dataclass
class Row:
    """One case: a rate for each contender, in GB/s or 10^9 updates a second."""

    case: str
    rates: dict[str, float] = field(default_factory=dict)


def seconds(run: Run, reset: Run = lambda: None) -> float:
    """The median time between events around `run`, which are all queued before any is awaited."""

    def queue() -> tuple[torch.cuda.Event, torch.cuda.Event]:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        reset()
        start.record()
        run()
        end.record()
        return start, end

    def median(repeats: int) -> float:
        torch.cuda._sleep(HEAD_START_CYCLES)
        events = [queue() for _ in range(repeats)]
        torch.cuda.synchronize()
        return statistics.median(start.elapsed_time(end) for start, end in events) / 1e3

    warm_up = median(3)
    return warm_up if warm_up > SLOW_SECONDS else median(REPEATS)


def copy_bandwidth() -> float:
    """GB/s read plus written by a device-to-device copy of 2 GiB."""
    source = random((2**29,), "float32")
    target = torch.empty_like(source)
    return 2 * source.nbytes / seconds(lambda: target.copy_(source)) / 1e9


def random(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    kind = getattr(torch, dtype)
    if kind.is_floating_point or kind.is_complex:
        return torch.rand(shape, dtype=kind, device="cuda")
    return torch.randint(0, 128, shape, dtype=kind, device="cuda")


def shared(*tensors: torch.Tensor) -> tuple[list[unigpu.Array], list[cupy.ndarray]]:
    """The same memory as unigpu's arrays and as CuPy's."""
    return [unigpu.from_dlpack(t) for t in tensors], [cupy.from_dlpack(t) for t in tensors]


def require(correct: object, case: str, contender: str) -> None:
    if not correct:
        raise SystemExit(f"{case}: {contender} gave a wrong result")


@functools.cache
def user_sum(lhs: str, rhs: str) -> unigpu.ReductionOp:
    code = "lhs += rhs;"
    return unigpu.ReductionOp("user_sum", lhs=lhs, rhs=rhs, identity=0, apply=code, fold=code)
