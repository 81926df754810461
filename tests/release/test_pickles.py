"""Pickles that the release wrote still load, and give objects that work."""

import pickle

import numpy as np
import pytest

import unigpu
import unigpu.cuda

X = np.random.default_rng(0).integers(-(2**30), 2**30, 128, np.int32)


@pytest.fixture
def unpickle(saved):
    return lambda name: pickle.loads((saved / f"{name}.pickle").read_bytes())


def test_a_built_in_operator(unpickle):
    op = unpickle("built-in-operator")
    assert op is unigpu.reduction("sum", np.int64, rhs=np.int32)
    total = unigpu.device("cpu").full(X.size, 2**40, np.int64)
    op.apply(total, total.device.asarray(X))
    np.testing.assert_array_equal(total.to_numpy(), X.astype(np.int64) + 2**40)


def test_a_users_operator(unpickle):
    """It adds `data.weight`, which is 3, times the right value, by a helper in its preamble."""
    op, dev = unpickle("user-operator"), unigpu.device("cpu")
    assert isinstance(op, unigpu.ReductionOp)
    assert (op.name, op.lhs, op.rhs, op.identity) == ("weighted", np.int64, np.int32, 0)
    total, folded = dev.full(X.size, 5, np.int64), dev.full(X.size, 5, np.int32)
    op.apply(total, dev.asarray(X))
    op.fold(folded, dev.asarray(X))
    np.testing.assert_array_equal(total.to_numpy(), 5 + 3 * X.astype(np.int64))
    np.testing.assert_array_equal(folded.to_numpy(), 5 + X)


def test_a_config(unpickle, saved, project):
    expected = unigpu.Config(
        gpu_ids=(0,), zc_mem_size=1 << 20, task_streams=3, task_context_sync=0, use_ipc=False
    )
    assert unpickle("config") == expected
    source = f"""
        import pathlib, pickle, unigpu

        unigpu.configure(pickle.loads(pathlib.Path({str(saved / "config.pickle")!r}).read_bytes()))
        dev = unigpu.device("cpu")
        with unigpu.Executor(dev) as pool:
            streams = [pool.submit(unigpu.task_stream).result() for _ in range(9)]
        print(len(set(streams)), dev.supports("ipc"))
    """
    assert project.script(source) == "3 False\n"


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
def test_a_binary_runs_and_can_be_saved(unpickle, device_for, tmp_path, target):
    binary, dev = unpickle(f"binary-{target.replace(':', '-')}"), device_for(target)
    assert isinstance(binary, unigpu.Binary)
    binary.save(tmp_path / "again.bin")
    for code in (binary, tmp_path / "again.bin"):
        x = dev.asarray(X)
        dev.load(code)["rotate"](x, grid=1, block=X.size, shared_bytes=X.nbytes)
        np.testing.assert_array_equal(x.to_numpy(), np.roll(X, -1))


def test_the_cuda_image_is_inspected_without_a_gpu(unpickle, saved):
    binary = unpickle("binary-cuda-sm_90")
    assert binary.target == "cuda:sm_90"
    assert binary.image in (saved / "common-cuda-sm_90.bin").read_bytes()
    contents = unigpu.cuda.backend.compiler("sm_90", frozenset()).inspect(binary.image)
    assert [size for _, size in contents.kernels["_Z8evaluateIfEv4LinePT_i"]] == [8, 8, 4]
    assert (contents.variables["scale"], contents.variables["blocks_run"]) == (4, 4)
