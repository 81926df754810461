"""`cupyx` and `cupyx.scipy`."""

import importlib
import pickle

import cupy as cp
import cupyx
import numpy as np
import pytest
import scipy.fft
import scipy.sparse
from cupyx.scipy import fft, fftpack, ndimage, sparse
from cupyx.scipy.sparse import linalg
from numpy.testing import assert_allclose

HOST = np.random.default_rng(0).random((6, 8), np.float32)


@pytest.mark.parametrize(
    ("module", "expression"),
    [
        ("ndimage", "m.gaussian_filter(a, 1.5, mode='nearest')"),
        ("ndimage", "m.median_filter(a, size=3, output='f8')"),
        ("ndimage", "m.map_coordinates(a, 5 * a[:2], order=1)"),
        ("ndimage", "m.label(a > 0.6)[0]"),
        ("signal", "m.fftconvolve(a, a[:2, :3], 'same')"),
        ("signal.windows", "m.tukey(9)"),
        ("special", "m.erf(a)"),
        ("special", "m.logsumexp(a, axis=0)"),
        ("linalg", "m.solve_triangular(a[:, :6] + 1, a, lower=True)"),
        ("fft", "m.dct(a, norm='ortho')"),
        ("fft", "m.rfft2(a)"),
        ("fftpack", "m.fft2(a, shape=(4, 4))"),
        ("fftpack", "m.rfft(a)"),
        ("sparse", "m.csr_matrix(a * (a > 0.5)) @ a.T"),
        ("sparse", "(2 * m.coo_matrix(a).T).toarray()"),
        ("interpolate", "m.PchipInterpolator(a[0].cumsum(dtype='f8'), a[1])(a[2] + 1)"),
    ],
)
def test_values_are_scipys(module, expression):
    ours, theirs = (
        eval(expression, {"m": importlib.import_module(f"{top}.{module}"), "a": a})
        for top, a in (("cupyx.scipy", cp.asarray(HOST)), ("scipy", HOST))
    )
    assert isinstance(ours, cp.ndarray)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert_allclose(ours.get(), theirs, rtol=1e-4, atol=1e-5)


def test_filters_take_only_cupys_arrays_and_fill_their_output():
    out = cp.empty(HOST.shape, np.float32)
    ndimage.maximum_filter(cp.asarray(HOST), 99, output=out)
    assert out.min() == HOST.max()
    with pytest.raises(TypeError):
        ndimage.maximum_filter(HOST, 3)


def test_fast_lengths_have_no_factor_above_7():
    def is_fast(n):
        return 210**10 % n == 0

    for target in range(1, 300):
        assert fft.next_fast_len(target) == next(filter(is_fast, range(target, 2 * target + 1)))


def test_a_transform_may_overwrite_its_input():
    a = cp.asarray(HOST, np.complex64)
    assert fft.fft2(a, overwrite_x=True).data.ptr == a.data.ptr
    assert_allclose(a.get(), np.fft.fft2(HOST), atol=1e-4)


def test_a_plan_must_match():
    a = cp.asarray(HOST, np.complex64)
    plan = fftpack.get_fft_plan(a)
    with plan:
        assert_allclose(cp.fft.fft2(a).get(), np.fft.fft2(HOST), atol=1e-4)
    with pytest.raises(ValueError, match="match"):
        fft.fft2(a[:4], plan=plan)


@pytest.mark.parametrize("axes", [(2,), (0, 1), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("kind", ["C2C", "R2C"])
def test_a_plan_runs_without_normalising(axes, kind):
    host = HOST.reshape(3, 4, 4).astype("F" if kind == "C2C" else "f")
    a = cp.asarray(host)
    plan = fftpack.get_fft_plan(a, axes=axes, value_type=kind)
    out = plan.get_output_array(a)
    plan.fft(a, out, cp.cuda.cufft.CUFFT_INVERSE if kind == "C2C" else cp.cuda.cufft.CUFFT_FORWARD)
    if kind == "C2C":
        assert_allclose(out.get(), np.fft.ifftn(host, axes=axes, norm="forward"), atol=1e-4)
    else:
        assert_allclose(out.get(), np.fft.rfftn(host, axes=axes), atol=1e-4)


def test_it_serves_as_scipys_backend():
    with scipy.fft.set_backend(fft):
        assert_allclose(scipy.fft.fft(cp.asarray(HOST)).get(), np.fft.fft(HOST), atol=1e-4)


def test_a_sparse_matrix_holds_cupys_arrays():
    host = scipy.sparse.csr_matrix(HOST * (HOST > 0.5))
    before, matrix = host.toarray(), sparse.csr_matrix(host)
    matrix.data[:] *= 2
    assert isinstance(matrix.indptr, cp.ndarray)
    assert isinstance(matrix.tocoo(), sparse.spmatrix)
    assert (sparse.issparse(matrix), sparse.issparse(host)) == (True, False)
    assert (matrix.shape, matrix.nnz) == (host.shape, host.nnz)
    assert_allclose(pickle.loads(pickle.dumps(matrix)).get().toarray(), 2 * before)
    assert_allclose(host.toarray(), before)
    with pytest.raises(ValueError, match="float32"):
        sparse.csr_matrix(cp.eye(2, dtype=int))


def test_a_solver_calls_the_programs_operator():
    scales = cp.arange(1.0, 5.0)

    class Scaling(linalg.LinearOperator):
        def __init__(self):
            super().__init__(scales.dtype, (4, 4))

        def _matvec(self, x):
            return scales * x

    by_function = linalg.LinearOperator((4, 4), lambda x: scales * x, dtype=float)
    for each in (Scaling(), by_function):
        solution, status = linalg.cg(each, cp.ones(4))
        assert status == 0
        assert_allclose(solution.get(), 1 / scales.get(), rtol=1e-4)


def test_helpers():
    a = cp.zeros(3)
    cupyx.scatter_add(a, cp.asarray([1, 1]), 2)
    assert cupyx.rsqrt(a).tolist() == [np.inf, 0.5, np.inf]
    pinned = cupyx.zeros_like_pinned(a)
    assert (type(pinned), pinned.tolist()) == (np.ndarray, [0, 0, 0])
    assert a.get(out=pinned)[1] == 4
    assert cupyx.scipy.get_array_module(a) is cupyx.scipy


def test_the_profiler():
    from cupyx.profiler import benchmark, time_range

    calls = []
    times = benchmark(time_range("work")(calls.append), (1,), n_repeat=3, n_warmup=2)
    assert (len(calls), times.cpu_times.shape, times.gpu_times.shape) == (5, (3,), (1, 3))


def test_a_factorisation_solves_for_cupys_arrays():
    matrix = sparse.diags(cp.asarray([2.0, 4.0])).tocsc()
    for solve in (linalg.splu(matrix).solve, linalg.factorized(matrix)):
        assert solve(cp.ones(2)).tolist() == [0.5, 0.25]
    assert sparse.random(4, 4, 0.5, random_state=cp.random.RandomState(1)).nnz == 8
