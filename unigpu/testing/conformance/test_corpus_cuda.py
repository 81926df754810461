"""Kernels in the styles of CUDA code found in the wild match NumPy."""

from statistics import NormalDist

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from unigpu.testing.conformance.corpus import Corpus, bfloat16_bits, normal
from unigpu.testing.conformance.support import pattern

pytestmark = pytest.mark.unigpu_requires("compile")

TRANSPOSE = "transpose<double, 32, 8>"
TRANSFORMS = {"i4": "ops::transform<int, ops::Square>", "f8": "ops::transform<double, ops::Square>"}


@pytest.fixture(scope="module")
def arrays(unigpu_device):
    return Corpus(unigpu_device, "cuda_arrays.cu", TRANSPOSE)


@pytest.fixture(scope="module")
def science(unigpu_device):
    return Corpus(unigpu_device, "cuda_science.cu", *TRANSFORMS.values())


@pytest.fixture(scope="module")
def warps(unigpu_device):
    return Corpus(unigpu_device, "cuda_warps.cu", "min_unrolled<128>")


def test_tiled_matmul(arrays):
    a, b, c = pattern((37, 45), "f4"), pattern((45, 20), "f4", 1), np.zeros((37, 20), "f4")
    arrays.run("matmul_tiled", a, b, c, 37, 20, 45, grid=(2, 3), block=(16, 16))
    assert_array_equal(c, a @ b)


def test_tiled_transpose(arrays):
    source, out = normal((50, 70), "f8"), np.zeros((70, 50))
    arrays.run(TRANSPOSE, out, source, 70, 50, grid=(3, 2), block=(32, 8))
    assert_array_equal(out, source.T)


def test_convolution_with_constant_memory(arrays):
    image, weights, out = pattern((21, 30), "u1"), pattern((5, 5), "f4"), np.zeros((21, 30), "f4")
    arrays.module.variable("c_filter", np.float32).reshape(5, 5).copy_from(weights)
    arrays.run("convolve2d", image, out, 30, 21, grid=(2, 3), block=(16, 8))
    windows = sliding_window_view(np.pad(image, 2, mode="edge"), (5, 5))
    assert_array_equal(out, (windows * weights).sum(axis=(2, 3)))


def test_stencil(arrays):
    u, out = pattern((7, 9, 13), "f8"), np.zeros((7, 9, 13))
    arrays.run("laplacian7", u, out, 13, 9, 7, grid=(2, 3, 4), block=(8, 4, 2))
    expected = sum(np.roll(u, step, axis) - u for axis in range(3) for step in (-1, 1))
    assert_array_equal(out, np.pad(expected[1:-1, 1:-1, 1:-1], 1))


def test_scan_in_shared_memory(arrays):
    data = pattern(256, "i4")
    expected = data.cumsum() - data
    arrays.run("scan_blelloch", data, 256, grid=1, block=128, shared_bytes=data.nbytes)
    assert_array_equal(data, expected)


def test_histogram(arrays):
    data, bins = pattern(4000, "u1") * np.uint8(3), np.zeros(256, "u4")
    arrays.run("histogram256", data, bins, 1000, grid=3, block=96)
    assert_array_equal(bins, np.bincount(data, minlength=256))


def test_bitonic_sort(arrays):
    keys = pattern((3, 128), "u4")
    expected = np.sort(keys)
    arrays.run("bitonic_sort", keys, grid=3, block=128, shared_bytes=512)
    assert_array_equal(keys, expected)


def test_sum_finished_by_the_last_block(arrays):
    for seed in range(2):  # The counter resets itself.
        x, result = pattern(3000, "f4", seed), np.zeros(1, "f4")
        arrays.run("sum_single_pass", x, np.zeros(9, "f4"), result, 3000, grid=9, block=64)
        assert result[0] == x.sum()


def test_nbody(science):
    bodies, out = np.abs(normal((128, 4))), np.zeros((128, 3), "f4")
    science.run("nbody", bodies, out, 128, 0.25, grid=2, block=64, shared_bytes=1024)
    r = bodies[None, :, :3].astype("f8") - bodies[:, None, :3]
    pull = bodies[:, 3] * ((r * r).sum(axis=2) + 0.25) ** -1.5
    assert_allclose(out, (r * pull[..., None]).sum(axis=1), atol=2e-4)


def test_particle_deposition(science):
    dtype = np.dtype([("x", "f8"), ("charge", "f8"), ("alive", "i4")], align=True)
    particles, grid, expected = pattern(300, dtype), np.zeros(15), np.zeros(15)
    particles["x"] /= 8
    particles["alive"] %= 3
    science.run("deposit_cic", particles, 300, grid, 15, grid=3, block=128)
    alive = particles[particles["alive"] != 0]
    weight, cell = np.modf(alive["x"])
    np.add.at(expected, cell.astype(int), alive["charge"] * (1 - weight))
    np.add.at(expected, (cell.astype(int) + 1) % 15, alive["charge"] * weight)
    assert_array_equal(grid, expected)


