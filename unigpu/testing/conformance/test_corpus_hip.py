"""Kernels in the styles of HIP code found in the wild match NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from unigpu.testing.conformance.corpus import Corpus, bfloat16_bits, normal
from unigpu.testing.conformance.support import pattern

pytestmark = pytest.mark.unigpu_requires("compile")

GEMV = "gemv<128, double>"


@pytest.fixture(scope="module")
def hip(unigpu_device):
    return Corpus(unigpu_device, "hip_kernels.hip", GEMV)


def test_the_devices_own_warp_size_is_kept(unigpu_device, hip):
    assert hip.module.warp_size == unigpu_device.properties.warp_size


def test_triad_on_vectors(hip):
    a, b, c = np.zeros(1200, "f4"), pattern(1200, "f4"), pattern(1200, "f4", 1)
    hip.run("triad", a, b, c, 0.5, 300, grid=2, block=64)
    assert_array_equal(a, b + c / 2)


def test_matrix_times_vector(hip):
    a, x, y = pattern((5, 300), "f8"), pattern(300, "f8", 1), np.zeros(5)
    hip.run(GEMV, 300, a, x, y, grid=5, block=128)
    assert_array_equal(y, a @ x)


def test_radix_split(hip):
    keys, out = pattern(192, "u4"), np.zeros(192, "u4")
    hip.run("split_by_bit", keys, out, 2, grid=1, block=192, shared_bytes=24)
    assert_array_equal(out, keys[np.argsort(keys & 4, kind="stable")])


def test_sparse_product_by_atomics(hip):
    rows, columns = pattern(500, "i4") % 9, pattern(500, "i4", 1)
    values, x, y = pattern(500, "f8", 2), pattern(120, "f8", 3), np.zeros(9)
    hip.run("spmv_coo", 500, rows, columns, values, x, y, grid=4, block=128)
    assert_array_equal(y, np.bincount(rows, values * x[columns]))


def test_half2_axpy(hip):
    x, y = normal(128, "f2"), normal(128, "f2", 1)
    expected = (1.5 * x.astype("f8") + y).astype("f2")
    hip.run("haxpy", 1.5, x, y, grid=1, block=64)
    assert_array_equal(y, expected)


def test_normalisation_by_tiles(hip):
    (bits, x), out = bfloat16_bits(normal((12, 16))), np.zeros((12, 16), "f4")
    hip.run("rms_norm", bits, out, 0.01, grid=2, block=96)
    assert_allclose(out, x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 0.01), rtol=1e-5)


def test_complex_polynomial(hip):
    coefficients, z = pattern(6, "c8"), pattern(32, "c8", 2) / np.float32(128)
    expected = np.polyval(coefficients.astype("c16"), z)
    hip.run("polyval", coefficients, 5, z, grid=1, block=32)
    assert_allclose(z, expected, atol=1e-3)


def test_shortest_paths(hip):
    weights, distances = pattern((70, 70), "f4") + 1, np.zeros(70, "f4")
    # NVIDIA's compiler reads the 70 floats four at a time, which compute-sanitizer would report.
    hip.run("shortest_paths", weights, distances, 70, grid=1, block=70, shared_bytes=72 * 4)
    expected = np.array([0, *weights[0, 1:]])
    for _ in range(70):
        expected = np.minimum(expected, (expected[:, None] + weights).min(axis=0))
    assert_array_equal(distances, expected)


def test_bounding_box(hip):
    points, box = normal((256, 2), "f8"), np.array([np.inf, np.inf, -np.inf, -np.inf])
    hip.run("bounding_box", points, box, grid=4, block=64)
    assert_array_equal(box, [*points.min(axis=0), *points.max(axis=0)])
