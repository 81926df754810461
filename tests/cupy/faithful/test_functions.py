"""The functions of `cupy`, `cupy.fft`, `cupy.linalg`, `cupy.random` and `cupy.testing`."""

import warnings

import cupy as cp
import cupyx
import numpy as np
import pytest
from numpy.testing import assert_allclose

HOST = np.random.default_rng(0).random((4, 6, 8), np.float32)


@pytest.mark.parametrize(
    "expression",
    [
        *("xp.zeros((2, 3), 'i1')", "xp.full(3, 2.5)", "xp.ones_like(a)", "xp.eye(3, k=1)"),
        *("xp.arange(2, 9, 3)", "xp.linspace(0, 1, 5)", "xp.mgrid[:2, :3]", "xp.r_[a[0], a[1]]"),
        *("xp.meshgrid(a[0, 0], a[1, 1])[1]", "xp.hstack([a[0, 0], [1]])", "xp.stack([a, a], 1)"),
        *("xp.pad(a, 2, mode='edge')", "xp.roll(a, 1, 2)", "xp.tile(a, 2)", "xp.flip(a, 0)"),
        *("xp.where(a > 0.5, a, 0)", "xp.where(a > 0.5)[2]", "xp.clip(a, 0.2, None)"),
        *("xp.sort(a, 0)", "xp.unique((9 * a).astype(int))", "xp.histogram(a, 4, (0, 1))[0]"),
        *("xp.median(a, 1)", "xp.nanmax(a)", "xp.argmax(a, axis=1)", "xp.around(a, 2)"),
        *("xp.einsum('ijk,ilk->jl', a, a)", "xp.tensordot(a, a, 3)", "xp.diff(a, axis=0)"),
        *(
            "xp.add.outer(a[0, 0], a[0, 1])",
            "xp.add.reduce(a)",
            "xp.modf(a)[0]",
            "xp.angle(a + 1j)",
        ),
        *("xp.apply_along_axis(lambda row: row[::2] + 1, 1, a)", "xp.poly1d(a[0, 0])(a[1, 1])"),
        *("xp.lib.stride_tricks.sliding_window_view(a, 3, 2)", "xp.reshape(a, (-1, 2), 'F')"),
        *("xp.linalg.inv(s)", "xp.linalg.solve(s, a[0])", "xp.linalg.cholesky(s)"),
        *("xp.linalg.eigh(s)[0]", "xp.linalg.svd(a[0], compute_uv=False)", "xp.linalg.det(s)"),
        *("xp.fft.fftshift(a)", "xp.fft.rfftfreq(9, 0.5)"),
    ],
)
def test_values_are_numpys(expression):
    square = HOST[0] @ HOST[0].T + np.eye(6, dtype=np.float32)
    ours, theirs = (
        eval(expression, {"xp": xp, "a": xp.asarray(HOST), "s": xp.asarray(square)})
        for xp in (cp, np)
    )
    assert isinstance(ours, cp.ndarray)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert_allclose(ours.get(), theirs, rtol=1e-4, atol=1e-5)


def test_which_results_are_on_the_device():
    a = cp.asarray(HOST)
    for result in (cp.allclose(a, a), cp.array_equal(a, a), cp.count_nonzero(a), cp.sqrt(4)):
        assert (type(result), result.ndim) == (cp.ndarray, 0)
    assert (cp.shape(a), cp.ndim(a), cp.iscomplexobj(a)) == (HOST.shape, 3, False)
    assert cp.result_type(a, np.int64) == np.float64
    assert type(cp.mean(HOST)) is np.float32  # It only calls the argument's method.


def test_out_is_returned():
    a, out = cp.asarray(HOST[0]), cp.zeros((6, 6), np.float32)
    assert cp.dot(a, a.T, out=out) is out
    with pytest.raises(ValueError, match="dtype"):
        cp.dot(a, a.T, out=cp.zeros((6, 6)))
    assert_allclose(out.get(), HOST[0] @ HOST[0].T, rtol=1e-5)
    assert cp.negative(a, a) is a
    cp.copyto(out, 3, where=cp.eye(6, dtype=bool))
    assert out.trace() == 18
    with pytest.raises(ValueError, match="non-scalar"):
        cp.copyto(a, HOST[0])


def test_a_function_that_is_called_back_can_change_its_argument():
    def mark(vector, widths, axis, options):
        assert isinstance(vector, cp.ndarray)
        vector[: widths[0]] = 7

    assert cp.pad(cp.arange(2), (1, 0), mark).tolist() == [7, 0, 1]


def test_files(tmp_path):
    cp.savez(tmp_path / "both.npz", a=cp.asarray(HOST))
    cp.save(tmp_path / "one.npy", cp.asarray(HOST))
    with cp.load(tmp_path / "both.npz") as archive:
        assert cp.array_equal(archive["a"], cp.load(tmp_path / "one.npy"))
    assert_allclose(np.load(tmp_path / "one.npy"), HOST)


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[
            (name, {"n": 10, "axis": 1})
            for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
        ],
        *[(name, {}) for name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "irfftn")],
        *[(name, {"s": (3, 9), "axes": (2, 0)}) for name in ("ifftn", "rfftn")],
    ],
)
def test_transforms_keep_single_precision(name, options, norm):
    host = HOST if name.startswith(("r", "ih")) else np.fft.rfftn(HOST).astype(np.complex64) / 99
    ours = getattr(cp.fft, name)(cp.asarray(host), norm=norm, **options)
    theirs = getattr(np.fft, name)(host, norm=norm, **options)
    assert ours.dtype == (np.complex64 if theirs.dtype.kind == "c" else np.float32)
    assert_allclose(ours.get(), theirs, atol=1e-4)


