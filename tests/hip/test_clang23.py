"""A code object from a newer compiler than any that the simulation has. See clang23/README.md."""

from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu.backend.registry import compiler_for

IMAGE = (Path(__file__).with_name("clang23") / "sum-gfx90a.hsaco").read_bytes()
KERNEL = (
    "_ZN6unigpu6detail9reduction12basic_kernelINS1_6UpdateINS1_7BuiltInILNS1_4KindE1EfffEE"
    "LNS1_6AccessE0ELi16EEELi2EEEvyyyyyNT_4DataE"
)


def test_it_is_read():
    assert b"amdgcn-amd-amdhsa-unknown-gfx90a" in IMAGE
    contents = compiler_for("hip:gfx90a:sramecc+:xnack-").inspect(IMAGE)
    assert contents.kernels == {KERNEL: ((0, 8), (8, 8), (16, 8), (24, 8), (32, 8), (40, 1))}


def test_another_gpu_is_told_what_it_was_built_for():
    with pytest.raises(unigpu.CompileError, match="built for hip:gfx90a, and cannot run on"):
        compiler_for("hip:gfx942").inspect(IMAGE)


def test_it_loads_and_runs(unigpu_device):
    if not unigpu_device.target.startswith("hip:gfx90a"):
        pytest.skip("the code object is for hip:gfx90a")
    before, added = np.random.default_rng(0).random((2, 1003), np.float32)
    out, source = unigpu_device.asarray(before), unigpu_device.asarray(added)
    signature = "float*, uint64_t, const float*, uint64_t, uint64_t, char"
    kernel = unigpu_device.load(IMAGE).kernel(KERNEL, signature=signature)
    kernel(out[1:], 4, source, 4, 1001, 0, grid=2, block=128)
    expected = before.copy()
    expected[1:-1] += added[:1001]
    np.testing.assert_array_equal(out.to_numpy(), expected)
