"""Arrays: their making, their views, and copies between layouts and kinds."""

import copy
import itertools
import weakref

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Guarded, Latch, module_of, pattern

RECORD = np.dtype([("id", "i2"), ("position", "f8", 3), ("flag", "?")], align=True)
DTYPES = [*"?bBhHiIlLefdFD", "S3", ">i4", "M8[s]", RECORD]
VIEWS = [
    lambda a: a.T,
    lambda a: a[1],
    lambda a: a[-1, 2, 3, ...],
    lambda a: a[::-1, 1:, ::2],
    lambda a: a[..., None, 1:4],
    lambda a: a[:, 3:1],
    lambda a: a.transpose(1, -1, 0),
    lambda a: a.reshape(-1, 6)[::3],
    lambda a: a[:, :, ::2].reshape(20, 3),
    lambda a: a.view(np.uint8)[..., 1::4],
]


def kinds_of(device):
    return ["device", "pinned", *["managed"] * device.supports("managed_memory")]


def assert_same(array, expected):
    np.testing.assert_array_equal(array.to_numpy(), expected, strict=True)


def test_attributes(unigpu_device):
    for kind in kinds_of(unigpu_device):
        array = unigpu_device.empty((3, 5), np.float32, kind=kind)
        assert (array.shape, array.strides, array.dtype) == ((3, 5), (20, 4), np.float32)
        assert (array.ndim, array.size, array.nbytes, len(array)) == (2, 15, 60, 3)
        assert (array.kind, array.device, array.ptr % 256) == (kind, unigpu_device, 0)
        assert unigpu_device.pointer_kind(array.ptr + 59) == kind
    assert unigpu_device.pointer_kind(np.zeros(8).ctypes.data) is None
    assert unigpu_device.pointer_kind(0) is None


def test_every_dtype_and_kind_makes_the_round_trip(unigpu_device):
    for dtype, kind in itertools.product(DTYPES, kinds_of(unigpu_device)):
        host = pattern((7, 3), dtype)
        assert_same(unigpu_device.asarray(host, kind=kind), host)
        assert_same(unigpu_device.zeros((7, 3), dtype, kind=kind), np.zeros_like(host))
        assert_same(unigpu_device.full(5, host[2, 1], dtype, kind=kind), np.repeat(host[2, 1:2], 5))


def test_empty_and_zero_dimensional_arrays(unigpu_device):
    for shape in (0, (3, 0, 2), ()):
        array = unigpu_device.full(shape, 7, np.int16)
        assert_same(array, np.full(shape, 7, np.int16))
        array.copy_from(np.int16(4))
        assert_same(array.T, np.full(shape, 4, np.int16).T)


def test_bad_requests_are_refused(unigpu_device):
    unigpu_device.empty(1, np.float32)
    for shape in (-1, (-2, -2), (2**40, 2**40), (1,) * 100):
        with pytest.raises(ValueError, match=r"shape|dimensions"):
            unigpu_device.empty(shape, np.float32)
    for shape, dtype in [(2.0, "f4"), ((1, None), "f4"), (1, object), (1, [("a", "O")]), (1, "S")]:
        with pytest.raises(TypeError):
            unigpu_device.empty(shape, dtype)
    with pytest.raises(ValueError, match="pinned"):
        unigpu_device.empty(1, np.float32, kind="host")
    with pytest.raises(TypeError, match="objects"):
        unigpu_device.asarray([object()])
    with pytest.raises(TypeError, match="mask"):
        unigpu_device.asarray(np.ma.array([1, 2], mask=[0, 1]))
    with pytest.raises(TypeError, match="to_numpy"):
        copy.copy(unigpu_device.empty(1, np.float32))


def test_asarray_copies_host_data_in_c_order_and_shares_its_own(unigpu_device):
    host = pattern((4, 6), np.float64)
    expected = host.T.copy()
    array = unigpu_device.asarray(host.T)
    host[:] = -1
    assert array.strides == expected.strides
    assert_same(array, expected)
    assert unigpu_device.asarray(array) is array
    assert_same(unigpu_device.asarray([[1, 2], [3, 4]]), np.array([[1, 2], [3, 4]]))
    assert_same(unigpu_device.asarray(expected, np.int8), expected.astype(np.int8))
    with pytest.raises(TypeError, match="only host data"):
        unigpu_device.asarray(array, np.int8)


