"""What only a real NVIDIA GPU can show of graphs and waits."""

import numpy as np
import pytest

from unigpu.testing.conformance.support import run_python


def test_a_graph_fills_and_copies_more_than_4_gib(cuda):
    count = (1 << 32) + 24
    if cuda.memory_info().free_bytes < 3 * count:
        pytest.skip("needs 12 GiB of free memory")
    source, target = cuda.zeros(count, np.uint8), cuda.zeros(count, np.uint8)
    with cuda.capture() as graph:
        source[1:].fill(7)
        source[:-8].view(np.uint32)[1:].fill(0x04030201)
        target[:-1] = source[:-1]
    graph.launch()
    assert target[:8].to_numpy().tolist() == [0, 7, 7, 7, 1, 2, 3, 4]
    assert target[-12:].to_numpy().tolist() == [1, 2, 3, 4, *[7] * 7, 0]
    del graph, source, target
    cuda.trim()


@pytest.mark.parametrize(
    "wait", ["dev.default_stream.synchronize()", "dev.synchronize()", "x.item()"]
)
def test_every_wait_shows_what_a_kernel_printed(cuda, wait):
    result = run_python(f"""
        import ctypes, os, unigpu
        dev = unigpu.device("cuda")
        x = dev.zeros(1, "i4")
        kernel = dev.compile('__global__ void k(int*) {{ printf("k"); }}')["k"]
        for _ in range(3):
            kernel(x, grid=1, block=1)
            {wait}
            ctypes.CDLL(None).fflush(None)
            os.write(1, b"w")
    """)
    assert result.stdout == "kw" * 3, result.stderr
