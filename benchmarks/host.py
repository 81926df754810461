"""The host's cost of launching, allocating and starting up, beside the peers that are installed.

    python benchmarks/host.py [--only TEXT] [--json FILE]

Contenders take turns in short batches, and a figure is the median batch. Every result is checked.
"""

import argparse
import contextlib
import ctypes
import importlib
import json
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import unigpu
from unigpu.testing.conformance.support import Latch

Figures = dict[str, float]
Rows = Iterator[tuple[str, Callable[[], Figures]]]
Contender = tuple[Callable[[], object], Callable[[], Any] | None]
"""A function that runs a batch, and one that reads its result."""

SAXPY = Path(__file__).with_name("saxpy.cu")
N = 256
X = np.arange(N, dtype=np.float32) % 7
BATCH = 200  # Short enough for the driver's queue, so that the device never holds the host back.

FIRST_RESULT = {
    "unigpu": """
import numpy as np, unigpu
dev = unigpu.device()
x, y = dev.asarray(np.ones(256, np.float32)), dev.asarray(np.zeros(256, np.float32))
dev.compile(SOURCE)["saxpy"](2.0, x, y, 256, grid=1, block=256)
print(y.to_numpy().sum())
""",
    "CuPy": """
import numpy as np, cupy
x, y = cupy.asarray(np.ones(256, np.float32)), cupy.asarray(np.zeros(256, np.float32))
cupy.RawKernel(SOURCE, "saxpy")((1,), (256,), (np.float32(2), x, y, np.int32(256)))
print(y.get().sum())
""",
}
IMPORT = """
import time, numpy
start = time.perf_counter()
{}
print((time.perf_counter() - start) * 1000)
"""


