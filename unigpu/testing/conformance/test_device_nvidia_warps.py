"""wmma, pipelines, and the inline PTX that names lanes and memory."""

import functools

import numpy as np
import pytest

from unigpu.testing.conformance.support import KERNELS, Guarded, pattern

pytestmark = pytest.mark.unigpu_requires("compile")

SUMS = {"float": np.float32, "half": np.float16, "int": np.int32, "double": np.float64}
ELEMENTS = SUMS | {"signed char": np.int8, "unsigned char": np.uint8}
ELEMENTS |= {"__nv_bfloat16": np.float32, "wmma::precision::tf32": np.float32}
PRODUCTS = [
    (16, 16, 16, "half", "float", "row", "col"),
    (32, 8, 16, "half", "half", "col", "row"),
    (8, 32, 16, "__nv_bfloat16", "float", "row", "row"),
    (16, 16, 16, "signed char", "int", "col", "col"),
    (8, 32, 16, "unsigned char", "int", "row", "col"),
    (16, 16, 8, "wmma::precision::tf32", "float", "col", "row"),
    (8, 8, 4, "double", "double", "row", "col"),
]
STRIDE = 48


def name_of(product):
    return "product<{}, {}, {}, {}, {}, wmma::{}_major, wmma::{}_major>".format(*product)


@functools.cache
def module_for(device):
    if device.backend == "cuda" and int(device.target.split("_")[1].rstrip("af")) < 80:
        pytest.skip("bfloat16, tf32 and double products need sm_80")
    names = list(map(name_of, PRODUCTS))
    return device.compile(KERNELS / "nvidia_warps.cu", kernels=names, warp_size=32)


def matrix(stored, rows, columns, layout):
    """A view of each warp's matrix."""
    return (stored if layout == "row" else stored.swapaxes(1, 2))[:, :rows, :columns]


@pytest.mark.parametrize("sums_layout", ["row", "col"])
@pytest.mark.parametrize("product", PRODUCTS, ids=lambda product: "-".join(map(str, product)))
def test_wmma(unigpu_device, product, sums_layout):
    m, n, k, element, total, layout_a, layout_b = product
    random, shape = np.random.default_rng(0), (3, 32, STRIDE)
    low, high = {"signed char": (-128, 128), "unsigned char": (0, 256)}.get(element, (-9, 10))
    a, b = random.integers(low, high, (2, *shape)).astype(ELEMENTS[element])
    c = pattern(shape, SUMS[total])
    expected = np.zeros_like(c)
    result = matrix(expected, m, n, sums_layout)
    result[:] = matrix(a, m, k, layout_a).astype(float) @ matrix(b, k, n, layout_b) + 1
    result += matrix(c, m, n, sums_layout)
    if "bfloat16" in element:
        a, b = ((x.view(np.uint32) >> 16).astype(np.uint16) for x in (a, b))
    if "tf32" in element:
        a.view(np.uint32)[a != 0] |= 0x1FFF  # The hardware ignores these bits.
    d, held = Guarded(unigpu_device, 0 * c), unigpu_device.empty((3, m * n), c.dtype)
    operands = [*map(unigpu_device.asarray, (a, b, c)), d.array, held]
    kernel = module_for(unigpu_device)[name_of(product)]
    kernel(*operands, STRIDE, sums_layout == "row", grid=1, block=96)
    np.testing.assert_array_equal(d.read(), expected)
    # NVIDIA does not document where a sum's elements lie, but source relies on it.
    tiles = (result if m >= n else result.swapaxes(1, 2)).reshape(3, max(m, n) // 8, 8, -1, 4, 2)
    np.testing.assert_array_equal(held.to_numpy(), tiles.transpose(0, 2, 4, 3, 1, 5).reshape(3, -1))


@pytest.mark.parametrize(
    ("start", "saturates", "expected"),
    [(2**31 - 9, True, 2**31 - 1), (9 - 2**31, True, -(2**31)), (2**31 - 9, False, 159991 - 2**31)],
)
def test_integer_sums_saturate_if_asked(unigpu_device, start, saturates, expected):
    out = unigpu_device.empty(32, np.int32)
    module_for(unigpu_device)["saturating"](out, start, saturates, grid=1, block=32)
    assert out.to_numpy().tolist() == [expected] * 32


def test_a_warp_meets_at_each_load_and_store(unigpu_device):
    x, out = pattern((16, 16), np.float32), unigpu_device.empty((16, 16), np.float32)
    module_for(unigpu_device)["squared"](unigpu_device.asarray(x), out, grid=1, block=32)
    np.testing.assert_array_equal(out.to_numpy(), x @ x)


def test_tf32_rounds_ties_away_from_zero(unigpu_device):
    x = unigpu_device.asarray(np.float32([2049, -2049, 2048.9, 2051, np.inf, np.nan]))
    module_for(unigpu_device)["to_tf32"](x, grid=1, block=x.size)
    np.testing.assert_array_equal(x.to_numpy(), [2050, -2050, 2048, 2052, np.inf, np.nan])


def test_pipelines(unigpu_device):
    x, out, t = pattern((5, 64), np.int32), unigpu_device.empty(64, np.int32), np.arange(64)
    module_for(unigpu_device)["pipelines"](unigpu_device.asarray(x), out, 5, grid=1, block=64)
    sums = x.sum(axis=0)
    assert out.to_numpy().tolist() == list(sums[::-1] + 10 * sums[t ^ 33] + 100 * sums[t & ~1 ^ 32])


@pytest.mark.parametrize(
    ("step", "width", "last"), [(3, 32, 31), (1, 32, 0), (9, 8, 31), (2, 8, 0)]
)
def test_ptx_of_lanes(unigpu_device, step, width, last):
    """`shfl.up` is given 0 as the last lane, and the others 31."""
    out, t = unigpu_device.empty((14, 64), np.uint32), np.arange(64)
    module_for(unigpu_device)["ptx_lanes"](out, step, 32 - width << 8 | last, grid=1, block=64)
    own, place = 1 << t % 32, t % width
    expected = [t % 32, t, 64 + 0 * t, 0 * t, 1 + 0 * t, own, own - 1, 2 * own - 1, -2 * own, -own]
    bound = t - place + last % width
    for source in (t - step, t + step, t ^ step, t - place + step % width):
        is_inside = source >= bound if len(expected) == 10 else source <= bound
        expected.append(np.where(is_inside, source, ~t))
    np.testing.assert_array_equal(out.to_numpy(), np.array(expected) % 2**32)


def test_ptx_of_memory(unigpu_device):
    pairs = pattern((32, 2), np.int32) * 5
    swapped, out = Guarded(unigpu_device, 0 * pairs), unigpu_device.empty(32, np.int32)
    flags = unigpu_device.asarray(np.ones(64, np.uint32))
    kernel = module_for(unigpu_device)["ptx_memory"]
    kernel(unigpu_device.asarray(pairs), swapped.array, flags, out, grid=1, block=64)
    assert swapped.read().tolist() == pairs[:, ::-1].tolist()
    assert out.to_numpy().tolist() == pairs[:, 0].astype(np.int8).tolist()
