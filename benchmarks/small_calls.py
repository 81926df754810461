"""Whole calls on small arrays, and graphs, beside the peers that are installed.

    python benchmarks/small_calls.py [--only TEXT] [--json FILE]

Contenders take turns in batches, each of which ends with a wait for the device, and a figure is
the median batch. Every result is checked.
"""

import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from host import BATCH, SAXPY, Bench, Figures, Rows, main

import unigpu

N = 4096
VALUES = np.arange(N, dtype=np.float32) % 7
ROUNDS = 41

Call = tuple[Callable[[], Any], Callable[[Any], Any]]
"""One call, and what reads its result, given what the call returned."""


class SmallCalls(Bench):
    def __init__(self) -> None:
        super().__init__()
        self.total = unigpu.reduction("sum", np.float32)

    def compare(self, calls: dict[str, Call], expected: Any, batch: int = BATCH) -> Figures:
        """Microseconds a call. The first call of each must give `expected`."""
        times = {name: [] for name in calls}
        for name, (call, read) in calls.items():
            np.testing.assert_array_equal(read(call()), expected, err_msg=name)
        for _ in range(ROUNDS):
            for name, (call, _) in calls.items():
                for _ in range(2):  # The first batch pays for what the last contender left.
                    start = time.perf_counter()
                    for _ in range(batch):
                        call()
                    self.dev.synchronize()
                times[name].append((time.perf_counter() - start) / batch * 1e6)
        return {name: statistics.median(samples) for name, samples in times.items()}

    def beside_torch(self, ours: Callable, theirs: Callable, hosts: list, expected: Any) -> Figures:
        """Each makes a call out of its arrays. The result is what that returns, or the first."""

        def contender(make: Callable, arrays: list, read: Callable) -> Call:
            def result(returned: Any) -> Any:
                found = arrays[0] if returned is None else returned
                return found if isinstance(found, float) else read(found)

            return make(*arrays), result

        calls = {"unigpu": contender(ours, [*map(self.dev.asarray, hosts)], unigpu.Array.to_numpy)}
        if torch := self.torch:
            tensors = [torch.tensor(host, device="cuda") for host in hosts]
            calls["PyTorch"] = contender(theirs, tensors, torch.Tensor.cpu)
        return self.compare(calls, expected)

    def reduce(self) -> Figures:
        host = np.tile(VALUES, 16)
        ours, theirs = lambda x: lambda: self.total.reduce(x), lambda x: lambda: x.sum()
        return self.beside_torch(ours, theirs, [host], host.sum())

    def scatter(self) -> Figures:
        index = np.random.default_rng(0).integers(0, 256, N)
        return self.beside_torch(
            lambda bins, i, x: lambda: self.total.scatter(bins, i, x),
            lambda bins, i, x: lambda: bins.index_add_(0, i, x),
            [np.zeros(256, np.float32), index, VALUES],
            np.bincount(index, VALUES),
        )

    def copy(self) -> Figures:
        ours, theirs = lambda y, x: lambda: y.copy_from(x), lambda y, x: lambda: y.copy_(x)
        return self.beside_torch(ours, theirs, [0 * VALUES, VALUES], VALUES)

    def transposed_copy(self) -> Figures:
        def ours(y: unigpu.Array, x: unigpu.Array) -> Callable:
            return lambda turned=x.T: y.copy_from(turned)

        def theirs(y: Any, x: Any) -> Callable:
            return lambda turned=x.T: y.copy_(turned)

        square = VALUES.reshape(64, 64)
        return self.beside_torch(ours, theirs, [0 * square, square], square.T)

    def fill(self, dtype: type) -> Figures:
        ours, theirs = lambda y: lambda: y.fill(1.5), lambda y: lambda: y.fill_(1.5)
        return self.beside_torch(ours, theirs, [np.zeros(N, dtype)], np.full(N, 1.5))

    def zeros(self) -> Figures:
        def theirs() -> Callable:
            torch, where = self.torch, self.torch.device(0)
            return lambda: torch.zeros(N, dtype=torch.float32, device=where)

        return self.beside_torch(lambda: lambda: self.dev.zeros(N, np.float32), theirs, [], 0)

    def apply_on_slices(self) -> Figures:
        def theirs(y: Any, x: Any) -> Callable:
            def call() -> None:
                y[1:].add_(x[:-1])

            return call

        ours = lambda y, x: lambda: self.total.apply(y[1:], x[:-1])  # noqa: E731
        return self.beside_torch(ours, theirs, [0 * VALUES, VALUES], np.r_[0, VALUES[:-1]])

    def sum_on_host(self) -> Figures:
        ours = lambda x: lambda: self.total.reduce(x).item()  # noqa: E731
        return self.beside_torch(ours, lambda x: lambda: x.sum().item(), [VALUES], VALUES.sum())

    def upload(self) -> Figures:
        calls = {"unigpu": (lambda: self.dev.asarray(VALUES), unigpu.Array.to_numpy)}
        if cupy := self.cupy:
            calls["CuPy"] = lambda: cupy.asarray(VALUES), cupy.asnumpy
        return self.compare(calls, VALUES)

    def launch_on_cupy_arrays(self) -> Figures:
        cupy, kernel = self.cupy, self.kernel
        raw, a, n = cupy.RawKernel(SAXPY.read_text(), "saxpy"), np.float32(1), np.int32(N)
        x, y, z = cupy.asarray(VALUES), cupy.zeros(N, "f"), cupy.zeros(N, "f")
        calls = {
            "unigpu": (lambda: kernel(1.0, x, y, N, grid=16, block=256), lambda _: y.get()),
            "CuPy": (lambda: raw((16,), (256,), (a, x, z, n)), lambda _: z.get()),
        }
        return self.compare(calls, VALUES)

    def replay(self) -> Figures:
        x, y, z = (self.dev.asarray(host) for host in (VALUES, 0 * VALUES, 0 * VALUES))

        def launches(out: unigpu.Array) -> None:
            for _ in range(100):
                self.kernel(1.0, x, out, N, grid=16, block=256)

        with self.dev.capture() as graph:
            launches(y)
        calls = {
            "unigpu": (graph.launch, lambda _: y.to_numpy()),
            "with no graph": (lambda: launches(z), lambda _: z.to_numpy()),
        }
        if cupy := self.cupy:
            raw, a, n = cupy.RawKernel(SAXPY.read_text(), "saxpy"), np.float32(1), np.int32(N)
            u, v = cupy.asarray(VALUES), cupy.zeros(N, "f")
            raw.compile()
            with cupy.cuda.Stream() as stream:
                stream.begin_capture()
                for _ in range(100):
                    raw((16,), (256,), (a, u, v, n))
                theirs = stream.end_capture()
            calls["CuPy's graph"] = theirs.launch, lambda _: v.get()
        return self.compare(calls, 100 * VALUES, batch=20)

    def growth(self, step: Callable[[], object]) -> Figures:
        """MiB gained between the first tenth of 100,000 steps and their end."""
        marks = []
        for tenth in range(10):
            for _ in range(10_000):
                step()
            if tenth in (0, 9):
                self.dev.synchronize()
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                info = self.dev.memory_info()
                taken = info.total_bytes - info.free_bytes
                pools = info.device.reserved_bytes + info.pinned.reserved_bytes
                marks.append(np.array([pages * resource.getpagesize(), taken, pools]) / 2**20)
        return dict(zip(("host", "device", "pools"), marks[1] - marks[0], strict=True))

    def record(self, count: unigpu.Array, ones: unigpu.Array) -> unigpu.Graph:
        with self.dev.capture() as graph:
            self.kernel(1.0, self.total.reduce(ones.copy()), count, 1, grid=1, block=1)
        return graph

    def many_graphs(self, *, anew: bool) -> Figures:
        count, ones = self.dev.zeros(1, np.float32), self.dev.full(8, 1, np.float32)
        graph = self.record(count, ones)
        figures = self.growth((lambda: self.record(count, ones).launch()) if anew else graph.launch)
        np.testing.assert_equal(count.item(), 800_000)
        return figures

    def rows(self) -> Rows:
        yield "reduce, 2^16 elements (us)", self.reduce
        yield "scatter (us)", self.scatter
        yield "copy (us)", self.copy
        yield "transposed copy (us)", self.transposed_copy
        yield "fill, float32 (us)", lambda: self.fill(np.float32)
        yield "fill, float64 (us)", lambda: self.fill(np.float64)
        yield "zeros (us)", self.zeros
        yield "apply on slices made in the call (us)", self.apply_on_slices
        yield "a sum, read on the host (us)", self.sum_on_host
        yield "upload (us)", self.upload
        if self.cupy:
            yield "launch on CuPy's arrays (us)", self.launch_on_cupy_arrays
        yield "100 small launches (us)", self.replay
        yield "10^5 replays (MiB grown)", lambda: self.many_graphs(anew=False)
        yield "10^5 dropped captures (MiB grown)", lambda: self.many_graphs(anew=True)


if __name__ == "__main__":
    main(SmallCalls, __doc__)
