"""ReductionKernel, as CuPy has it."""

import cupy
import numpy as np
import pytest

DOT = cupy.ReductionKernel("T x, T y", "T z", "x * y", "a + b", "z = a", "0", "dot")


@pytest.mark.parametrize(
    ("shape", "axis", "keepdims"),
    [
        *[((length,), None, False) for length in (0, 1, 2, 7, 511, 512, 5001)],
        ((300, 5), 0, False),
        ((300, 5), -1, False),
        ((3, 1100), 1, False),
        ((0, 5), 0, False),
        ((0, 5), 1, False),
        ((4, 5, 6), (2, 0), True),
        ((4, 5, 6), (), False),
    ],
)
def test_any_axes_are_folded(shape, axis, keepdims):
    random = np.random.default_rng(0)
    x, y = random.integers(-99, 99, shape), random.integers(-99, 99, shape[-1:])
    z = DOT(cupy.asarray(x), cupy.asarray(y), axis=axis, keepdims=keepdims)
    assert isinstance(z, cupy.ndarray)
    np.testing.assert_array_equal(z.get(), (x * y).sum(axis, keepdims=keepdims), strict=True)


def test_an_output_is_given_by_position_or_by_name():
    x, out = cupy.arange(6).reshape(2, 3), cupy.zeros(7, np.int64)
    DOT(x, x, out[1::2], axis=0)
    assert out.tolist() == [0, 9, 0, 17, 0, 29, 0]
    view = out[1::2]
    assert DOT(x, 2, out=view, axis=0) is view
    assert out.tolist() == [0, 6, 0, 10, 0, 14, 0]


def test_a_long_float_sum_stays_accurate():
    x = cupy.full(200_000, 0.1, np.float32)
    assert DOT(x, 1).item() == pytest.approx(20_000, rel=2e-5)


def test_the_post_map_sees_the_sizes_and_a_wider_type_folds():
    mean = cupy.ReductionKernel(
        *("T x", "float64 y", "x", "a + b", "y = double(a) / (_in_ind.size() / _out_ind.size())"),
        identity=0,
        reduce_type="long long",
    )
    assert mean(cupy.full((300, 2), 100, np.int8), axis=0).tolist() == [100, 100]


def test_a_struct_folds_into_several_outputs():
    preamble = """
    struct Best {
        float value;
        int where;
        __device__ Best() : value(0), where(-1) {}
        __device__ Best(float value, int where) : value(value), where(where) {}
    };
    __device__ Best better(const Best& a, const Best& b) {
        return b.where < 0 || (a.where >= 0 && a.value > b.value) ? a : b;
    }"""
    best = cupy.ReductionKernel(
        *("float32 x", "float32 value, int32 where", "Best(x, _J)", "better(a, b)"),
        *("value = a.value, where = a.where", None, "best", "Best"),
        preamble=preamble,
    )
    x = np.random.default_rng(0).permutation(2100).reshape(3, 700).astype(np.float32) - 3000
    value, where = cupy.empty(3, np.float32), cupy.empty(3, np.int32)
    assert best(cupy.asarray(x), value, where, axis=1) is value
    assert (value.tolist(), where.tolist()) == (x.max(1).tolist(), x.argmax(1).tolist())
    with pytest.raises(ValueError, match="no identity"):
        best(cupy.zeros(0, np.float32))


def test_parameters_may_be_called_a_and_b_and_be_complex():
    inner = cupy.ReductionKernel("T a, T b", "T c", "conj(a) * b", "a + b", "c = a", "0", "inner")
    z = np.arange(40) + 1j * np.arange(40)[::-1]
    assert inner(cupy.asarray(z), cupy.asarray(z * 1j)).item() == np.vdot(z, z * 1j)


def test_a_raw_input_goes_only_with_the_first_axes():
    look_up = cupy.ReductionKernel("int64 k, raw T table", "T y", "table[k]", "a + b", "y = a", "0")
    k, table = cupy.array([[0, 1], [2, 2]]), cupy.array([1.0, 10.0, 100.0])
    assert look_up(k, table, axis=0).tolist() == [101, 110]
    with pytest.raises(NotImplementedError):
        look_up(k, table, axis=1)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: DOT(x), TypeError),
        (lambda x: DOT(x, x, dtype=int), TypeError),
        (lambda x: DOT(x, x.astype(np.int8)), TypeError),
        (lambda x: DOT(x, x, axis=2), np.exceptions.AxisError),
        (lambda x: DOT(x, x, axis=(0, -2)), ValueError),
        (lambda x: DOT(x, x, out=x), ValueError),
        (lambda x: DOT(x, x, x[0], out=x[0], axis=0), ValueError),
        (lambda x: DOT(1, 2), ValueError),
    ],
)
def test_mistakes_are_refused(call, error):
    with pytest.raises(error):
        call(cupy.zeros((2, 2)))
