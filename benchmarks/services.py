"""Large transfers of ordinary memory beside the peers, and the cost of a task.

    python benchmarks/services.py [--only TEXT] [--json FILE]

Contenders take turns, and a figure is the median round. Every result is checked.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from host import Bench, Figures, N, Rows, X, main

import unigpu

TRANSFER_BYTES = 512 << 20
TRANSFER_ROUNDS = 5
CHAIN_LENGTH = 1000
CHAIN_ROUNDS = 5


class Services(Bench):
    def __init__(self) -> None:
        super().__init__()
        self.host = np.arange(TRANSFER_BYTES // 4, dtype=np.int32)

    def bandwidths(
        self, contenders: dict[str, Callable[[], Any]], read: Callable[[Any], Any] = np.asarray
    ) -> Figures:
        """GB/s. `read` turns what a contender returns into the host's copy of the data."""
        times = {name: [] for name in contenders}
        for round_number in range(1 + TRANSFER_ROUNDS):
            for name, transfer in contenders.items():
                start = time.perf_counter()
                result = transfer()
                self.dev.synchronize()
                times[name].append(time.perf_counter() - start)
                if round_number == 0 and not np.array_equal(read(result), self.host):
                    raise AssertionError(f"{name} moved the wrong data")
                del result
        return {name: TRANSFER_BYTES / statistics.median(t[1:]) / 1e9 for name, t in times.items()}

    def uploads(self) -> dict[str, Callable[[], Any]]:
        contenders = {"unigpu": lambda: self.dev.asarray(self.host)}
        if self.cupy:
            contenders["CuPy"] = lambda: self.cupy.asarray(self.host)
        if self.torch:
            contenders["PyTorch"] = lambda: self.torch.from_numpy(self.host).cuda()
        return contenders

    def upload(self) -> Figures:
        return self.bandwidths(self.uploads(), lambda array: self.dev.asarray(array).to_numpy())

    def download(self) -> Figures:
        arrays = {name: upload() for name, upload in self.uploads().items()}
        methods = {"unigpu": "to_numpy", "CuPy": "get", "PyTorch": "cpu"}
        return self.bandwidths({name: getattr(a, methods[name]) for name, a in arrays.items()})

    def download_into(self) -> Figures:
        arrays = {name: upload() for name, upload in self.uploads().items()}
        outs = {name: np.zeros_like(self.host) for name in arrays}
        contenders = {
            "unigpu": lambda: arrays["unigpu"].to_numpy(out=outs["unigpu"]),
            "CuPy": lambda: arrays["CuPy"].get(out=outs["CuPy"]),
            "PyTorch": lambda: self.torch.from_numpy(outs["PyTorch"]).copy_(arrays["PyTorch"]),
        }
        return self.bandwidths({name: contenders[name] for name in arrays})

    def chain(self, *, stream_aware: bool) -> Figures:
        """Microseconds a task, from the first `submit` to the last task's result."""
        (x, y), kernel, times = self.arrays(), self.kernel, []

        def step(stream: unigpu.Stream | None = None) -> None:
            kernel(1.0, x, y, N, grid=1, block=N, stream=stream)

        function = unigpu.stream_aware(step) if stream_aware else step
        with unigpu.Executor(self.dev) as pool:
            for _ in range(1 + CHAIN_ROUNDS):
                start, last = time.perf_counter(), []
                for _ in range(CHAIN_LENGTH):
                    last = [pool.submit(function, after=last)]
                last[0].result()
                times.append((time.perf_counter() - start) / CHAIN_LENGTH * 1e6)
        np.testing.assert_array_equal(y.to_numpy(), X * CHAIN_LENGTH * (1 + CHAIN_ROUNDS))
        return {"unigpu": statistics.median(times[1:])}

    def rows(self) -> Rows:
        yield "upload 512 MiB (GB/s)", self.upload
        yield "download 512 MiB, new array (GB/s)", self.download
        yield "download 512 MiB, existing array (GB/s)", self.download_into
        yield "chain of stream-aware tasks (us a task)", lambda: self.chain(stream_aware=True)
        yield "chain of plain tasks (us a task)", lambda: self.chain(stream_aware=False)


if __name__ == "__main__":
    main(Services, __doc__)