def test_views_match_numpy(unigpu_device):
    host = pattern((4, 5, 6), np.int32)
    array = unigpu_device.asarray(host)
    for view in VIEWS:
        assert_same(view(array), view(host))
    assert_same(array[0, 0].broadcast_to((2, 3, 6)), np.broadcast_to(host[0, 0], (2, 3, 6)))
    records = pattern(5, RECORD)
    assert_same(unigpu_device.asarray(records)["position"][::-1, 1], records["position"][::-1, 1])


def test_reshape_never_copies(unigpu_device):
    array = unigpu_device.empty((4, 6), np.float32)
    assert array.reshape((2, -1)).ptr == array.ptr
    with pytest.raises(ValueError, match="never copies"):
        array.T.reshape(24)


def test_copy_from_between_kinds(unigpu_device):
    host = pattern(1001, np.uint16)
    for source, destination in itertools.product(kinds_of(unigpu_device), repeat=2):
        out = Guarded(unigpu_device, np.zeros_like(host), kind=destination, offset=1)
        out.array.copy_from(unigpu_device.asarray(host, kind=source))
        np.testing.assert_array_equal(out.read(), host)


@pytest.mark.unigpu_requires("compile")
def test_copy_from_and_fill_write_only_the_view(unigpu_device):
    for view in VIEWS[:-1]:
        expected = pattern((4, 5, 6), np.int32)
        out = Guarded(unigpu_device, expected)
        source = pattern(view(expected).shape, np.int32, 1)
        for value in (source, unigpu_device.asarray(source + np.int32(1)), np.int32(-5)):
            view(out.array).copy_from(value)
            view(expected)[...] = value.to_numpy() if isinstance(value, unigpu.Array) else value
            np.testing.assert_array_equal(out.read(), expected)
        view(out.array).fill(77)
        view(expected)[...] = 77
        np.testing.assert_array_equal(out.read(), expected)


@pytest.mark.unigpu_requires("compile")
def test_a_large_strided_view_comes_back(unigpu_device):
    host = pattern((600, 500), np.int32)
    assert_same(unigpu_device.asarray(host)[::-50, ::7], host[::-50, ::7])


def test_python_values_become_what_numpy_makes_of_them(unigpu_device):
    for values, dtype in [([2**62 + 1, 1.5], "i8"), ([1, 2], ("f4", 3)), ([10**30, True], "f8")]:
        assert_same(unigpu_device.asarray(values, dtype), np.asarray(values, dtype))
    with pytest.raises(OverflowError, match="300"):
        unigpu_device.asarray([300, 1.0], np.uint8)


def test_copy_from_takes_only_numbers_that_fit(unigpu_device):
    for dtype in "?Bf":
        array = unigpu_device.zeros(2, dtype)
        for source in (None, [1, None], "1", [np.complex64(1j)]):
            with pytest.raises(TypeError, match="never converts"):
                array.copy_from(source)
        array.copy_from([np.array(1), np.False_])
        assert_same(array, np.array([1, 0], dtype))


def test_comparisons_are_refused_rather_than_false(unigpu_device):
    array = unigpu_device.zeros(2, np.int32)
    for other in (0, 0.0, [0, 0], array[:]):
        with pytest.raises(TypeError, match="to_numpy"):
            _ = array == other
        with pytest.raises(TypeError, match="to_numpy"):
            _ = other != array
    assert weakref.WeakKeyDictionary({array: 1})[array] == 1


def test_to_numpy_into_some_fields_leaves_the_others(unigpu_device):
    records = np.ones(3, [("x", "f4"), ("y", "f4"), ("z", "f4")])
    out = records[["x", "z"]]
    unigpu_device.zeros(3, out.dtype).to_numpy(out=out)
    assert records.tolist() == [(0, 1, 0)] * 3


def test_copy_from_broadcasts_and_never_converts(unigpu_device):
    array, row = unigpu_device.zeros((3, 4), np.int32), pattern(4, np.int32)
    array.copy_from(row.tolist())
    for source in (row.astype(np.int64), [1, 2, 3, 4.5], unigpu_device.zeros(4, np.float32)):
        with pytest.raises(TypeError, match="int32"):
            array.copy_from(source)
    with pytest.raises(ValueError, match="broadcast"):
        array.copy_from(row[:3])
    with pytest.raises(ValueError, match="read-only"):
        array.broadcast_to((2, 3, 4)).fill(0)
    with pytest.raises(TypeError, match="copy_from"):
        array.fill(row)
    assert_same(array, np.tile(row, (3, 1)))


