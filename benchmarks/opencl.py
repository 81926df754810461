"""Kernels on one core of `cpu`, beside PoCL where pyopencl finds it.

    python benchmarks/opencl.py

The two take turns. A time is the process's least CPU time for a launch and the download of its
result, and every result is checked.
"""

import importlib
import importlib.util
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import unigpu

SOURCE = Path(__file__).with_name("waiting.cu")
SIDE, ROUNDS = 256, 15
DATA = np.random.default_rng(0).integers(0, 4, (SIDE, SIDE)).astype(np.float32)
BLOCKS = DATA.reshape(-1, 256)
# Each kernel finds the one before's output in its array, so neighbours' answers must differ.
EXPECTED = {
    "scale": 2 * DATA,
    "tiled_square": DATA @ DATA,
    "tree_sum": BLOCKS.sum(1),
    "block_scan": BLOCKS.cumsum(1),
    "shuffle_sum": BLOCKS.sum(1),
}

Run = Callable[[str], np.ndarray]


def on_unigpu() -> Run:
    device = unigpu.device("cpu")
    module, data, out = device.compile(SOURCE), device.asarray(DATA), device.asarray(DATA)

    def run(name: str) -> np.ndarray:
        module[name](data, out, SIDE, grid=len(BLOCKS), block=256)
        return out.to_numpy()

    return run


def on_pocl() -> Run:
    cl = importlib.import_module("pyopencl")
    (platform,) = (each for each in cl.get_platforms() if "Portable" in each.name)
    print(platform.version)
    context = cl.Context(platform.get_devices(cl.device_type.CPU))
    queue, program = cl.CommandQueue(context), cl.Program(context, SOURCE.read_text()).build()
    kernels = {name: cl.Kernel(program, name) for name in EXPECTED}
    data, out = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=DATA) for _ in range(2))

    def run(name: str) -> np.ndarray:
        kernels[name](queue, (DATA.size,), (256,), data, out, np.int32(SIDE))
        cl.enqueue_copy(queue, result := np.empty_like(DATA), out)
        return result

    return run


def milliseconds(run: Run, name: str) -> float:
    start = time.process_time()
    result = run(name)
    elapsed, expected = time.process_time() - start, EXPECTED[name].ravel()
    np.testing.assert_array_equal(result.ravel()[: expected.size], expected)
    return 1e3 * elapsed


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["POCL_CPU_MAX_CU_COUNT"] = "1"
    runs = {"cpu": on_unigpu()}
    if importlib.util.find_spec("pyopencl"):
        runs["PoCL"] = on_pocl()
    else:
        print("PoCL is left out: pyopencl is not installed")
    print(f"{'ms':14}", *(f"{who:>8}" for who in runs))
    for name in EXPECTED:
        rounds = [[milliseconds(run, name) for run in runs.values()] for _ in range(ROUNDS)]
        print(f"{name:14}", *(f"{least:8.2f}" for least in np.min(rounds, 0)))


if __name__ == "__main__":
    main()
