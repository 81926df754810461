"""cpu and cpu+check beside Numba's CUDA simulator, and a user's kernel on cuda beside CuPy.

    python benchmarks/simulators.py [--json FILE]

All contenders of a case run the same size, which for the simulators is as much as Numba's can do
in a few seconds. A simulator's time runs from the launch to the end of the wait; a GPU's is taken
between events. Compiling is left out, and every result is checked.
"""

import argparse
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import unigpu

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
TILE = 16


class Case(NamedTuple):
    name: str
    size: int
    arguments: tuple
    output: int
    """The position of the argument that the kernel writes."""
    expected: np.ndarray
    grid: tuple
    block: tuple

    @property
    def source(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.cu")

    def upload(self, asarray: Callable[[np.ndarray], Any]) -> list[Any]:
        return [asarray(a) if isinstance(a, np.ndarray) else a for a in self.arguments]


def whole_numbers(shape: int | tuple[int, int], seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 4, shape).astype(np.float32)


def saxpy(n: int) -> Case:
    x, y = whole_numbers(n, 0), whole_numbers(n, 1)
    return Case("saxpy", n, (np.float32(2), x, y, np.int32(n)), 2, 2 * x + y, (n // 256,), (256,))


def matmul(n: int) -> Case:
    a, b = whole_numbers((n, n), 0), whole_numbers((n, n), 1)
    arguments = (a, b, np.zeros_like(a), np.int32(n))
    return Case("matmul", n, arguments, 2, a @ b, (n // TILE,) * 2, (TILE, TILE))


def peer(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        print(f"{name} is not installed, so it is left out", file=sys.stderr)
        return None


def checked_launcher(dev: unigpu.Device, case: Case) -> Callable[[], None]:
    """A function that launches the case, which has run once and given the right result."""
    kernel, arguments = dev.compile(case.source)[case.name], case.upload(dev.asarray)

    def launch() -> None:
        kernel(*arguments, grid=case.grid, block=case.block)

    launch()
    np.testing.assert_array_equal(arguments[case.output].to_numpy(), case.expected)
    return launch


def time_unigpu(spec: str, case: Case) -> float:
    dev = unigpu.device(spec)
    launch, seconds = checked_launcher(dev, case), []
    for _ in range(21):
        start = time.perf_counter()
        launch()
        dev.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def time_numba(simulator: Any, case: Case) -> float:
    # The simulator gives each thread its indices by replacing the global that is named `cuda`.
    global cuda
    cuda = simulator

    def saxpy(a: float, x: np.ndarray, y: np.ndarray, n: int) -> None:
        i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if i < n:
            y[i] += a * x[i]

    def matmul(a: np.ndarray, b: np.ndarray, c: np.ndarray, n: int) -> None:
        a_tile = cuda.shared.array((TILE, TILE), np.float32)
        b_tile = cuda.shared.array((TILE, TILE), np.float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        row, column = cuda.blockIdx.y * TILE + y, cuda.blockIdx.x * TILE + x
        total = np.float32(0)
        for start in range(0, n, TILE):
            a_tile[y, x] = a[row, start + x]
            b_tile[y, x] = b[start + y, column]
            cuda.syncthreads()
            for k in range(TILE):
                total += a_tile[y, k] * b_tile[k, x]
            cuda.syncthreads()
        c[row, column] = total

    kernel = cuda.jit({"saxpy": saxpy, "matmul": matmul}[case.name])
    arguments = case.upload(cuda.to_device)
    start = time.perf_counter()
    kernel[case.grid, case.block](*arguments)
    seconds = time.perf_counter() - start
    np.testing.assert_array_equal(arguments[case.output].copy_to_host(), case.expected)
    return seconds


def compare_simulators(simulator: Any, case: Case) -> dict[str, float]:
    seconds = {spec: time_unigpu(spec, case) for spec in ("cpu", "cpu+check")}
    if simulator:
        seconds["Numba's simulator"] = time_numba(simulator, case)
    return seconds


def compare_on_gpu(dev: unigpu.Device, cupy: Any, case: Case) -> dict[str, float]:
    """The two take turns on the same stream and the same arrays."""
    ours, theirs = (
        dev.compile(case.source)[case.name],
        cupy.RawKernel(case.source.read_text(), case.name),
    )
    arguments = case.upload(cupy.asarray)
    shared = [dev.asarray(a) if isinstance(a, cupy.ndarray) else a for a in arguments]
    launches = {
        "cuda": lambda: ours(*shared, grid=case.grid, block=case.block),
        "CuPy": lambda: theirs(case.grid, case.block, tuple(arguments)),
    }
    for launch in launches.values():
        arguments[case.output].set(case.arguments[case.output])
        launch()
        np.testing.assert_array_equal(arguments[case.output].get(), case.expected)
    seconds = {name: [] for name in launches}
    for _ in range(21):
        for name, launch in launches.items():
            launch()  # Keeps the device busy while the timed launches are queued.
            start = dev.default_stream.record(timing=True)
            for _ in range(5):
                launch()
            end = dev.default_stream.record(timing=True)
            seconds[name].append(end.elapsed_ms(since=start) / 5e3)
    return {name: statistics.median(values) for name, values in seconds.items()}


def show(case: Case, seconds: dict[str, float]) -> dict[str, object]:
    """Each time, and how many times as fast as the last contender it is."""
    print(f"{case.name}, n = {case.size}")
    *_, (last, baseline) = seconds.items()
    for name, value in seconds.items():
        print(f"  {name:20}{value * 1e3:12.3f} ms{baseline / value:12,.3f} x {last}", flush=True)
    return {"case": case.name, "size": case.size, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the figures")
    options = parser.parse_args()

    cpu = unigpu.device("cpu")
    machines = [f"{cpu.name}, {cpu.properties.multiprocessor_count} cores"]
    print(machines[0])
    simulator = peer("numba.cuda")
    rows = [show(case, compare_simulators(simulator, case)) for case in (saxpy(2**14), matmul(48))]
    if unigpu.probe()["cuda"].state == "available" and (cupy := peer("cupy")):
        dev = unigpu.device("cuda")
        machines.append(dev.name)
        print(dev.name)
        rows += [
            show(case, compare_on_gpu(dev, cupy, case)) for case in (saxpy(2**25), matmul(2048))
        ]
    if options.json:
        options.json.write_text(json.dumps({"machines": machines, "rows": rows}, indent=1))


if __name__ == "__main__":
    main()
