"""`unigpu matrix` on a real NVIDIA GPU, which a fault leaves unusable until the process ends."""

import os

import pytest

import unigpu
from unigpu.testing._report import load

TESTS = """
    import numpy as np, pytest

    @pytest.fixture(scope="module")
    def store(unigpu_device):
        source = "__global__ void store(int* x, int value) { assert(value > 0); *x = value; }"
        return unigpu_device.compile(source)["store"]

    def works(store):
        x = store.device.zeros(1, np.int32)
        store(x, 7, grid=1, block=1)
        assert x.to_numpy() == 7

    def test_bad_address(store): store(None, 1, grid=1, block=1)
    def test_after_bad_address(store): works(store)
    def test_assert(store): store(store.device.zeros(1, np.int32), 0, grid=1, block=1)
    def test_after_assert(store): works(store)
"""
CUPY_TEST = """
    import cupy

    def test_kernel():
        source = 'extern "C" __global__ void twice(int* x) { x[threadIdx.x] *= 2; }'
        x = cupy.arange(8, dtype="int32")
        cupy.RawKernel(source, "twice")((1,), (8,), (x,))
        assert x.sum() == 56

    def test_is_the_real_one():
        assert cupy.cuda.runtime.getDeviceProperties(0)["name"].startswith(b"NVIDIA")
"""


@pytest.fixture
def project(project):
    """One that sees the GPU."""
    if (probe := unigpu.probe()["cuda"]).state == "absent":
        pytest.skip(probe.reason)
    del project.environment["CUDA_VISIBLE_DEVICES"]
    project.environment |= {k: v for k, v in os.environ.items() if k == "CUDA_VISIBLE_DEVICES"}
    return project


def test_cuda_has_the_real_cupy_and_cpu_the_stand_in(project):
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    project.write("test_user.py", CUPY_TEST)
    output = project.unigpu("matrix", "--cupy", ".", "--json=r.json", "--backends=cuda,cpu").stdout
    found = [
        (column.cupy, [result.outcome for result in column.results.values()])
        for column in load(project.folder / "r.json")
    ]
    expected = [(cupy.__version__, ["passed", "passed"]), ("stand-in", ["passed", "failed"])]
    assert found == expected, output


def test_a_fault_does_not_take_the_column_with_it(project):
    project.write("test_user.py", TESTS)
    output = project.unigpu("matrix", ".", "--json=r.json", UNIGPU_BACKEND="cuda").stdout
    (column,) = load(project.folder / "r.json")
    results = list(column.results.values())
    assert [result.outcome for result in results] == ["failed", "passed"] * 2, output
    assert column.state == "ran", output
    assert "KernelError" in results[0].log
    assert "value > 0" in results[2].log
