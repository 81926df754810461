"""Running sums and sums of segments, of float32. A rate counts each array's bytes once."""

from __future__ import annotations

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from gpu import Row, Run, random, require, seconds, user_sum

import unigpu

SCANS = [
    ((2**28,), 0),
    ((16384, 16384), 0),
    ((16384, 16384), 1),
    ((2**23, 32), 1),
    ((2**22, 4), 0),
    ((2**28 - 3,), 0),
    ((16383, 16385), 0),
    ((16383, 16385), 1),
    ((2**23 + 1, 31), 1),
    ((2**23 - 1, 33), 1),
    ((2**22 + 1, 3), 0),
    ((2**22 - 1, 5), 0),
    ((2**23, 32), 0),
    ((2**26, 4), 1),
    ((601, 601, 601), 1),
]
COUNT = 2**28


@functools.cache
def _cub() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/cub.so", Path(__file__).with_name("cub.cu")
        flags = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(library)


def _in_cub(name: str, count: int, *tensors: torch.Tensor) -> Run:
    function = getattr(_cub(), name)
    function.restype = ctypes.c_size_t
    arguments = [*(ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors), count]
    nbytes = ctypes.c_size_t(function(None, ctypes.c_size_t(), *arguments))
    room = torch.empty(nbytes.value + 1, dtype=torch.uint8, device="cuda")
    return lambda: function(ctypes.c_void_p(room.data_ptr()), nbytes, *arguments)


def _operators() -> dict[str, unigpu.ReductionOp]:
    return {"unigpu": unigpu.reduction("sum", "float32"), "user's": user_sum("float32", "float32")}


def _measure(
    case: str, runs: dict[str, Run], out: torch.Tensor, expected: torch.Tensor, nbytes: int
) -> Row:
    """The values are -1, 0 and 1, so every order of summing is exact."""
    row = Row(case)
    for contender, run in runs.items():
        out.fill_(torch.nan)
        run()
        require(torch.equal(out, expected.float()), case, contender)
        row.rates[contender] = (nbytes + out.nbytes) / seconds(run) / 1e9
    return row


def values(shape: tuple[int, ...]) -> torch.Tensor:
    return random(shape, "float32").mul_(3).floor_().sub_(1)


def running_sums(x: torch.Tensor, axis: int) -> torch.Tensor:
    """PyTorch takes seconds along a long axis that is not the last."""
    if x.shape[axis] < 2**16:
        return x.cumsum(axis)
    return torch.stack(
        [line.contiguous().cumsum(0) for line in x.reshape(len(x), -1).T], 1
    ).view_as(x)


def _scan(shape: tuple[int, ...], axis: int) -> Row:
    x = values(shape)
    out = torch.empty_like(x)
    ours, result = unigpu.from_dlpack(x), unigpu.from_dlpack(out)
    runs: dict[str, Run] = {
        name: partial(op.scan, ours, axis, out=result) for name, op in _operators().items()
    }
    runs["PyTorch"] = partial(torch.cumsum, x, axis, out=out)
    if len(shape) == 1:
        runs["CUB"] = _in_cub("scan", x.numel(), x, out)
    case = f"{' x '.join(map(str, shape))}, axis {axis}"
    return _measure(case, runs, out, running_sums(x, axis), x.nbytes)


def segment_offsets(seed: int) -> dict[str, np.ndarray]:
    lengths = np.random.default_rng(seed).zipf(1.5, 2**20).clip(max=COUNT)
    ends = np.cumsum(lengths)
    return {
        "of 8": np.arange(0, COUNT + 1, 8),
        "of 1,000": np.append(np.arange(0, COUNT, 1000), COUNT),
        "of Zipf(1.5) lengths": np.concatenate([[0], ends[ends < COUNT], [COUNT]]),
    }


def segment_sums(x: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    return torch.cat([x.new_zeros(1), x.cumsum(0)])[offsets].diff()


def _segments(case: str, host_offsets: np.ndarray) -> Row:
    x, offsets = values((COUNT,)), torch.from_numpy(host_offsets).cuda()
    out = x.new_empty(len(offsets) - 1)
    ours, given, result = map(unigpu.from_dlpack, (x, offsets, out))
    runs: dict[str, Run] = {
        name: partial(op.reduce_segments, ours, given, out=result)
        for name, op in _operators().items()
    }
    runs["CUB"] = _in_cub("segments", len(out), x, out, offsets)
    return _measure(case, runs, out, segment_sums(x, offsets), x.nbytes + offsets.nbytes)


def scan_rows() -> Iterator[Row]:
    return (_scan(*case) for case in SCANS)


def segment_rows(seed: int) -> Iterator[Row]:
    return (_segments(*case) for case in segment_offsets(seed).items())
