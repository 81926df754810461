"""ElementwiseKernel, as CuPy has it."""

import cupy
import numpy as np
import pytest

MIX = cupy.ElementwiseKernel("T x, T y", "T z", "z = x + y + y", "mix")
GATHER = cupy.ElementwiseKernel("raw T x", "raw T y", "y[i] = x[x.size() - 1 - i]", "gather")


def numbers(shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) % 23).reshape(shape).astype(dtype)


def assert_same(actual, expected):
    assert isinstance(actual, cupy.ndarray)
    np.testing.assert_array_equal(actual.get(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", "c16"])
def test_a_placeholder_takes_the_arrays_type(dtype):
    x, y = numbers(300, dtype), numbers(300, dtype)[::-1].copy()
    assert_same(MIX(cupy.asarray(x), cupy.asarray(y)), x + y + y)


@pytest.mark.parametrize("seed", range(12))
def test_views_broadcast_into_a_view(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 5, seed % 4).tolist())

    def view(lengths):
        order = random.permutation(len(lengths)).tolist()
        steps = random.choice([1, 1, -1, 2], len(lengths)).tolist()
        whole = numbers(tuple(lengths[i] * abs(steps[i]) for i in np.argsort(order)))
        key = (*(slice(None, None, step) for step in steps), ...)
        return whole, lambda array: array.transpose(order)[key]

    smaller = [length if random.random() < 0.6 else 1 for length in shape[seed % 2 :]]
    wholes, views = zip(view(shape), view(smaller), view(shape), strict=True)
    on_device = [cupy.asarray(whole) for whole in wholes]
    MIX(*(pick(array) for pick, array in zip(views, on_device, strict=True)))
    views[2](wholes[2])[...] = views[0](wholes[0]) + 2 * views[1](wholes[1])
    assert_same(on_device[2], wholes[2])


def test_a_scalar_is_converted_to_its_parameters_type():
    x = cupy.arange(3, dtype=np.int8)
    assert_same(MIX(x, 2.9), np.int8([4, 5, 6]))
    assert_same(MIX(x, np.float64(3)), np.int8([6, 7, 8]))
    with pytest.raises(OverflowError):
        MIX(x, 300)


def test_an_output_that_is_given_is_returned_and_may_be_an_input():
    x = cupy.arange(5, dtype=np.float32)
    assert MIX(x, x, x) is x
    assert x.tolist() == [0, 3, 6, 9, 12]


def test_nothing_runs_for_an_empty_array():
    assert MIX(cupy.zeros((0, 1)), cupy.zeros(3)).shape == (0, 3)


def test_an_empty_operation_changes_nothing():
    x = cupy.arange(3)
    assert cupy.ElementwiseKernel("", "T y", "")(x).tolist() == [0, 1, 2]


def test_raw_arrays_are_indexed_in_c_order():
    x = numbers((3, 4))
    assert_same(GATHER(cupy.asarray(x).T, size=12), x.T.ravel()[::-1])
    out = cupy.zeros(12, np.float32)
    GATHER(cupy.asarray(x), out, size=5, block_size=2)
    assert out.tolist() == [11, 10, 9, 8, 7] + [0] * 7


def test_the_code_sees_the_index_and_its_own_pieces():
    kernel = cupy.ElementwiseKernel(
        "int32 x",
        "int64 where, float64 scaled, raw int32 total",
        """
        const ptrdiff_t* index = _ind.get();
        where = 100 * index[0] + index[1] + 1000 * _ind.size();
        scaled = half_of(i) * SCALE;
        sum += x;  // A comment may end the code.""",
        "pieces",
        reduce_dims=False,
        preamble="__device__ double half_of(double x) { return x / 2; }",
        loop_prep="int sum = 0",
        after_loop="atomicAdd(&total[0], sum)",
        options=("-DSCALE=3",),
    )
    x = cupy.arange(6, dtype=np.int32).reshape(2, 3)
    outputs = cupy.empty((2, 3), np.int64), cupy.empty((2, 3)), cupy.zeros(1, np.int32)
    where, scaled, total = kernel(x, *outputs)
    assert where.tolist() == [[6000, 6001, 6002], [6100, 6101, 6102]]
    assert scaled.tolist() == [[0, 1.5, 3], [4.5, 6, 7.5]]
    assert total.item() == 15


def test_what_cupys_headers_add():
    kernel = cupy.ElementwiseKernel(
        "float32 x",
        "raw int64 count, raw float16 half_sum, raw float32 extremes, float64 y",
        """
        atomicAdd(&count[0], _floor_divide((long long)x, 2LL));
        atomicAdd(&half_sum[0], float16(x));
        atomicMin(&extremes[0], x);
        atomicMax(&extremes[1], x);
        const float narrowed{x * M_PI};
        const complex<float> z(x, 1);
        y = isnan(float16(x)) ? CUDART_INF : max(float16(x), float16(0)) + (z * conj(z)).real();
        static_assert(cupy::type_traits::is_same<decltype(x), const float&>::value, "");
        """,
    )
    outputs = [cupy.zeros(2, dtype) for dtype in ("i8", "f2", "f4")]
    results = kernel(cupy.array([-3, 1, 5], np.float32), *outputs, cupy.empty(3))
    assert [each.tolist() for each in results] == [[0, 0], [3, 0], [-3, 5], [10, 3, 31]]


def test_what_a_call_returns():
    x, parts = cupy.arange(3, dtype=np.float32), ("T x, T y", "T z", "z = x + y + y", "mix")
    assert cupy.ElementwiseKernel(*parts, no_return=True)(x, x) is None
    (z,) = cupy.ElementwiseKernel(*parts, return_tuple=True)(x, x)
    assert z.tolist() == [0, 3, 6]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: MIX(x), TypeError, "Wrong number of arguments"),
        (lambda x: MIX(x, x, out=x), TypeError, "Wrong arguments"),
        (lambda x: MIX(x, x.get()), TypeError, "Unsupported type"),
        (lambda x: MIX(x, None), TypeError, "Unsupported type"),
        (lambda x: MIX(x, x.astype(np.int32)), TypeError, "Type is mismatched"),
        (lambda x: MIX(x, x, x.astype(np.int32)), TypeError, "Type is mismatched"),
        (lambda x: MIX(x, x, np.float32(1)), TypeError, "Output arguments"),
        (lambda x: MIX(x, x[:2]), ValueError, "broadcast"),
        (lambda x: MIX(x, x, x[:1]), ValueError, "Out shape is mismatched"),
        (lambda x: MIX(1, 2), ValueError, "Loop size is undecided"),
        (lambda x: MIX(x, x, size=3), ValueError, "Specified 'size'"),
        (lambda x: MIX(x, x, block_size=0), ValueError, "block_size"),
        (lambda x: GATHER(x), ValueError, "Loop size is undecided"),
        (lambda x: cupy.ElementwiseKernel("T x", "raw T y", "")(x), ValueError, "Undecided"),
        (lambda x: cupy.ElementwiseKernel("T x, U y", "T z", "")(x, 1), KeyError, "U"),
        (lambda x: cupy.ElementwiseKernel("int8 x", "int8 y", "")(x), TypeError, "mismatched"),
        (lambda x: cupy.ElementwiseKernel("T i", "T y", ""), ValueError, "'i'"),
        (lambda x: cupy.ElementwiseKernel("T x", "T y", "", "a b"), ValueError, "kernel name"),
        (lambda x: cupy.ElementwiseKernel("x", "T y", ""), Exception, "Syntax error"),
        (lambda x: cupy.ElementwiseKernel("const T x", "T y", ""), Exception, "Unknown keyword"),
    ],
)
def test_mistakes_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(cupy.zeros(3, np.float32))


def test_an_input_is_const():
    with pytest.raises(cupy.cuda.compiler.CompileException):
        cupy.ElementwiseKernel("T x", "T y", "x = y")(cupy.zeros(3))
