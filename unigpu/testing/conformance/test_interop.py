"""DLPack and `__cuda_array_interface__`, with NumPy and with our own arrays as the other side."""

import gc

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Latch, module_of, pattern

SHAPE = {"grid": 1, "block": 32}


class Foreign:
    """Another library's array: DLPack, and nothing else."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OldForeign(Foreign):
    """One from before DLPack 1.0."""

    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.fixture
def iota(unigpu_device):
    kernel = module_of(unigpu_device, "work.cu")["iota"]
    kernel(None, 0, 0, **SHAPE)
    return kernel


@pytest.mark.parametrize("producer", [Foreign, OldForeign])
def test_dlpack_shares_every_dtype_and_layout(unigpu_device, producer):
    for dtype in "?bBhHiIlLefdFD":
        host = pattern((4, 6), dtype)
        array = unigpu_device.asarray(host)
        array.synchronize()
        for view in (lambda a: a, lambda a: a.T[::-1, 1:], lambda a: a[1, 2, ...], lambda a: a[:0]):
            shared = unigpu.from_dlpack(producer(view(array)), stream=unigpu_device.default_stream)
            assert (shared.ptr, shared.strides) == (view(array).ptr, view(array).strides)
            assert (shared.device, shared.kind) == (unigpu_device, "device")
            np.testing.assert_array_equal(shared.to_numpy(), view(host), strict=True)


def test_a_foreign_array_goes_straight_into_a_launch_and_a_copy(unigpu_device, iota):
    array, other = unigpu_device.zeros(32, np.int32), unigpu_device.zeros(32, np.int32)
    iota(Foreign(array), 3, 32, **SHAPE)
    other.copy_from(Foreign(array))
    assert other.to_numpy().tolist() == list(range(3, 35))
    with pytest.raises(TypeError, match="int32"):
        iota(Foreign(array.view(np.float32)), 0, 0, **SHAPE)
    with pytest.raises(TypeError, match="host memory"):
        iota(Foreign(np.zeros(32, np.int32)), 0, 0, **SHAPE)


def test_asarray_shares_a_foreign_device_array_and_copies_a_host_one(unigpu_device):
    array, host = unigpu_device.zeros(8, np.int32), pattern(8, np.int32)
    assert unigpu_device.asarray(Foreign(array)).ptr == array.ptr
    copied = unigpu_device.asarray(Foreign(host))
    assert copied.ptr != host.ctypes.data
    np.testing.assert_array_equal(copied.to_numpy(), host)


@pytest.mark.parametrize(
    "kind", ["pinned", pytest.param("managed", marks=pytest.mark.unigpu_requires("managed_memory"))]
)
def test_the_kind_comes_from_the_memory_and_not_from_its_label(unigpu_device, kind):
    array = unigpu_device.asarray(pattern(8, np.int32), kind=kind)
    mislabelled = Foreign(array)
    mislabelled.__dlpack_device__ = unigpu_device.empty(1, np.int32).__dlpack_device__
    shared = unigpu.from_dlpack(mislabelled, stream=unigpu_device.default_stream)
    assert (shared.kind, shared.ptr) == (kind, array.ptr)


def test_a_busy_producer_is_waited_for(unigpu_device, iota):
    producer, consumer = unigpu_device.create_stream(), unigpu_device.create_stream()
    array, copied = unigpu_device.empty(32, np.int32), unigpu_device.empty(32, np.int32)
    with Latch(producer) as latch:
        iota(array, 100, 32, stream=producer, **SHAPE)
        latch.open_soon()
        copied.copy_from(Foreign(array), stream=consumer)
        assert copied.to_numpy().tolist() == list(range(100, 132))


def test_a_consumer_keeps_the_memory_and_then_returns_it(unigpu_device):
    before, host = unigpu_device.memory_info().device.used_bytes, pattern(64, np.int32)
    array = unigpu_device.asarray(host)
    shared, unused = unigpu_device.asarray(Foreign(array)), array.__dlpack__()
    array.close()
    unigpu_device.zeros(64, np.int32)
    np.testing.assert_array_equal(shared.to_numpy(), host)
    del shared, unused
    gc.collect()
    for _ in range(2):  # The import ends first, and only then the export.
        unigpu_device.synchronize()
    assert unigpu_device.memory_info().device.used_bytes <= before


def test_numpy_takes_pinned_memory_after_its_work(unigpu_device, iota):
    stream, array = unigpu_device.create_stream(), unigpu_device.empty(32, np.int32, kind="pinned")
    with Latch(stream) as latch:
        iota(array, 0, 32, stream=stream, **SHAPE)
        latch.open_soon()
        shared = np.from_dlpack(array[::-2])
        assert shared.tolist() == list(range(31, 0, -2))
    assert shared.ctypes.data == array[::-2].ptr


def test_the_read_only_flag_travels(unigpu_device):
    readonly = unigpu_device.zeros(4, np.int32).broadcast_to((2, 4))
    with pytest.raises(ValueError, match="read-only"):
        unigpu_device.asarray(Foreign(readonly)).fill(1)
    with pytest.raises(BufferError, match="read-only"):
        readonly.__dlpack__()


def test_an_export_can_ask_for_a_copy(unigpu_device):
    if np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("needs the options that from_dlpack gained in NumPy 2.1")
    host = pattern(6, np.float32)
    array = unigpu_device.asarray(host)
    copied = np.from_dlpack(array, device="cpu", copy=True)
    array.fill(0)
    array.synchronize()
    np.testing.assert_array_equal(copied, host)


def test_what_dlpack_cannot_describe_is_refused(unigpu_device):
    records = unigpu_device.zeros(4, [("a", "f4"), ("b", "u1")])
    for array in (records, records["a"], unigpu_device.zeros(4, ">i4")):
        with pytest.raises(BufferError, match="DLPack"):
            array.__dlpack__(max_version=(1, 0))
    with pytest.raises(BufferError, match="device"):
        records["b"].__dlpack__(dl_device=(7, 0))
    with pytest.raises(ValueError, match="stream=-2"):
        records["b"].__dlpack__(stream=-2)
    with pytest.raises(TypeError, match="asarray"):
        unigpu.from_dlpack([1, 2])


def test_the_cuda_protocols_are_offered_on_cuda_only(unigpu_device):
    array, stream = unigpu_device.zeros(4, np.int32), unigpu_device.create_stream()
    on_cuda = array.__dlpack_device__()[0] == 2
    assert hasattr(array, "__cuda_array_interface__") == on_cuda
    assert hasattr(stream, "__cuda_stream__") == on_cuda
    if on_cuda:
        assert stream.__cuda_stream__() == (0, stream.handle)
        assert array[::2].__cuda_array_interface__["strides"] == (8,)
