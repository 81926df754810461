"""Time and memory at one size and at ten times that size.

    python benchmarks/scaling.py [--only TEXT] [--json FILE]

Time is the best of three runs. Memory is the peak of Python's heap, in a run of its own.
"""

import gc
import threading
import time
import tracemalloc
import uuid
from collections.abc import Callable
from functools import partial

import numpy as np
from host import Bench, Figures, N, Rows, X, main

import unigpu


class Scaling(Bench):
    def compile_kernels(self, count: int) -> None:
        # New names, since NVRTC's own cache looks past comments.
        kernel = "__global__ void k{0}_{1}(float* x) {{ x[threadIdx.x] *= {0}; }}\n"
        unique = uuid.uuid4().hex[:8]
        self.dev.compile("".join(kernel.format(number, unique) for number in range(count)))

    def hold_arrays(self, count: int) -> object:
        return [self.dev.empty(N, np.float32) for _ in range(count)]

    def hold_streams(self, count: int) -> object:
        streams = [self.dev.create_stream() for _ in range(count)]
        return streams, [self.dev.zeros(N, np.float32, stream=stream) for stream in streams]

    def queue_tasks(self, count: int) -> None:
        """All are queued before the first runs."""
        (x, y), gate = self.arrays(), threading.Event()

        @unigpu.stream_aware
        def step(stream: unigpu.Stream) -> None:
            self.kernel(1.0, x, y, N, grid=1, block=N, stream=stream)

        with unigpu.Executor(self.dev) as pool:
            last = pool.submit(gate.wait)
            for _ in range(count):
                last = pool.submit(step, after=[last])
            gate.set()
        np.testing.assert_array_equal(y.to_numpy(), X * count)

    def milliseconds(self, work: Callable[[int], object], count: int) -> float:
        gc.collect()
        self.dev.trim()
        start = time.perf_counter()
        work(count)
        self.dev.synchronize()
        return (time.perf_counter() - start) * 1000

    def peak_mib(self, work: Callable[[int], object], count: int) -> float:
        tracemalloc.start()
        self.milliseconds(work, count)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 2**20

    def grow(self, work: Callable[[int], object], count: int) -> Figures:
        figures = {}
        for factor in (1, 10):
            size = factor * count
            figures[f"{factor} x (ms)"] = min(self.milliseconds(work, size) for _ in range(3))
            figures[f"{factor} x (MiB)"] = self.peak_mib(work, size)
        return figures

    def rows(self) -> Rows:
        yield "a file of 30 kernels", partial(self.grow, self.compile_kernels, 30)
        yield "10,000 live arrays", partial(self.grow, self.hold_arrays, 10_000)
        yield "100 streams", partial(self.grow, self.hold_streams, 100)
        yield "1,000 queued tasks", partial(self.grow, self.queue_tasks, 1000)


if __name__ == "__main__":
    main(Scaling, __doc__)
