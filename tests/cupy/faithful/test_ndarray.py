"""`cupy.ndarray`: its values, its layouts, and the mistakes that it refuses."""

import copy
import operator
import pickle

import cupy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

HOST = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4) % 7 + 1


def same(ours, theirs):
    assert isinstance(ours, cp.ndarray)
    assert (ours.shape, ours.dtype) == (np.shape(theirs), theirs.dtype)
    assert_allclose(ours.get(), theirs, rtol=1e-5)


@pytest.mark.parametrize(
    "expression",
    [
        *("a + 1", "2 / a", "a**2", "a // 2", "a % 3", "-a", "abs(a - 4)", "a > 3", "3 == a"),
        *("np.float32(2) * a", "np.float32(2) < a", "a[0] @ a[1].T", "divmod(a, 3)[1]"),
        *("a.astype('i2') << 2", "~(a > 3) & (a > 1)", "a.astype('i4') / 2", "a * 1j"),
        *("a.sum()", "a.sum(1, keepdims=True)", "a.astype('i1').sum()", "a.mean(axis=(0, 2))"),
        *("a.std(ddof=1)", "a.max(0)", "a.argmin(1)", "a.cumsum(1)", "a.clip(2, 5)", "a.any()"),
        *("a.argsort(kind='stable')", "a.round(1)", "a.repeat(2, 1)", "a.take([2, 0], 1)"),
        *(
            "a.T",
            "a.reshape(4, -1)",
            "a.T.reshape(-1)",
            "a.reshape(6, 4, order='F')",
            "a.T.ravel()",
        ),
        *("a.swapaxes(0, 1).flatten()", "a.diagonal(0, 1, 2)", "a.view('i4')", "(a * 1j).imag"),
        *("a[1, 2, 3]", "a[::-1, None, 1:]", "a[..., 1]", "a[a > 3]", "a[:, [2, 0]]", "a.flat[5]"),
        *("a[:, np.array([[2], [-1]])]", "a[..., np.array([3, 0])]", "a.T[:, np.array([1, 1])]"),
        *("a[:, :, np.array(2)]", "a[1:, np.array([2])]", "a[:, np.array([True, False, True])]"),
        *("a[np.array([1, 0]), :, [0, 3]]", "a[:0] + 1", "a.nonzero()[1]", "a[0].dot(a[0].T)"),
        *(
            "a.astype('i2') ** 2",
            "a.astype('u1') ** 3",
            "a.astype('i4') ** 0",
            "a[0, 0, 0].round()",
        ),
        *("a.astype('i4').round()", "(a.astype('i4') * 7).round(-1)", "(a.T / 3).round(2)"),
        *("np.sum(a, axis=0)", "np.sqrt(a)", "np.concatenate([a, a])", "np.linalg.norm(a[0])"),
    ],
)
def test_values_are_numpys(expression):
    results = [eval(expression, {"np": np, "a": a}) for a in (cp.asarray(HOST), HOST)]
    same(*results)


@pytest.mark.parametrize(
    "mistake",
    [
        *("a + h", "h + a", "a == h", "a + [1, 2, 3, 4]", "cp.add(h, h)", "cp.sin([1.0])"),
        *("np.asarray(a)", "np.array([a, a])", "np.testing.assert_allclose(h, np.array(a))"),
        *("cp.concatenate([a, h])", "cp.where(a > 1, a, h)", "a.dot(h)", "cp.fft.fft(h)"),
        *("cp.add(a, a, out=h)", "cp.add(a, a, where=a > 1)", "a.sum(where=a > 1)"),
        *("cp.sum(a, initial=1)", "range(cp.asarray(3))", "len(a.sum())", "hash(a)"),
        *("a.astype('f8', casting='safe')", "cp.asarray([a.sum(), 1.0])", "a.set(h.astype('f8'))"),
        *(
            "a.set(a)",
            "a.get(out=a)",
            "cp.add.at(a.astype('i1'), [0], 1)",
            "memoryview(a)",
            "cp.clip(a, h, 9)",
        ),
    ],
)
def test_host_data_and_numpys_extras_are_refused(mistake):
    with pytest.raises(TypeError):
        eval(mistake, {"np": np, "cp": cp, "a": cp.asarray(HOST), "h": HOST.copy()})


@pytest.mark.parametrize("data", [["text"], [None], np.ones(2, np.longdouble), np.ones(2, "M8[s]")])
def test_other_dtypes_are_refused(data):
    with pytest.raises(ValueError, match="Unsupported dtype"):
        cp.asarray(data)


def test_it_is_no_numpy_array():
    a = cp.asarray(HOST)
    assert not isinstance(a, np.ndarray)
    assert type(a.get()) is type(cp.asnumpy(a)) is np.ndarray
    assert (cp.get_array_module(a), cp.get_array_module(HOST)) == (cp, np)
    assert (a.device.id, a.data.device_id) == (0, 0)


def test_a_scalar_result_converts_when_asked():
    total = cp.asarray(HOST).sum()
    assert (total.ndim, float(total), int(total), total.item()) == (0, *[HOST.sum()] * 3)
    assert f"{total:.1f}" == f"{HOST.sum():.1f}"
    assert cp.arange(200)[:total].size == HOST.sum()
    with pytest.raises(ValueError, match="ambiguous"):
        bool(cp.ones(2))


