"""What reductions cost besides their kernels' time: memory, planning and compiling."""

from __future__ import annotations

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import drawn
import numpy as np

import unigpu

FIRST_USE = """
import time, numpy as np, unigpu
dev = unigpu.device()
x, y = (dev.zeros((1001, 1003), "{dtype}") for _ in range(2))
index = dev.zeros(x.size, np.int64)
dev.synchronize()
start = time.perf_counter()
op = unigpu.reduction("sum", "{dtype}")
{call}
dev.synchronize()
print(time.perf_counter() - start)
"""
CALLS = {
    "apply": "op.apply(y, x)",
    "transposed apply": "op.apply(y, x.reshape(1003, 1001).T)",
    "reduce": "op.reduce(x)",
    "scatter": "op.scatter(y[0], index, x.reshape(-1))",
    "deterministic scatter": "op.scatter(y[0], index, x.reshape(-1), deterministic=True)",
    "scan": "op.scan(x)",
    "reduce_segments": "op.reduce_segments(x, index[:9])",
}


def first_use_seconds() -> Iterator[tuple[str, float]]:
    """Each in a new process with an empty cache, so that loading the compiler is included."""
    for dtype in ("float32", "float16"):
        for name, call in CALLS.items():
            with tempfile.TemporaryDirectory() as cache:
                environment = os.environ | {"UNIGPU_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
                command = [sys.executable, "-c", FIRST_USE.format(dtype=dtype, call=call)]
                output = subprocess.check_output(command, env=environment)
            yield f"{name}, {dtype}", float(output)


def planning_seconds(device: unigpu.Device, seed: int) -> Iterator[tuple[str, list[float]]]:
    """How much longer a call takes the host with a new layout than with a known one. Each draw is
    tried at five alignments, which are planned apart, and the least counts."""
    memory = [device.empty(drawn.OPERAND_BYTES + 128, np.uint8) for _ in range(2)]

    def view(k: int, shape: list[int], dtype: str, offset: int) -> unigpu.Array:
        return memory[k][offset:].view(dtype)[: math.prod(shape)].reshape(tuple(shape))

    def call(work: str, draw: drawn.Draw, offset: int) -> Callable[[], object]:
        op, shape = unigpu.reduction(draw.operator, draw.dtype), list(draw.shape)
        x = view(0, shape, draw.dtype, offset)
        if work == "apply":
            stored = view(1, [shape[axis] for axis in draw.axes], draw.dtype, offset)
            return partial(op.apply, x, stored.transpose(tuple(np.argsort(draw.axes).tolist())))
        if work == "scan":
            return partial(op.scan, x, draw.axes[0], out=view(1, shape, draw.dtype, offset))
        kept = [extent for axis, extent in enumerate(shape) if axis not in draw.axes]
        return partial(op.reduce, x, draw.axes, out=view(1, kept, draw.dtype, offset))

    def extra(run: Callable[[], object]) -> float:
        device.synchronize()
        start = time.perf_counter()
        run()
        middle = time.perf_counter()
        run()
        return (middle - start) - (time.perf_counter() - middle)

    for work in ("apply", "reduce", "scan"):
        draws = (drawn.apply_draws if work == "apply" else drawn.reduce_draws)(seed)
        yield work, [min(extra(call(work, d, 16 * k)) for k in range(1, 6)) for d in draws]


def extra_bytes(device: unigpu.Device) -> Iterator[tuple[str, int]]:
    """How much more the pool holds after an operation on 1 GiB, with all else allocated before."""
    op = unigpu.reduction("sum", np.float32)
    x, y = (device.zeros((16384, 16384), np.float32) for _ in range(2))
    index = device.zeros(2**26, np.int64)
    odd = y.reshape(-1)[1:].reshape(16383, -1)
    work: dict[str, Callable[[], object]] = {
        "transposed apply": lambda: op.apply(y, x.T),
        "reduce, all": lambda: op.reduce(x, out=y[0, 0, ...]),
        "reduce, axis 0": lambda: op.reduce(x, 0, out=y[0]),
        "scatter, 256 bins": lambda: op.scatter(y[0, :256], index, x.reshape(-1)[: 2**26]),
        "scatter, 16384 bins": lambda: op.scatter(y[0], index, x.reshape(-1)[: 2**26]),
        "deterministic scatter of 2^26": lambda: op.scatter(
            y.reshape(-1), index, x.reshape(-1)[: 2**26], deterministic=True
        ),
        "scan": lambda: op.scan(x.reshape(-1), out=y.reshape(-1)),
        "scan, odd columns": lambda: op.scan(x.reshape(-1)[1:].reshape(16383, -1), out=odd),
        "reduce_segments": lambda: op.reduce_segments(x.reshape(-1), index[:16385], out=y[0]),
    }
    for name, run in work.items():
        run()
        device.synchronize()
        device.trim()
        before = device.memory_info().device.reserved_bytes
        run()
        device.synchronize()
        yield name, device.memory_info().device.reserved_bytes - before