def test_overlapping_copies_give_numpys_result(unigpu_device):
    for target, origin in [(np.s_[3:], np.s_[:-3]), (np.s_[:-3], np.s_[3:]), (np.s_[:], np.s_[:])]:
        host = pattern(100_000, np.int32)
        array = unigpu_device.asarray(host, kind="pinned")
        array[target].copy_from(array[origin])
        array[target].copy_from(np.asarray(array)[origin])
        for _ in range(2):
            host[target] = host[origin]
        assert_same(array, host)


def test_fill_of_a_long_odd_range(unigpu_device):
    value = np.array((3, (1.5, 2.5, 3.5), True), RECORD)
    out = Guarded(unigpu_device, np.zeros(7001, RECORD))
    out.array.fill(value)
    assert (out.read() == value).all()


def test_to_numpy_into_out(unigpu_device):
    host = pattern((3, 4), np.float32)
    array = unigpu_device.asarray(host)
    for out in (np.empty((3, 4), np.float32), np.empty((4, 6), np.float32).T[::2]):
        assert array.to_numpy(out=out) is out
        np.testing.assert_array_equal(out, host)
    with pytest.raises(TypeError, match="float64"):
        array.to_numpy(out=np.empty((3, 4)))
    with pytest.raises(ValueError, match="shape"):
        array.to_numpy(out=np.empty(12, np.float32))
    with pytest.raises(ValueError, match="read-only"):
        array.to_numpy(out=np.broadcast_to(host, (3, 4)))


def test_numpy_shares_pinned_and_managed_memory_only(unigpu_device):
    with pytest.raises(TypeError, match="to_numpy"):
        np.asarray(unigpu_device.zeros(4, np.int32))
    for kind in kinds_of(unigpu_device)[1:]:
        array = unigpu_device.zeros((2, 3), RECORD, kind=kind)
        shared = np.asarray(array.T)
        shared["id"][2, 1] = 9
        np.array(array)["id"] = 5
        assert array["id"].to_numpy().tolist() == [[0, 0, 0], [0, 0, 9]]
        array.close()
        unigpu_device.trim()
        assert shared["id"].sum() == 9


def test_reading_waits_for_every_stream_that_uses_the_allocation(unigpu_device):
    iota = module_of(unigpu_device, "work.cu")["iota"]
    for read in (unigpu.Array.to_numpy, np.asarray):
        array = unigpu_device.empty(64, np.int32, kind="pinned")
        first, second = unigpu_device.create_stream(), unigpu_device.create_stream()
        iota(array[32:], 32, 32, grid=1, block=32, stream=second)
        with Latch(first) as latch:
            iota(array[:32], 0, 32, grid=1, block=32, stream=first)
            iota(array[32:], 32, 32, grid=1, block=32, stream=second)
            latch.open_soon()
            assert read(array).tolist() == list(range(64))


def test_close(unigpu_device):
    array = unigpu_device.zeros(8, np.float32)
    first, second = array[:4], array[4:]
    first.close()
    assert_same(second, np.zeros(4, np.float32))
    array.close()
    array.close()
    other = unigpu_device.zeros(4, np.float32)
    uses = [lambda a: a.ptr, lambda a: a[1:], lambda a: a.fill(0), lambda a: a.to_numpy()]
    uses += [other.copy_from, unigpu.Array.synchronize, unigpu_device.asarray]
    for closed, use in itertools.product((first, second), uses):
        with pytest.raises(unigpu.ClosedError):
            use(closed)
    assert "closed" in repr(array)


def test_offsets_beyond_32_bits(unigpu_device):
    nbytes = 2**32 + 4096
    if unigpu_device.memory_info().free_bytes < nbytes + 2**30:
        pytest.skip("needs 5 GiB of free memory")
    array, tail = unigpu_device.empty(nbytes, np.uint8), pattern(4096, np.uint8)
    array[:4096].fill(1)
    array[2**32 :].copy_from(tail)
    assert array[2**32 :].ptr - array.ptr == 2**32
    assert_same(array[-4096:], tail)
    assert_same(array[:4096], np.ones(4096, np.uint8))
    array.close()
    unigpu_device.trim()