def test_views_share_memory():
    a = cp.asarray(HOST)
    row, element = a[1], a[1, 2, 3]
    assert row.base is element.base is a
    assert (row.data.ptr - a.data.ptr, element.data.ptr - a.data.ptr) == (48, 92)
    element += 100
    cp.diagonal(a[0])[...] = -1
    assert row[2, 3] == HOST[1, 2, 3] + 100
    assert a[0, 1, 1] == -1
    assert cp.asarray(a) is cp.ascontiguousarray(a) is a.astype("f4", copy=False) is a
    assert not cp.shares_memory(a[cp.asarray(1)], a)


def test_copies_share_nothing():
    host = HOST.copy()
    a = cp.asarray(host)
    host[...] = a.get()[...] = 0
    for other in (a.copy(), cp.array(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a))):
        same(other, HOST)
        other.fill(0)
    same(a, HOST)


@pytest.mark.parametrize(
    "expression",
    ["t + t", "cp.exp(t)", "t.copy()", "t.sum(1)", "t[:, [0, 1]]", "cp.concatenate([t, t])"],
)
def test_new_arrays_have_cs_order(expression):
    result = eval(expression, {"cp": cp, "t": cp.asarray(HOST).T})
    assert result.flags.c_contiguous


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_rounding_gives_a_new_array_in_cs_order(dtype):
    t = cp.asarray(HOST.astype(dtype)).T
    rounded = t.round()
    assert rounded.flags.c_contiguous
    rounded += 1
    same(t, HOST.astype(dtype).T)


def test_a_transposed_output_is_written_where_it_lies():
    a = cp.asarray(HOST)
    t = a.T
    t *= 2
    assert cp.add(t, cp.asarray(HOST.T.copy()), out=t) is t
    same(a, 3 * HOST)
    assert cp.add(t, t, None).flags.c_contiguous


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 0, 2)])
def test_some_copies_keep_the_layout(axes):
    t = cp.asarray(HOST).transpose(axes)
    for other in (t.astype("i4"), cp.copy(t), cp.array(t), cp.empty_like(t), cp.zeros_like(t)):
        assert other.strides == t.strides
    assert cp.asarray(HOST.T).flags.f_contiguous
    assert cp.asarray(HOST.transpose(1, 0, 2)).flags.c_contiguous
    assert t.get().flags.c_contiguous


def test_assignment():
    a, expected = cp.asarray(HOST), HOST.copy()
    for array, xp in ((a, cp), (expected, np)):
        array[0] = 2.5
        array[1, :, 0] = xp.arange(3)
        array[array > 6] = -1
        array[[1], 2] = np.arange(4)
        array[1, 1:] *= array[1, :-1]
    same(a, expected)
    with pytest.raises(ValueError, match="non-scalar"):
        a[0] = HOST[0]
    with pytest.raises(TypeError):
        operator.iadd(a, 1j)


def test_an_array_of_indices_wraps_round_and_an_int_does_not():
    a = cp.arange(12).reshape(3, 4)
    assert a[..., cp.asarray([5, -6])].tolist() == [[1, 2], [5, 6], [9, 10]]
    assert cp.take(a, cp.asarray([13])).tolist() == [1]
    a[[4]] = 0
    assert a[1].sum() == 0
    with pytest.raises(IndexError):
        a[3]


def test_scatter_adds_repeated_indices():
    a = cp.zeros(3, np.float32)
    cp.add.at(a, cp.asarray([0, 2, 2]), cp.asarray([1, 2, 3]))
    assert a.tolist() == [1, 0, 5]
    with pytest.raises(NotImplementedError):
        cp.maximum.accumulate(a)


@pytest.mark.filterwarnings("error")
def test_arithmetic_never_warns():
    assert_array_equal((cp.asarray([1.0, 0.0]) / 0).get(), [np.inf, np.nan])
    assert (cp.asarray([1, -1, 2]) ** -1).tolist() == [1, -1, 0]


def test_halves_are_summed_in_single_precision():
    assert cp.ones((4096, 2), np.float16).sum(0).tolist() == [4096, 4096]


def test_get_and_set():
    a, out = cp.empty(HOST.shape, np.float32), np.empty_like(HOST)
    a.set(HOST)
    assert a.get(out=out) is out
    assert_array_equal(out, HOST)
    with pytest.raises(ValueError, match="Shape mismatch"):
        a.set(HOST[0])
    with pytest.raises(RuntimeError, match="non-contiguous"):
        a[..., ::2].set(HOST[..., ::2])


def test_an_array_over_a_pointer():
    a = cp.arange(6, dtype=np.int32)
    odd = cp.ndarray(3, np.int32, memptr=a.data + 4, strides=(8,))
    del a
    assert odd.tolist() == [1, 3, 5]
    unowned = cp.cuda.UnownedMemory(odd.data.ptr, 8, odd)
    assert cp.ndarray(2, np.int32, cp.cuda.MemoryPointer(unowned, 0)).tolist() == [1, 2]


def test_the_protocols_share_memory():
    class Producer:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    a = cp.asarray(HOST)[::-1, 1]
    for other in (cp.asarray(Producer(a)), cp.from_dlpack(a)):
        assert (other.data.ptr, other.strides) == (a.data.ptr, a.strides)
        same(other, HOST[::-1, 1])
    same(a + Producer(a), 2 * HOST[::-1, 1])


def test_a_subclass_survives_views_and_ufuncs():
    class Tagged(cp.ndarray):
        def __array_finalize__(self, obj):
            self.tag = getattr(obj, "tag", None)

    a = cp.asarray(HOST).view(Tagged)
    a.tag = "metres"
    assert [(type(x), x.tag) for x in (a[0], a + 1, cp.sin(a))] == [(Tagged, "metres")] * 3
    assert Tagged((2,)).tag is None
