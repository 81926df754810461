"""Copies, conversions, assignment and parts of arrays, against NumPy."""

import numpy as np
import pytest

from unigpu.testing.conformance.conversions import check_conversion
from unigpu.testing.conformance.support import Guarded, Latch, module_of, pattern

RECORD = np.dtype([("i", "i4"), ("f", "f4")])
# Each dtype is read and written at least once. tests/runtime has all the pairs.
PAIRS = ["? f4", "i1 u8", "u2 f2", "i4 ?", "i8 f4", "u8 f8", "f2 i4", "f4 u1", "f4 i2", "f8 f2"]
PAIRS += ["f8 i8", "f4 c16", "c8 ?", "c16 c8", "u1 i1", "i2 u4", "u4 u2", "f8 u8", "f4 u4"]


@pytest.mark.parametrize("pair", PAIRS)
def test_astype_gives_numpys_values(unigpu_device, pair):
    check_conversion(unigpu_device, *pair.split())


def test_floats_beyond_an_integers_range_convert_alike_everywhere(unigpu_device):
    floats = unigpu_device.asarray([-1.5, 300.0, 3e9, -1e30, np.nan], np.float32)
    assert floats.astype(np.uint8).to_numpy().tolist() == [255, 44, 0, 0, 0]
    assert floats.astype(np.uint32).to_numpy().tolist() == [2**32 - 1, 300, 3 * 10**9, 0, 0]
    floats = floats.astype(np.float64)
    assert floats.astype(np.int64).to_numpy().tolist()[3:] == [-(2**63)] * 2


def test_astype_warns_of_a_lost_imaginary_part_and_refuses_what_is_no_number(unigpu_device):
    array = unigpu_device.asarray([1 + 2j], np.complex64)
    with pytest.warns(np.exceptions.ComplexWarning):
        assert array.astype(np.float32).item() == 1
    for dtype in (RECORD, ">f4", "S8", "M8[s]", ("f4", 2)):
        with pytest.raises(TypeError, match=r"convert|sub-array"):
            array.real[:0].astype(dtype)


@pytest.mark.parametrize("kind", ["device", "pinned"])
@pytest.mark.parametrize("dtype", ["u1", "f8", RECORD])
def test_copy_is_new_writable_and_c_ordered(unigpu_device, dtype, kind):
    host = pattern((5, 6), dtype)
    array = unigpu_device.asarray(host, kind=kind)
    views = [(array, host), (array.T[::-2], host.T[::-2]), (array[:0], host[:0])]
    views += [(array[2, 3], host[2, 3]), (array[0].broadcast_to((2, 6)), np.tile(host[0], (2, 1)))]
    for view, expected in views:
        copied = view.copy()
        assert (copied.kind, copied.shape) == (kind, view.shape)
        np.testing.assert_array_equal(copied.reshape(-1).to_numpy(), np.ravel(expected))
        copied.fill(0)
    np.testing.assert_array_equal(array.to_numpy(), host)


ASSIGNMENTS = [
    (np.s_[1], 7),
    (np.s_[1, 2], 2.9),
    (np.s_[-1, ::-2], np.float64(-3.5)),
    (np.s_[..., None], np.arange(6).reshape(6, 1)),
    (np.s_[1:3], [[1], [2]]),
    (np.s_[:, 0], np.full((1, 1, 4), 1.5)),
    (np.s_[:0], 1),
    ((), True),
]


@pytest.mark.parametrize(("key", "value"), ASSIGNMENTS)
def test_assignment_is_numpys(unigpu_device, key, value):
    host = pattern((4, 6), np.int32)
    guarded = Guarded(unigpu_device, host)
    guarded.array[key] = host[key] = value
    np.testing.assert_array_equal(guarded.read(), host)
    if np.ndim(value):
        guarded.array[key] = unigpu_device.asarray(2 * np.asarray(value, np.float32))
        host[key] = 2 * np.asarray(value)
        np.testing.assert_array_equal(guarded.read(), host)


