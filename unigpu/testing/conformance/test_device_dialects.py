"""The headers of both vendors and of C and C++, View, and printf."""

import numpy as np
import pytest

from unigpu.testing.conformance.support import module_of, pattern, run_python

pytestmark = pytest.mark.unigpu_requires("compile")

ONE = {"grid": 1, "block": 1}


@pytest.fixture
def module(unigpu_device):
    return module_of(unigpu_device, "dialects.cu")


def test_constants(unigpu_device, module):
    out = unigpu_device.empty(14, np.float64)
    module["constants"](out, **ONE)
    limits = [value for t in "fd" for value in (np.finfo(t).max, np.finfo(t).tiny, np.finfo(t).eps)]
    named = [np.pi, np.log(2), np.float32(np.pi), np.sqrt(2), np.inf, -np.inf, np.nan, 5]
    np.testing.assert_array_equal(out.to_numpy(), limits + named)


def test_complex_numbers(unigpu_device, module):
    a, b = pattern(32, np.complex128), pattern(32, np.complex128, seed=5) - 60.5
    out = unigpu_device.empty((32, 5), np.complex128)
    module["complex_numbers"](*map(unigpu_device.asarray, (a, b)), out, grid=1, block=32)
    expected = [a * b - a.conj(), a / b, a * b + a, abs(a) + 1j * abs(b) ** 2, a * 1j]
    np.testing.assert_allclose(out.to_numpy().T, expected, rtol=1e-14)


def test_vector_operators(unigpu_device, module):
    a, b = np.array([[3, 5, 7, 9], [1, 2, 4, 8]], np.float32)
    floats = unigpu_device.asarray(np.array([a, b]))
    ints = unigpu_device.asarray(np.array([[2, 3], [5, 7]], np.int32))
    module["vector_operators"](floats, ints, **ONE)
    np.testing.assert_array_equal(floats.to_numpy()[0], -(a + 2 * b - 1) / b)
    assert ints.to_numpy().tolist() == [[28, 30], [1, 1]]


def test_hip_bfloat16(unigpu_device, module):
    out = unigpu_device.empty(3, np.float32)
    module["old_bfloat16"](unigpu_device.full(1, 1.007, np.float32), out, **ONE)
    assert out.to_numpy().tolist() == [1 + 2**-7, 1, 1 + 2**-6]


def test_views_follow_any_strides(unigpu_device, module):
    source = pattern((10, 7), np.float32)
    target = unigpu_device.zeros((4, 5, 6), np.float64)
    view = unigpu_device.asarray(source)[::-2, 1:5]
    module["transpose_add"](view, target.transpose(2, 0, 1)[::2], grid=1, block=32)
    expected = np.zeros((4, 5, 6))
    expected.transpose(2, 0, 1)[::2] = source[::-2, 1:5].T - 56 * np.arange(3)[:, None, None]
    np.testing.assert_array_equal(target.to_numpy(), expected)


def test_odds_and_ends(unigpu_device, module):
    out = unigpu_device.empty(2, np.int32)
    module["odds_and_ends"](unigpu_device.asarray(np.arange(4, dtype=np.int32)), out, **ONE)
    assert out.to_numpy().tolist() == [66, 1]


def test_printf(unigpu_device):
    done = run_python("""
        import unigpu
        device = unigpu.device()
        module = device.compile(r'''__global__ void greet(float x, long long n) {
            if (threadIdx.x == 3) printf("%s %d: %.2f %lld\\n", "thread", threadIdx.x, x, n);
        }''')
        module["greet"](1.5, 2**40, grid=1, block=8)
        device.synchronize()
    """)
    assert (done.returncode, done.stdout) == (0, f"thread 3: 1.50 {2**40}\n"), done.stderr
