"""Layouts drawn at random, with 512 MiB in each operand.

Each axis gets a random weight, and the extent that gives it that share of the logarithm of the
element count.
"""

from __future__ import annotations

import math
import random as draws
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from gpu import Row, random, require, seconds, user_sum

import unigpu

OPERAND_BYTES = 512 << 20
APPLY_DTYPES = ["uint8", "float16", "float32", "float32", "float64", "float64", "complex128"]
REDUCE_DTYPES = ["float16", "float32", "float32", "float64"]


class Draw(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    """The order in which the source stores them, or those that are folded."""
    operator: str = "sum"

    def __str__(self) -> str:
        return f"{self.operator} {self.dtype} {self.shape} {self.axes}"


def _shape(rng: draws.Random, dtype: str, rank: int) -> tuple[int, ...]:
    count = OPERAND_BYTES // getattr(torch, dtype).itemsize
    weights = [rng.expovariate(1) + 0.15 for _ in range(rank)]
    shape = [max(2, round(count ** (weight / sum(weights)))) for weight in weights]
    longest = shape.index(max(shape))
    shape[longest] = count // (math.prod(shape) // shape[longest])
    return tuple(shape)


def apply_draws(seed: int, count: int = 80) -> Iterator[Draw]:
    rng = draws.Random(seed)
    for _ in range(count):
        dtype, order = rng.choice(APPLY_DTYPES), list(range(rng.randint(2, 6)))
        while order == sorted(order):
            rng.shuffle(order)
        yield Draw(dtype, _shape(rng, dtype, len(order)), tuple(order))


def reduce_draws(seed: int, count: int = 60) -> Iterator[Draw]:
    rng = draws.Random(seed)
    for _ in range(count):
        dtype, rank = rng.choice(REDUCE_DTYPES), rng.randint(2, 5)
        axes = tuple(sorted(rng.sample(range(rank), rng.randint(1, rank - 1))))
        yield Draw(dtype, _shape(rng, dtype, rank), axes, rng.choice(["sum", "max"]))


def operands(draw: Draw) -> tuple[torch.Tensor, torch.Tensor]:
    stored = random(tuple(draw.shape[axis] for axis in draw.axes), draw.dtype)
    back = [draw.axes.index(axis) for axis in range(len(draw.axes))]
    return random(draw.shape, draw.dtype), stored.permute(back)


def _update(draw: Draw, *, copies: bool) -> Row:
    lhs, rhs = operands(draw)
    left, right = unigpu.from_dlpack(lhs), unigpu.from_dlpack(rhs)
    runs = {"unigpu": partial(left.copy_from, right), "PyTorch": partial(lhs.copy_, rhs)}
    if not copies:
        runs = {
            "unigpu": partial(unigpu.reduction("sum", draw.dtype).apply, left, right),
            "user's": partial(user_sum(draw.dtype, draw.dtype).apply, left, right),
            "PyTorch": partial(lhs.add_, rhs),
        }
    row = Row(str(draw))
    for contender, run in runs.items():
        expected = rhs if copies else lhs + rhs
        run()
        require(torch.equal(lhs, expected), row.case, contender)
        row.rates[contender] = (2 if copies else 3) * lhs.nbytes / seconds(run) / 1e9
    return row


def _reduce(draw: Draw) -> Row:
    # Around zero, so that no sum of float16 overflows.
    x, row = random(draw.shape, draw.dtype).sub_(0.5), Row(str(draw))
    theirs = torch.sum if draw.operator == "sum" else torch.amax
    ours = unigpu.reduction(draw.operator, draw.dtype).reduce
    runs = {
        "unigpu": partial(ours, unigpu.from_dlpack(x), draw.axes),
        "PyTorch": partial(theirs, x, draw.axes),
    }
    expected = theirs(x.double(), draw.axes)
    epsilons = 2 if draw.dtype == "float16" else 64
    error = epsilons * torch.finfo(x.dtype).eps * (draw.operator == "sum")
    spread = math.sqrt(x.numel() / expected.numel())
    for contender, run in runs.items():
        found = torch.from_dlpack(run())
        require(
            torch.allclose(found.double(), expected, error, error * spread), row.case, contender
        )
        row.rates[contender] = (x.nbytes + found.nbytes) / seconds(run) / 1e9
    return row


def apply_rows(seed: int) -> Iterator[Row]:
    return (_update(draw, copies=False) for draw in apply_draws(seed))


def copy_rows(seed: int) -> Iterator[Row]:
    return (_update(draw, copies=True) for draw in apply_draws(seed))


def reduce_rows(seed: int) -> Iterator[Row]:
    return map(_reduce, reduce_draws(seed))