def test_assignment_to_fields_and_over_its_own_source(unigpu_device):
    host = pattern(40, RECORD)
    guarded = Guarded(unigpu_device, host)
    for array in (guarded.array, host):
        array[3] = (1, 2.5)
        array["f"][1:] = array["i"][:-1]
    guarded.array["i"].view(np.float32)[...] = guarded.array["i"]
    host["i"].view(np.float32)[...] = host["i"].copy()
    np.testing.assert_array_equal(guarded.read(), host)


def test_a_refused_assignment_changes_nothing(unigpu_device):
    host = pattern((4, 6), np.uint8)
    array = unigpu_device.asarray(host)
    refused = [(0, [1, 2], ValueError), (0, 256, OverflowError), (0, 1j, TypeError)]
    refused += [(4, 1, IndexError), ([0], 1, IndexError), (0, array, ValueError)]
    for key, value, error in refused:
        with pytest.raises(error):
            array[key] = value
    with pytest.raises(ValueError, match="NaN"):
        array.view(np.int8)[0] = np.float64("nan")
    with pytest.raises(ValueError, match="read-only"):
        array.broadcast_to((2, 4, 6))[0] = 1
    np.testing.assert_array_equal(array.to_numpy(), host)


@pytest.mark.parametrize("dtype", ["c8", "c16", ">c8", "f4", "i2"])
def test_real_and_imag(unigpu_device, dtype):
    host = pattern((3, 5), dtype)
    array = unigpu_device.asarray(host)
    for ours, theirs in ((array.T.real, host.T.real), (array[::2].imag, host[::2].imag)):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours.to_numpy(), theirs)
    array.real[1] = host.real[1] = 4
    np.testing.assert_array_equal(array.to_numpy(), host)
    if host.dtype.kind != "c":
        with pytest.raises(ValueError, match="read-only"):
            array.imag.fill(1)


def test_the_zeros_of_imag_need_no_stream(unigpu_device):
    module_of(unigpu_device, "latch.cu")
    array, stream = unigpu_device.empty(3, "V24"), unigpu_device.create_stream()
    with Latch(unigpu_device.default_stream):
        with unigpu_device.capture():
            zeros = array.imag
        assert zeros.to_numpy(stream=stream).tobytes() == bytes(72)


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_assignment_reads_host_data_after_queued_work(unigpu_device, dtype):
    module_of(unigpu_device, "latch.cu")
    pinned, array = unigpu_device.zeros(1, np.int32, kind="pinned"), unigpu_device.empty(3, dtype)
    view = np.asarray(pinned)
    with Latch(unigpu_device.default_stream) as latch:
        pinned.fill(5)
        latch.open_soon()
        array[:] = view
    assert array.to_numpy().tolist() == [5] * 3


def test_item_waits_and_gives_a_python_value(unigpu_device):
    module_of(unigpu_device, "latch.cu")
    array, stream = unigpu_device.zeros((2, 1), np.int32), unigpu_device.create_stream()
    unigpu_device.synchronize()
    with Latch(stream) as latch:
        array.fill(-1, stream=stream)
        latch.open_soon()
        value = array[1].item()
    assert (value, type(value)) == (-1, int)
    assert unigpu_device.full((), (1, 2.5), RECORD).item() == (1, 2.5)
    for view in (array, array[:0]):
        with pytest.raises(ValueError, match="one element"):
            view.item()


def test_copy_from_refuses_for_a_field_what_it_refuses_for_an_array(unigpu_device):
    nested = np.dtype([("inner", RECORD), ("counts", "u1", 2)])
    array = unigpu_device.zeros(1, nested)
    for value, field in (([((1.9, 2), 0)], "inner.i"), ([((1, 2), [3, 4.0])], "counts")):
        with pytest.raises(TypeError, match=field):
            array.copy_from(value)
    with pytest.raises(TypeError, match=r"inner\.f"):
        array.copy_from(((1, "2"), 0))
    with pytest.raises(OverflowError):
        array.copy_from([((1, 2), [np.int64(-3), 0])])
    assert not any(array.to_numpy().tobytes())
    array.copy_from([((1, 2), [3, 4])])
    assert array.to_numpy().tobytes() == np.array([((1, 2), [3, 4])], nested).tobytes()
    assert unigpu_device.asarray([(1.9, 2)], RECORD).item() == (1, 2.0)