class Bench:
    def __init__(self) -> None:
        self.dev = unigpu.device()
        self.kernel = self.dev.compile(SAXPY)["saxpy"]
        self.cupy, self.torch, self.core = map(self.peer, ("cupy", "torch", "cuda.core"))

    def peer(self, name: str) -> Any:
        if self.dev.backend != "cuda":
            return None
        try:
            return importlib.import_module(name)
        except ImportError:
            print(f"{name} is not installed, so it is left out", file=sys.stderr)
            return None

    def race(self, contenders: dict[str, Contender], rounds: int = 101) -> Figures:
        """Microseconds a call. Each call that has a result must have added X to it."""
        times = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, (batch, _) in contenders.items():
                batch()  # So that no contender pays for the one before it, or gains from it.
                self.dev.synchronize()
                start = time.perf_counter()
                batch()
                times[name].append((time.perf_counter() - start) / BATCH * 1e6)
        self.dev.synchronize()
        for name, (_, read) in contenders.items():
            if read is not None:
                np.testing.assert_array_equal(read(), X * BATCH * 2 * rounds, err_msg=name)
        return {name: statistics.median(samples) for name, samples in times.items()}

    def arrays(self) -> tuple[unigpu.Array, unigpu.Array]:
        return self.dev.asarray(X), self.dev.zeros(N, np.float32)

    def tensors(self) -> tuple[Any, Any]:
        return self.torch.tensor(X, device="cuda"), self.torch.zeros(N, device="cuda")

    def our_launches(self, x: object, y: object) -> None:
        kernel = self.kernel
        for _ in range(BATCH):
            kernel(1.0, x, y, N, grid=1, block=N)

    def c_loop(self) -> Contender:
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "launch_loop.so")
            source = Path(__file__).with_name("launch_loop.c")
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
            loop = ctypes.CDLL(str(library)).launch_loop
        loop.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_int, ctypes.c_int]
        launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
        x, y = self.arrays()
        return lambda: loop(launch, self.kernel.handle, x.ptr, y.ptr, N, BATCH), y.to_numpy

    def cuda_core(self) -> Contender:
        core, (x, y) = self.core, self.arrays()
        device = core.Device(self.dev.index)
        device.set_current()
        options = core.ProgramOptions(arch=self.dev.target.partition(":")[2])
        code = core.Program(SAXPY.read_text(), "c++", options).compile("cubin")
        kernel, config = code.get_kernel("saxpy"), core.LaunchConfig(grid=1, block=N)
        stream, a, n = device.default_stream, np.float32(1), np.int32(N)

        def batch(
            launch: Any = core.launch,
            x_address: int = x.ptr,
            y_address: int = y.ptr,
            keep: object = (x, code),
        ) -> None:
            for _ in range(BATCH):
                launch(stream, config, kernel, a, x_address, y_address, n)

        return batch, y.to_numpy

    def launch(self) -> Figures:
        (x, y), (u, v) = self.arrays(), self.arrays()

        def named(kernel: Any = self.kernel, stream: Any = self.dev.default_stream) -> None:
            for _ in range(BATCH):
                kernel(1.0, u, v, N, grid=1, block=N, stream=stream)

        contenders = {"unigpu": (lambda: self.our_launches(x, y), y.to_numpy)}
        contenders["with stream="] = named, v.to_numpy
        if self.dev.backend == "cuda":
            from cuda.bindings import driver

            # The C loop needs a current context, as any program that uses the driver has.
            driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(self.dev.index)[1])
            contenders["C loop"] = self.c_loop()
        if self.core:
            contenders["cuda.core"] = self.cuda_core()
        if self.cupy:
            raw = self.cupy.RawKernel(SAXPY.read_text(), "saxpy")
            arguments = np.float32(1), self.cupy.asarray(X), self.cupy.zeros(N, "f"), np.int32(N)

            def batch() -> None:
                for _ in range(BATCH):
                    raw((1,), (N,), arguments)

            contenders["CuPy"] = batch, arguments[2].get
        return self.race(contenders)

    def launch_with_no_current_context(self) -> Figures:
        from cuda.bindings import driver

        x, y = self.arrays()
        current = driver.cuCtxGetCurrent()[1]
        driver.cuCtxSetCurrent(0)
        try:
            return self.race({"unigpu": (lambda: self.our_launches(x, y), y.to_numpy)})
        finally:
            driver.cuCtxSetCurrent(current)

    def launch_with_tensors(self) -> Figures:
        (x, y), (u, v) = self.tensors(), self.tensors()
        raw, a, n = self.cupy.RawKernel(SAXPY.read_text(), "saxpy"), np.float32(1), np.int32(N)

        def cupy_batch() -> None:  # Bare addresses are CuPy's quickest way to take tensors.
            for _ in range(BATCH):
                raw((1,), (N,), (a, u.data_ptr(), v.data_ptr(), n))

        ours = lambda: self.our_launches(x, y), y.cpu
        return self.race({"unigpu": ours, "CuPy": (cupy_batch, v.cpu)})

    def small_apply(self) -> Figures:
        op, (x, y) = unigpu.reduction("sum", np.float32), self.arrays()

        def batch() -> None:
            for _ in range(BATCH):
                op.apply(y, x)

        contenders = {"unigpu": (batch, y.to_numpy)}
        if self.torch:
            u, v = self.tensors()

            def torch_batch() -> None:
                for _ in range(BATCH):
                    v.add_(u)

            contenders["PyTorch"] = torch_batch, v.cpu
        return self.race(contenders)

    def allocate(self) -> Figures:
        def contender(empty: Callable[..., Any], dtype: object, **options: object) -> Contender:
            def batch() -> None:
                for _ in range(BATCH):
                    empty(1024, dtype=dtype, **options)

            if empty(1024, dtype=dtype, **options).nbytes != 4096:
                raise AssertionError("the array has the wrong size")
            return batch, None

        contenders = {"unigpu": contender(self.dev.empty, np.float32)}
        if self.cupy:
            contenders["CuPy"] = contender(self.cupy.empty, np.float32)
        if torch := self.torch:
            contenders["PyTorch"] = contender(torch.empty, torch.float32, device=torch.device(0))
        return self.race(contenders)

    def launch_and_wait(self) -> Figures:
        def contender(wait: Callable[[], None]) -> Contender:
            (x, y), kernel = self.arrays(), self.kernel

            def batch() -> None:
                for _ in range(BATCH):
                    kernel(1.0, x, y, N, grid=1, block=N)
                    wait()

            return batch, y.to_numpy

        def cupy_contender(wait: Callable[[], None]) -> Contender:
            raw = self.cupy.RawKernel(SAXPY.read_text(), "saxpy")
            arguments = np.float32(1), self.cupy.asarray(X), self.cupy.zeros(N, "f"), np.int32(N)

            def batch() -> None:
                for _ in range(BATCH):
                    raw((1,), (N,), arguments)
                    wait()

            return batch, arguments[2].get

        waits = {"stream": self.dev.default_stream.synchronize, "device": self.dev.synchronize}
        contenders = {name: contender(wait) for name, wait in waits.items()}
        if cupy := self.cupy:
            contenders["CuPy, stream"] = cupy_contender(cupy.cuda.Stream.null.synchronize)
            contenders["CuPy, device"] = cupy_contender(cupy.cuda.Device().synchronize)
        return self.race(contenders, rounds=41)

    def interrupt(self) -> Figures:
        """Milliseconds from a signal to the exception, the worst of five."""
        stream, delays = self.dev.create_stream(), {}
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for name, wait in (("stream", stream.synchronize), ("device", self.dev.synchronize)):
            with Latch(stream):
                for _ in range(5):
                    due = time.perf_counter() + 0.02
                    with contextlib.suppress(KeyboardInterrupt):
                        signal.setitimer(signal.ITIMER_REAL, 0.02)
                        wait()
                    delays[name] = max(delays.get(name, 0), (time.perf_counter() - due) * 1000)
        return delays

    def million(self) -> Figures:
        """The growth of memory, in MiB, between the first tenth of the loop and its end."""
        dev, kernel, (x, y) = self.dev, self.kernel, self.arrays()
        marks = []
        for tenth in range(10):
            for _ in range(100_000):
                kernel(1.0, x, dev.empty(1024, np.float32), 0, grid=1, block=1)
            kernel(1.0, x, y, N, grid=1, block=N)
            if tenth in (0, 9):
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                pool = dev.memory_info().device.reserved_bytes
                marks.append(np.array([pages * resource.getpagesize(), pool]) / 2**20)
        np.testing.assert_array_equal(y.to_numpy(), 10 * X)
        host, device = marks[1] - marks[0]
        return {"host": host, "device": device, "device in all": marks[1][1]}

    def import_time(self) -> Figures:
        """Public names load on first use, so the second figure has what a launch needs."""
        statements = {"unigpu": "import unigpu", "with `device`": "from unigpu import device"}
        return {
            name: statistics.median(float(python(IMPORT.format(statement))) for _ in range(5))
            for name, statement in statements.items()
        }

    def first_result(self) -> Figures:
        times = {name: [] for name in FIRST_RESULT if name == "unigpu" or self.cupy}
        for _ in range(4):  # The first round fills the caches.
            for name, samples in times.items():
                start = time.perf_counter()
                printed = python(f"SOURCE = {SAXPY.read_text()!r}\n{FIRST_RESULT[name]}")
                samples.append((time.perf_counter() - start) * 1000)
                np.testing.assert_equal(float(printed), 512)
        return {name: statistics.median(samples[1:]) for name, samples in times.items()}

    def rows(self) -> Rows:
        yield "checked launch, 4 arguments (us)", self.launch
        if self.dev.backend == "cuda":
            yield "the same, no context current (us)", self.launch_with_no_current_context
        if self.torch and self.cupy:
            yield "launch with two PyTorch tensors (us)", self.launch_with_tensors
        yield "launch and wait (us)", self.launch_and_wait
        yield "allocate and drop 4 KiB (us)", self.allocate
        yield "10^6 launches and allocations (MiB grown)", self.million
        yield "Ctrl-C during a wait (ms)", self.interrupt
        yield "import, after numpy (ms)", self.import_time
        yield "small y += x (us)", self.small_apply
        yield "process start to first result (ms)", self.first_result


def python(source: str) -> str:
    command = [sys.executable, "-c", source]
    # An installed package has its bytecode, so a checkout must be allowed to keep its own.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def main(bench_type: type[Bench], description: str) -> None:
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the figures")
    parser.add_argument("--only", default="", metavar="TEXT", help="only rows that hold this text")
    options = parser.parse_args()
    bench, results = bench_type(), {}
    print(f"{bench.dev.name} ({bench.dev.target})")
    for title, measure in bench.rows():
        if options.only in title:
            results[title] = measure()
            figures = ", ".join(f"{name} {value:.2f}" for name, value in results[title].items())
            print(f"{title:44}{figures}", flush=True)
    if options.json:
        options.json.write_text(json.dumps({"device": bench.dev.name, "rows": results}, indent=1))


if __name__ == "__main__":
    main(Bench, __doc__)