def test_a_transform_along_another_axis_is_not_contiguous():
    a = cp.asarray(HOST)
    assert cp.fft.fft(a).flags.c_contiguous
    assert cp.fft.fft2(a).flags.c_contiguous
    assert cp.fft.fft(a, axis=0).swapaxes(0, -1).flags.c_contiguous


def test_a_singular_matrix_raises_only_when_asked():
    assert not cp.isfinite(cp.linalg.inv(cp.zeros((2, 2)))).any()
    with cupyx.errstate(linalg="raise"), pytest.raises(np.linalg.LinAlgError):
        cp.linalg.inv(cp.zeros((2, 2)))
    with pytest.raises(np.linalg.LinAlgError):
        cp.linalg.inv(cp.zeros((2, 3)))


def test_a_seed_repeats_its_numbers_which_are_not_numpys():
    cp.random.seed(3)
    first = cp.random.rand(5)
    cp.random.seed(3)
    assert cp.array_equal(first, cp.random.rand(5))
    assert not np.allclose(first.get(), np.random.RandomState(3).rand(5))
    assert cp.array_equal(*(cp.random.default_rng(3).random(5) for _ in range(2)))


@pytest.mark.parametrize(
    ("draw", "dtype", "mean", "spread"),
    [
        ("state.rand(n, dtype='f4')", "f4", 0.5, 12**-0.5),
        ("state.normal(3, 2, n, 'f4')", "f4", 3, 2),
        ("state.randint(4, size=n, dtype='i1')", "i1", 1.5, 1.25**0.5),
        ("state.poisson(cp.full(n, 4.0))", "i8", 4, 2),
        ("state.choice(cp.asarray([1.0, 3.0]), n)", "f8", 2, 1),
        ("rng.standard_normal(n, 'f4')", "f4", 0, 1),
        ("rng.uniform(1, 3, n)", "f8", 2, 3**-0.5),
    ],
)
def test_distributions(draw, dtype, mean, spread):
    sources = {"state": cp.random.RandomState(1), "rng": cp.random.default_rng(1)}
    sample = eval(draw, {"cp": cp, "n": 40_000, **sources})
    assert (sample.shape, sample.dtype) == ((40_000,), dtype)
    assert_allclose([float(sample.mean()), float(sample.std())], [mean, spread], atol=0.06)


def test_shuffle_is_in_place():
    a = cp.arange(50)
    cp.random.RandomState(0).shuffle(a)
    assert a.tolist() != sorted(a.tolist()) == list(range(50))


def test_assertions_take_both_kinds_of_array():
    a = cp.testing.shaped_arange((2, 2))
    cp.testing.assert_array_equal(a, [[1, 2], [3, 4]])
    with pytest.raises(AssertionError, match="Not equal"):
        cp.testing.assert_allclose(a.get(), a + 1)


def test_a_warning_can_be_demanded():
    with cp.testing.assert_warns(UserWarning):
        warnings.warn("wanted", stacklevel=1)
    with pytest.raises((AssertionError, pytest.fail.Exception)), cp.testing.assert_warns(Warning):
        pass


def test_requirements_are_compared_with_what_is_installed():
    assert cp.testing.installed("numpy>=1.20", "cupy>=13")
    assert not cp.testing.installed("numpy", "no-such-distribution")
    for requirement, is_skipped in [("scipy", False), ("numpy<1", True)]:

        @cp.testing.with_requires(requirement)
        def test():
            pass

        assert [(mark.name, mark.args) for mark in test.pytestmark] == [("skipif", (is_skipped,))]


def test_the_private_argwhere_that_libraries_import():
    from cupy._core._routines_indexing import _ndarray_argwhere

    assert _ndarray_argwhere(cp.eye(2)[::-1]).tolist() == [[0, 1], [1, 0]]


def test_decorators_compare_with_numpy_for_each_dtype():
    seen = []

    @cp.testing.for_float_dtypes(no_float16=True)
    @cp.testing.numpy_cupy_allclose()
    def check(self, xp, dtype):
        seen.append((xp, dtype))
        return xp.arange(3, dtype=dtype) + (self if xp is cp else 0)

    check(0)
    assert set(seen) == {(xp, dtype) for xp in (cp, np) for dtype in (np.float32, np.float64)}
    with pytest.raises(AssertionError):
        check(1)


@cp.testing.parameterize(*cp.testing.product({"length": [1, 3], "make": [cp.ones]}))
class TestParameterized:
    def test_attributes_are_set(self):
        assert self.make(self.length).sum() == self.length


def test_shares_memory_by_bounds_or_exactly():
    a = cp.arange(4)
    assert cp.shares_memory(a[::2], a[1::2], "MAY_SHARE_BOUNDS")
    assert not cp.shares_memory(a[::2], a[1::2])


@pytest.mark.filterwarnings("error")
def test_broadcasts_are_plain_views_and_axes_may_be_a_list():
    row = cp.zeros(3)
    cp.broadcast_arrays(cp.ones((2, 3)), row)[1][0] = 1
    assert cp.broadcast_to(row, (2, 3)).sum(axis=[0, 1]) == cp.amax(row, axis=[0]) * 6 == 6
