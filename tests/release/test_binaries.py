"""Binaries that the release saved still load and run."""

import ctypes

import numpy as np
import pytest

import unigpu

CPU_TARGETS = ["cpu", "cpu+warp64", "cpu+check", "cpu+check+warp64"]
GPU_TARGETS = ["cuda:sm_90", "hip:gfx90a", "hip:gfx1100"]
BLOCKS, THREADS = 3, 128
X = np.random.default_rng(0).integers(0, 20, (BLOCKS, THREADS), np.int32)
LINE = np.dtype([("slope", np.float32), ("offset", np.int32)])


def file_name(source, target):
    return f"{source}-{target.replace(':', '-')}.bin"


@pytest.fixture(params=CPU_TARGETS + GPU_TARGETS)
def common(request, saved, device_for):
    return device_for(request.param).load(saved / file_name("common", request.param))


@pytest.fixture(params=CPU_TARGETS)
def rare(request, saved, device_for):
    return device_for(request.param).load(saved / file_name("rare", request.param))


def test_a_barrier_a_shuffle_atomics_and_variables(common):
    dev = common.device
    reversed_x, total = dev.empty(X.shape, np.int32), dev.zeros(1, np.int32)
    common.variable("scale", np.int32).fill(7)
    common["reverse_and_sum"](dev.asarray(X), reversed_x, total, grid=BLOCKS, block=THREADS)
    np.testing.assert_array_equal(reversed_x.to_numpy(), X[:, ::-1])
    assert total.to_numpy().item() == 7 * X.sum()
    assert common.variable("blocks_run", np.uint32).to_numpy().item() == BLOCKS
    assert common.warp_size == dev.properties.warp_size


def test_dynamic_shared_memory(common):
    x = common.device.asarray(X)
    common["rotate"](x, grid=BLOCKS, block=THREADS, shared_bytes=X[0].nbytes)
    np.testing.assert_array_equal(x.to_numpy(), np.roll(X, -1, axis=1))


def test_a_template_instance_with_checked_arguments(common):
    dev, line = common.device, np.array((0.5, 3), LINE)
    x = dev.asarray(X, np.float32)
    common["evaluate<float>"](line, x, X.size - 5, grid=BLOCKS, block=THREADS)
    expected = np.concatenate([0.5 * X.ravel()[:-5] + 3, X.ravel()[-5:]])
    np.testing.assert_array_equal(x.to_numpy().ravel(), expected)
    with pytest.raises(TypeError, match="int32"):
        common["evaluate<float>"](line, dev.asarray(X), X.size, grid=BLOCKS, block=THREADS)


def test_votes_and_active_lanes(rare):
    counts = rare.device.empty((THREADS, 4), np.int32)
    rare["count"](rare.device.asarray(X[0]), counts, grid=1, block=THREADS)
    warps = X[0].reshape(-1, rare.warp_size)
    is_odd = X[0] % 2
    odd_in_warp = np.repeat((warps % 2).sum(axis=1), rare.warp_size)
    equal_in_warp = (warps[:, :, None] == warps[:, None, :]).sum(axis=2).ravel()
    expected = [odd_in_warp, equal_in_warp, np.full(THREADS, is_odd.sum()), odd_in_warp * is_odd]
    np.testing.assert_array_equal(counts.to_numpy().T, expected)


def test_a_fence_a_sleep_and_the_clock(rare):
    dev = rare.device
    flag, message, ticks = dev.zeros(1, np.int32), dev.zeros(2, np.int32), dev.zeros(1, np.int64)
    rare["hand_over"](flag, message, ticks, grid=1, block=THREADS)
    assert message.to_numpy().tolist() == [42, 42]
    assert ticks.to_numpy().item() > 0


def test_printf(rare, capfd):
    rare["say"](17, grid=1, block=1)
    rare.device.synchronize()
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "number 17\n"


@pytest.mark.parametrize(("how", "message"), [(1, "how != 1"), (2, "trap")])
def test_assert_and_trap(rare, how, message):
    rare["fail"](how, grid=1, block=1)
    with pytest.raises(unigpu.KernelError, match=message):
        rare.device.synchronize()


@pytest.mark.parametrize("target", ["cpu+check", "cpu+check+warp64"])
def test_the_checker_still_sees_an_old_images_accesses(saved, device_for, target):
    dev = device_for(target)
    kernel = dev.load(saved / file_name("common", target))["evaluate<float>"]
    kernel(np.array((1, 1), LINE), dev.zeros(100, np.float32), 101, grid=1, block=THREADS)
    with pytest.raises(unigpu.CheckError, match=r"<source>:37\b"):
        dev.synchronize()


@pytest.mark.parametrize("target", GPU_TARGETS)
def test_a_gpus_binary_is_decoded_without_that_gpu(saved, target):
    """The refusal comes only once the whole file has been read and found sound."""
    with pytest.raises(unigpu.CompileError, match=f"was built for {target}"):
        unigpu.device("cpu").load(saved / file_name("common", target))
