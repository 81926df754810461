"""Sums along axes. A rate counts the bytes read and written."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import cupy
import torch
from gpu import Row, Run, random, require, seconds, shared, user_sum

import unigpu

Case = tuple[tuple[int, ...], int | tuple[int, ...] | None]

MAIN: list[Case] = [
    ((16384, 16384), None),
    ((16384, 16384), 0),
    ((16384, 16384), 1),
    ((2**26, 4), 0),
    ((2**26, 4), 1),
]
NEIGHBOURS: list[Case] = [
    ((16383, 16385), 0),
    ((16383, 16385), 1),
    ((2**26, 3), 0),
    ((2**26, 3), 1),
    ((3, 2**26), 0),
    ((2**21, 100), 1),
    ((601, 601, 601), 1),
    ((601, 601, 601), (0, 2)),
]


def measure(case: Case, *, peers: bool = True) -> Row:
    shape, axis = case
    row = Row(f"f32 {' x '.join(map(str, shape))}, axis {axis}")
    x = random(shape, "float32")
    (ours,), (cupys,) = shared(x)
    runs: dict[str, Run] = {
        "unigpu": partial(unigpu.reduction("sum", "float32").reduce, ours, axis),
        "user's": partial(user_sum("float32", "float32").reduce, ours, axis),
    }
    if peers:
        runs |= {"CuPy": partial(cupy.sum, cupys, axis), "PyTorch": partial(torch.sum, x, axis)}
    expected = x.sum(axis, dtype=torch.float64)
    for contender, run in runs.items():
        found = torch.from_dlpack(run())
        require(torch.allclose(found.double(), expected, rtol=1e-3), row.case, contender)
        row.rates[contender] = (x.nbytes + found.nbytes) / seconds(run) / 1e9
    return row


def rows() -> Iterator[Row]:
    return map(measure, MAIN + NEIGHBOURS)
