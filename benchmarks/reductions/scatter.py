"""2^26 updates at int64 indices, in 10^9 updates a second. The bins are reset before each run."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

import cupy
import numpy as np
import torch
from gpu import Row, Run, random, require, seconds, shared, user_sum

import unigpu

UPDATES = 2**26
INDICES = [(256, False), (2**20, False), (2**20, True), (10007, False)]
CODE = {"sum": "lhs += rhs;", "max": "lhs = lhs < rhs ? rhs : lhs;"}


def measure(bin_count: int, ordered: bool, name: str, dtype: str, *, peers: bool = True) -> Row:
    row = Row(f"{name} f{dtype[5:]}, {bin_count} bins{', sorted' * ordered}")
    index = torch.randint(0, bin_count, (UPDATES,), device="cuda")
    index = index.sort().values if ordered else index
    values = random((UPDATES,), dtype)
    bins = values.new_zeros(bin_count)
    ours, cupys = shared(bins, index, values)
    code = CODE[name]
    user = unigpu.ReductionOp(f"user_{name}", lhs=dtype, identity=0, apply=code, fold=code)
    runs: dict[str, Run] = {
        "unigpu": partial(unigpu.reduction(name, dtype).scatter, *ours),
        "user's": partial(user.scatter, *ours),
    }
    if peers and name == "sum":
        runs["CuPy"] = partial(cupy.add.at, *cupys)
        runs["PyTorch"] = partial(bins.index_add_, 0, index, values)
    elif peers:
        runs["CuPy"] = partial(cupy.maximum.at, *cupys)
        runs["PyTorch"] = partial(bins.scatter_reduce_, 0, index, values, "amax")

    expected = bins.double().scatter_reduce(0, index, values.double(), name.replace("max", "amax"))
    for contender, run in runs.items():
        bins.zero_()
        run()
        # CuPy's atomic maximum of doubles is not exact.
        tolerance = 1e-3 if name == "sum" else 1e-6 * (contender == "CuPy")
        require(torch.allclose(bins.double(), expected, tolerance, 0), row.case, contender)
        row.rates[contender] = UPDATES / seconds(run, bins.zero_) / 1e9
    return row


def rows(*, peers: bool = True) -> Iterator[Row]:
    for indices, name, dtype in itertools.product(INDICES, CODE, ("float32", "float64")):
        yield measure(*indices, name, dtype, peers=peers)


def _deterministic(bin_count: int) -> Row:
    row, count = Row(f"deterministic, 2^24 into {bin_count} bins"), 2**24
    index, values = (
        torch.randint(0, bin_count, (count,), device="cuda"),
        random((count,), "float32"),
    )
    bins, expected = values.new_zeros(bin_count), np.zeros(bin_count, np.float32)
    ours, _ = shared(bins, index, values)
    np.add.at(expected, index.cpu().numpy(), values.cpu().numpy())

    def in_pytorch() -> None:
        torch.use_deterministic_algorithms(True)
        bins.index_add_(0, index, values)
        torch.use_deterministic_algorithms(False)

    runs: dict[str, Run] = {
        "unigpu": partial(unigpu.reduction("sum", "float32").scatter, *ours, deterministic=True),
        "user's": partial(user_sum("float32", "float32").scatter, *ours, deterministic=True),
        "PyTorch": in_pytorch,
    }
    for contender, run in runs.items():
        bins.zero_()
        run()
        error = 1e-4 * (contender == "PyTorch")
        require(np.allclose(bins.cpu().numpy(), expected, error, 0), row.case, contender)
        row.rates[contender] = count / seconds(run, bins.zero_) / 1e9
    return row


def _of_rows(width: int) -> Row:
    row, count = Row(f"rows of {width}, into 65536"), UPDATES // width
    index, values = (
        torch.randint(0, 2**16, (count,), device="cuda"),
        random((count, width), "float32"),
    )
    bins = values.new_zeros((2**16, width))
    ours, _ = shared(bins, index, values)
    runs: dict[str, Run] = {
        "unigpu": partial(unigpu.reduction("sum", "float32").scatter, *ours),
        "user's": partial(user_sum("float32", "float32").scatter, *ours),
        "PyTorch": partial(bins.index_add_, 0, index, values),
    }
    expected = bins.double().index_add(0, index, values.double())
    for contender, run in runs.items():
        bins.zero_()
        run()
        require(torch.allclose(bins.double(), expected, 1e-4, 0), row.case, contender)
        row.rates[contender] = values.numel() / seconds(run, bins.zero_) / 1e9
    return row


def other_rows() -> Iterator[Row]:
    yield from map(_deterministic, (256, 2**20))
    yield from map(_of_rows, (3, 64))
