"""What reductions cost besides their kernels' time: extra memory, and compiling on first use."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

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


def extra_bytes(device: unigpu.Device) -> Iterator[tuple[str, int]]:
    """How much more the pool holds after an operation on 1 GiB, with all else allocated before."""
    op = unigpu.reduction("sum", np.float32)
    x, y = (device.zeros((16384, 16384), np.float32) for _ in range(2))
    index = device.zeros(2**26, np.int64)
    work: dict[str, Callable[[], object]] = {
        "transposed apply": lambda: op.apply(y, x.T),
        "reduce, all": lambda: op.reduce(x, out=y[0, 0, ...]),
        "reduce, axis 0": lambda: op.reduce(x, 0, out=y[0]),
        "scatter, 256 bins": lambda: op.scatter(y[0, :256], index, x.reshape(-1)[: 2**26]),
        "scatter, 16384 bins": lambda: op.scatter(y[0], index, x.reshape(-1)[: 2**26]),
    }
    for name, run in work.items():
        run()
        device.synchronize()
        device.trim()
        before = device.memory_info().device.reserved_bytes
        run()
        device.synchronize()
        yield name, device.memory_info().device.reserved_bytes - before
