"""Arrays of the libraries for ROCm, which speak CUDA's protocols and use CUDA's labels."""

from types import SimpleNamespace

import numpy as np
import pytest
from rocm_libraries import CupyLike, PinnedTensor, RealCupy

import unigpu
from unigpu.testing.conformance.support import Latch, pattern

SOURCE = "__global__ void add(int* y, const int* x) { y[threadIdx.x] += x[threadIdx.x]; }"
SHAPE = {"grid": 1, "block": 64}
X, Y = pattern(64, np.int32, 1), pattern(64, np.int32, 2)
PER_THREAD_STREAM = 2


@pytest.fixture(params=["stand-in", "real"])
def cupy(request, amd):
    if request.param == "stand-in":
        return CupyLike()
    library = pytest.importorskip("cupy")
    if not library.cuda.runtime.is_hip:
        pytest.skip("needs CuPy's build for ROCm")
    return RealCupy(library)


@pytest.fixture(scope="module")
def add(amd):
    return amd.compile(SOURCE)["add"]


def test_cupy_arrays_go_into_launches_reductions_and_copies(amd, cupy, add):
    x, y = cupy.array(X), cupy.array(Y)
    add(y, x, **SHAPE)
    total = unigpu.reduction("sum", np.int32)
    total.apply(y[::-2], x[::2])  # Only the arrays say which device to use.
    expected = X + Y
    expected[::-2] += X[::2]
    np.testing.assert_array_equal(cupy.to_numpy(y), expected)
    assert total.reduce(x[:0]).item() == 0
    for shared in (amd.asarray(x), unigpu.from_dlpack(x)):
        assert (shared.device, shared.ptr, shared.kind) == (amd, cupy.address(x), "device")
    np.testing.assert_array_equal(unigpu.device("cpu").asarray(x).to_numpy(), X)


def test_cupy_takes_our_array_after_its_work(amd, cupy, add):
    stream, x, y = amd.create_stream(), amd.asarray(X), amd.asarray(Y)
    with Latch(stream) as latch:
        add(y, x, stream=stream, **SHAPE)
        theirs = cupy.from_dlpack(y)
        latch.open_soon()
        np.testing.assert_array_equal(cupy.to_numpy(theirs), X + Y)
    assert cupy.address(theirs) == y.ptr


@pytest.mark.parametrize("which", ["null", "created", "per thread"])
def test_cupy_s_stream_is_waited_for_and_then_held_back(amd, cupy, add, which):
    x, y, ours, created = cupy.array(X), cupy.array(Y), amd.create_stream(), amd.create_stream()
    handle = {"null": 0, "created": created.handle, "per thread": PER_THREAD_STREAM}[which]
    theirs = amd.wrap_stream(handle)
    with cupy.on_stream(handle):
        for held, following in [(theirs, ours), (ours, theirs)]:
            with Latch(held):
                add(y, x, stream=ours, **SHAPE)
                assert not following.is_done
            amd.synchronize()
        np.testing.assert_array_equal(cupy.to_numpy(y), 2 * X + Y)


def test_cupy_s_managed_memory_is_known_as_such(amd, cupy):
    theirs = cupy.array(X, managed=True)
    for shared in (amd.asarray(theirs), unigpu.from_dlpack(theirs)):
        assert shared.kind == "managed"
        np.testing.assert_array_equal(np.asarray(shared), X)


def test_an_array_on_the_other_device_is_found_there(amd, cupy):
    if unigpu.probe()["hip"].device_count < 2:
        pytest.skip("needs two AMD devices")
    theirs = cupy.array(X, device=1)
    bare = SimpleNamespace(__cuda_array_interface__=theirs.__cuda_array_interface__)
    for foreign in (theirs, bare):
        total = unigpu.reduction("sum", np.int32).reduce(foreign)
        assert (total.device.index, total.item()) == (1, X.sum())
        copied = amd.asarray(foreign)
        assert copied.ptr != cupy.address(theirs)
        np.testing.assert_array_equal(copied.to_numpy(), X)


def test_hip_python_s_device_array_goes_into_a_launch(amd, hip, add):
    status, theirs = hip.hipMalloc(Y.nbytes)
    assert status == 0
    theirs.configure(shape=Y.shape, typestr=Y.dtype.str, itemsize=Y.itemsize)
    amd.asarray(theirs).copy_from(Y)
    add(theirs, amd.asarray(X), **SHAPE)
    np.testing.assert_array_equal(amd.asarray(theirs).to_numpy(), X + Y)
    amd.synchronize()
    hip.hipFree(theirs)


@pytest.mark.parametrize("number", [None, 0, 1])
def test_the_cuda_interface_alone_is_enough_as_numba_offers_it(amd, add, number):
    y = amd.asarray(Y)
    interface = {"version": 3, "data": (y.ptr, False), "shape": (64,), "typestr": "<i4"}
    theirs = SimpleNamespace(__cuda_array_interface__=interface | {"stream": number})
    add(theirs, amd.asarray(X), **SHAPE)
    np.testing.assert_array_equal(amd.asarray(theirs).to_numpy(), X + Y)


def test_an_interface_to_ordinary_memory_is_refused(amd, add):
    theirs = SimpleNamespace(__cuda_array_interface__=X.__array_interface__)
    with pytest.raises(TypeError, match="memory that HIP does not know"):
        add(amd.asarray(Y), theirs, **SHAPE)


def test_a_pinned_tensor_that_is_labelled_as_cuda_s_belongs_to_hip(amd, add):
    host = np.asarray(amd.asarray(Y, kind="pinned"))
    tensor = PinnedTensor(host)
    for stream in (None, amd.default_stream):
        shared = unigpu.from_dlpack(tensor, stream=stream)
        assert (shared.device, shared.kind, shared.ptr) == (amd, "pinned", host.ctypes.data)
    add(tensor, amd.asarray(X), **SHAPE)
    unigpu.reduction("sum", np.int32).apply(tensor, PinnedTensor(host))
    np.testing.assert_array_equal(host, 2 * (X + Y))