def test_fourier_transform(science):
    x, out = pattern(48, "c16"), np.zeros(48, "c16")
    science.run("dft", x, out, 48, grid=1, block=48)
    assert_allclose(out, np.fft.fft(x), atol=1e-9)


def test_black_scholes(science):
    spot, strike, out = pattern(64, "f4") + 40, pattern(64, "f4", 1) + 40, np.zeros(64, "f4")
    science.run("black_scholes", out, spot, strike, 4, 0.02, 0.3, grid=1, block=64)
    cdf = np.vectorize(NormalDist().cdf)
    d1 = (np.log(spot.astype("f8") / strike) + 0.26) / 0.6
    assert_allclose(out, spot * cdf(d1) - strike * np.exp(-0.08) * cdf(d1 - 0.6), atol=2e-4)


def test_counter_based_generator(science):
    out = np.zeros((3, 40, 2), "u4")
    science.run("random_bits", out, 12345, grid=3, block=40)
    y, x = np.indices((3, 40), np.uint64)
    for step in range(10):
        high, low = np.divmod(x * np.uint64(0xD256D193), np.uint64(2**32))
        x, y = high ^ np.uint64((12345 + step * 0x9E3779B9) % 2**32) ^ y, low
    assert_array_equal(out, np.stack([x, y], axis=2))


def test_own_atomic_max(science):
    x, result = normal(256), np.zeros(1, "f4")
    science.run("max_norm", x, result, grid=4, block=64)
    assert result[0] == np.abs(x).max()


@pytest.mark.parametrize(("dtype", "shift"), [("i4", 1), ("f8", 0.5)])
def test_templates_and_functors(science, dtype, shift):
    x, out = pattern(301, dtype), np.zeros(301, dtype)
    science.run(TRANSFORMS[dtype], x, out, 301, grid=2, block=64)
    assert_array_equal(out, (x + shift) ** 2)


def test_hard_coded_lanes_get_32_lane_warps(warps):
    assert warps.module.warp_size == 32


def test_half2_dot_product(warps):
    a, b, result = pattern(1000, "f2") // 4, pattern(1000, "f2", 1) // 4, np.zeros(1, "f4")
    warps.run("dot_half2", a, b, result, 500, grid=2, block=160)
    assert result[0] == a.astype("f8") @ b


def test_sparse_product_with_a_warp_for_each_row(warps):
    dense = pattern((11, 150), "f4") * (pattern((11, 150), "i4", 1) < 11 * np.arange(11)[:, None])
    dense, (rows, columns) = dense.astype("f4"), dense.nonzero()
    starts = np.searchsorted(rows, np.arange(12)).astype("i4")
    x, y = pattern(150, "f4", 2), np.ones(11, "f4")
    matrix = starts, columns.astype("i4"), dense[rows, columns]
    warps.run("spmv_csr_vector", 11, *matrix, x, y, grid=3, block=128)
    assert_array_equal(y, dense @ x)


def test_softmax(warps):
    (bits, x), out = bfloat16_bits(normal((6, 75)) * 3), np.zeros((6, 75), "f4")
    warps.run("softmax_rows", bits, out, 75, grid=2, block=(32, 3))
    assert_allclose(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


def test_scan_by_shuffles(warps):
    data = pattern(224, "i4")
    expected = data.cumsum()
    warps.run("scan_shuffle", data, grid=1, block=224)
    assert_array_equal(data, expected)


def test_stream_compaction(warps):
    x, out, count = pattern(350, "i4") - 70, np.zeros(350, "i4"), np.zeros(1, "i4")
    warps.run("compact_positive", x, out, count, 350, grid=3, block=128)
    assert_array_equal(np.sort(out[: count[0]]), np.sort(x[x > 0]))


def test_bit_packing(warps):
    x, words = normal(256), np.zeros(8, "u4")
    warps.run("pack_signs", x, words, grid=2, block=128)
    assert_array_equal(words.view("u1"), np.packbits(x < 0, bitorder="little"))


def test_aggregated_atomics(warps):
    keys, counts = pattern(300, "i4") % 7, np.zeros(7, "i4")
    warps.run("count_keys", keys, counts, 300, grid=3, block=128)
    assert_array_equal(counts, np.bincount(keys))


def test_unrolled_reduction(warps):
    x, out = normal((5, 128)), np.zeros(5, "f4")
    warps.run("min_unrolled<128>", x, out, grid=5, block=128)
    assert_array_equal(out, x.min(axis=1))
