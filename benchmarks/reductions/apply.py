"""`lhs += rhs` on many layouts. A rate counts lhs read and written once, and rhs read once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from gpu import Row, Run, random, require, seconds, shared, user_sum

import unigpu

View = Callable[[torch.Tensor], torch.Tensor]


def whole(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


class Case(NamedTuple):
    name: str
    dtype: str
    left_shape: tuple[int, ...]
    right_shape: tuple[int, ...]
    left: View = whole
    right: View = whole
    right_dtype: str | None = None


def contiguous(name: str, dtype: str, count: int) -> Case:
    return Case(name, dtype, (count,), (count,))


def shifted(name: str, dtype: str, count: int) -> Case:
    return Case(name, dtype, (count,), (count,), lambda a: a[1:], lambda b: b[:-1])


def interior(name: str, dtype: str, side: int) -> Case:
    views = [lambda a: a[1:-1, 1:-1, 1:-1]] * 2
    return Case(name, dtype, (side + 2,) * 3, (side + 2,) * 3, *views)


def permuted(name: str, dtype: str, shape: tuple[int, ...], axes: tuple[int, ...] = (1, 0)) -> Case:
    stored = tuple(shape[axes.index(axis)] for axis in range(len(shape)))
    return Case(name, dtype, shape, stored, right=lambda b: b.permute(axes))


MAIN = [
    contiguous("contiguous f32, 2^28", "float32", 2**28),
    contiguous("contiguous f64, 2^27", "float64", 2**27),
    contiguous("contiguous f16, 2^29", "float16", 2**29),
    contiguous("contiguous u8, 2^30", "uint8", 2**30),
    shifted("f32 a[1:] += b[:-1], 2^28", "float32", 2**28),
    interior("f64 interior, 512^3", "float64", 512),
    interior("f32 interior, 640^3", "float32", 640),
    permuted("transposed f32, 16384^2", "float32", (16384, 16384)),
    permuted("transposed f64, 12001 x 11003", "float64", (12001, 11003)),
    permuted("transposed f16, 16384 x 32768", "float16", (16384, 32768)),
    permuted("transposed u8, 32768^2", "uint8", (32768, 32768)),
    permuted("f64 512^3, axes (2, 1, 0)", "float64", (512,) * 3, (2, 1, 0)),
    permuted("f32 640^3, axes (0, 2, 1)", "float32", (640,) * 3, (0, 2, 1)),
    permuted("transposed f32, 3 x 2^26", "float32", (3, 2**26)),
    permuted("transposed c128, 8192^2", "complex128", (8192, 8192)),
    Case("f64 += f32, 2^27", "float64", (2**27,), (2**27,), right_dtype="float32"),
]
NEIGHBOURS = [
    shifted("u8 a[1:] += b[:-1], 2^30", "uint8", 2**30),
    interior("f16 interior, 801^3", "float16", 801),
    permuted("transposed f32, 16383 x 16385", "float32", (16383, 16385)),
    permuted("transposed f16, 20001 x 20003", "float16", (20001, 20003)),
    permuted("transposed u8, 30001 x 30003", "uint8", (30001, 30003)),
    permuted("transposed f32, 2^26 x 3", "float32", (2**26, 3)),
    permuted("transposed u8, 2^28 x 3", "uint8", (2**28, 3)),
    permuted("transposed f32, 24 x 2^23", "float32", (24, 2**23)),
    permuted("transposed f32, 2^23 x 24", "float32", (2**23, 24)),
    permuted("f32 2^14 x 100 x 100, axes (0, 2, 1)", "float32", (2**14, 100, 100), (0, 2, 1)),
    permuted("f32 2^22 x 5 x 7, axes (0, 2, 1)", "float32", (2**22, 5, 7), (0, 2, 1)),
    permuted("f32 601^3, axes (1, 2, 0)", "float32", (601,) * 3, (1, 2, 0)),
    permuted("f32 601^3, axes (1, 0, 2)", "float32", (601,) * 3, (1, 0, 2)),
    permuted("f32 24^6, axes reversed", "float32", (24,) * 6, (5, 4, 3, 2, 1, 0)),
]
ATOMIC = [MAIN[0], MAIN[1], MAIN[7], MAIN[8]]


def add(lhs: torch.Tensor, rhs: torch.Tensor) -> None:
    lhs.add_(rhs)


def measure(case: Case, *, peers: bool, compiled: bool, exclusive: bool = True) -> Row:
    right_dtype = case.right_dtype or case.dtype
    lhs = case.left(random(case.left_shape, case.dtype))
    rhs = case.right(random(case.right_shape, right_dtype))
    ours, cupys = shared(lhs, rhs)
    built_in = unigpu.reduction("sum", case.dtype, rhs=right_dtype)
    runs: dict[str, Run] = {
        "unigpu": partial(built_in.apply, *ours, exclusive=exclusive),
        "user's": partial(user_sum(case.dtype, right_dtype).apply, *ours, exclusive=exclusive),
    }
    if peers:
        runs["CuPy"] = partial(cupys[0].__iadd__, cupys[1])
        runs["PyTorch"] = partial(add, lhs, rhs)
    if compiled:
        torch.compiler.reset()
        runs["torch.compile"] = partial(torch.compile(add, dynamic=False), lhs, rhs)

    row = Row(case.name)
    nbytes = lhs.numel() * (2 * lhs.itemsize + rhs.itemsize)
    for contender, run in runs.items():
        expected = lhs + rhs
        run()
        require(torch.equal(lhs, expected), case.name, contender)
        del expected
        row.rates[contender] = nbytes / seconds(run) / 1e9
    return row


def main_rows(compiled: bool) -> Iterator[Row]:
    return (measure(case, peers=True, compiled=compiled) for case in MAIN)


def neighbour_rows() -> Iterator[Row]:
    return (measure(case, peers=True, compiled=False) for case in NEIGHBOURS)


def atomic_rows() -> Iterator[Row]:
    return (measure(case, peers=False, compiled=False, exclusive=False) for case in ATOMIC)
