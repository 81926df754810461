"""Arrays and streams of the real CuPy, PyTorch, JAX and Numba, both ways and with no copies."""

import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unigpu
from unigpu._runtime.native import core as native
from unigpu.testing.conformance.support import Latch, module_of, pattern

SHAPE = {"grid": 1, "block": 64}
SOURCE = """
#include <cuda_bf16.h>
__global__ void add(int* y, const int* x) { y[threadIdx.x] += x[threadIdx.x]; }
__global__ void first(float* y, unigpu::View<const float, 1> x) { *y = x(0); }
__global__ void widen(float* y, const __nv_bfloat16* x) { *y = __bfloat162float(*x); }
"""


@pytest.fixture(scope="module")
def module(cuda):
    module_of(cuda, "latch.cu")
    return cuda.compile(SOURCE)


@pytest.fixture(scope="module")
def torch(cuda):
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def cupy(cuda):
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def jax(cuda):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


@pytest.fixture(scope="module")
def numba(cuda):
    return pytest.importorskip("numba.cuda")


@pytest.fixture(params=["cupy", "torch", "jax", "numba"])
def to_device(request):
    library = request.getfixturevalue(request.param)
    return {
        "cupy": lambda host: library.asarray(host),
        "torch": lambda host: library.tensor(host, device="cuda"),
        "jax": lambda host: library.numpy.asarray(host),
        "numba": lambda host: library.to_device(host),
    }[request.param]


def test_foreign_arrays_go_into_launches_and_reductions(cuda, module, to_device):
    host = pattern(64, np.int32)
    x, y = to_device(host), cuda.zeros(64, np.int32)
    for _ in range(2):  # The second launch takes the fast path.
        module["add"](y, x, **SHAPE)
    np.testing.assert_array_equal(y.to_numpy(), 2 * host)
    assert cuda.asarray(x).ptr == cuda.asarray(x).ptr
    with pytest.raises(TypeError, match="int32"):
        module["add"](y, to_device(host.astype(np.float32)), **SHAPE)
    assert unigpu.reduction("sum", np.int32).reduce(x).to_numpy() == host.sum()


def test_cupy_both_ways(cuda, module, cupy):
    host = pattern((8, 8), np.int32)
    theirs, ours = cupy.asarray(host), cuda.asarray(host)
    module["add"](theirs, ours, **SHAPE)
    np.testing.assert_array_equal(theirs.get(), 2 * host)
    assert unigpu.from_dlpack(theirs).ptr == theirs.data.ptr
    for convert in (cupy.asarray, cupy.from_dlpack):
        shared = convert(ours.T[::2])
        assert shared.data.ptr == ours.ptr
        np.testing.assert_array_equal(shared.get(), host.T[::2])
    np.testing.assert_array_equal(cuda.asarray(theirs[::-1]).to_numpy(), 2 * host[::-1])
    with pytest.raises(ValueError, match="View"):
        module["add"](theirs.T, ours, **SHAPE)


def test_only_cupy_arrays_that_need_no_ordering_take_the_fast_path(cuda, cupy):
    theirs = cupy.arange(64, dtype=np.int32)[8:]
    ours = native.exchange(theirs, cuda.default_stream)
    assert (ours.ptr, ours.shape, ours.dtype) == (theirs.data.ptr, (56,), np.int32)
    assert native.exchange(theirs[::2], cuda.default_stream) is None
    assert native.exchange(theirs, cuda.create_stream()) is None
    with cupy.cuda.Stream(non_blocking=True) as stream:
        assert native.exchange(theirs, cuda.default_stream) is None
        assert native.exchange(theirs, cuda.wrap_stream(stream)) is not None


def test_torch_both_ways(cuda, module, torch):
    host = pattern((8, 8), np.int32)
    theirs, ours = torch.tensor(host, device="cuda"), cuda.asarray(host)
    module["add"](theirs, ours, **SHAPE)
    np.testing.assert_array_equal(theirs.cpu(), 2 * host)
    assert unigpu.from_dlpack(theirs[1:]).ptr == theirs[1:].data_ptr()
    for convert in (torch.from_dlpack, lambda array: torch.as_tensor(array, device="cuda")):
        shared = convert(ours.T[::2])
        assert shared.data_ptr() == ours.ptr
        np.testing.assert_array_equal(shared.cpu(), host.T[::2])
    with pytest.raises(ValueError, match="View"):
        module["add"](theirs.T, ours, **SHAPE)


def test_torch_host_tensors(cuda, module, torch):
    host = pattern(64, np.int32)
    with pytest.raises(TypeError, match="host memory"):
        module["add"](torch.tensor(host), cuda.asarray(host), **SHAPE)
    pinned = torch.tensor(host).pin_memory()
    module["add"](pinned, cuda.asarray(host), **SHAPE)
    np.testing.assert_array_equal(pinned, 2 * host)
    np.testing.assert_array_equal(cuda.asarray(torch.tensor(host)).to_numpy(), host)


def test_torch_special_tensors(cuda, module, torch):
    out = cuda.zeros(1, np.float32)
    pytest.importorskip("ml_dtypes")
    for _ in range(2):
        module["widen"](
            out, torch.tensor([2.5], dtype=torch.bfloat16, device="cuda"), grid=1, block=1
        )
        assert out.to_numpy()[0] == 2.5
    for value in (1.0, 2.0):
        weights = torch.full((2,), value, device="cuda", requires_grad=True)
        module["first"](out, weights.detach(), grid=1, block=1)
        assert out.to_numpy()[0] == value
    lazy = torch.tensor([1 + 2j, 3 + 4j], device="cuda").conj()
    with pytest.raises(BufferError):
        module["first"](out, lazy.imag, grid=1, block=1)
    with pytest.raises((BufferError, RuntimeError), match="conj"):
        cuda.asarray(lazy)


def test_jax_and_numba_take_our_arrays(cuda, jax, numba):
    host = pattern(64, np.float32)
    ours = cuda.asarray(host)
    shared = jax.numpy.from_dlpack(ours)
    assert shared.unsafe_buffer_pointer() == ours.ptr
    np.testing.assert_array_equal(shared, host)
    np.testing.assert_array_equal(numba.as_cuda_array(ours).copy_to_host(), host)


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_busy_producer_is_waited_for_and_then_held_back(cuda, module, name, request):
    library = request.getfixturevalue(name)
    if name == "torch":
        side = library.cuda.Stream()
        on_side, x = (
            library.cuda.stream(side),
            library.zeros(64, dtype=library.int32, device="cuda"),
        )
    else:
        on_side = side = library.cuda.Stream(non_blocking=True)
        x = library.zeros(64, np.int32)
    y = cuda.zeros(64, np.int32)
    x += 1
    module["add"](y, x, **SHAPE)
    cuda.synchronize()
    with on_side:
        with Latch(cuda.wrap_stream(side)):
            x += 1
            module["add"](y, x, **SHAPE)
            assert not cuda.default_stream.is_done
        with Latch(cuda.default_stream) as latch:
            module["add"](y, x, **SHAPE)
            x += 1
            latch.open_soon()
            cuda.synchronize()
    assert y.to_numpy().tolist() == [1 + 2 + 2] * 64


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_consumer_waits_for_our_busy_stream(cuda, module, name, request):
    library, stream = request.getfixturevalue(name), cuda.create_stream()
    x, y = cuda.full(64, 5, np.int32), cuda.zeros(64, np.int32)
    module["add"](y, x, **SHAPE)
    assert int(library.from_dlpack(y).sum()) == 5 * 64
    with Latch(stream) as latch:
        module["add"](y, x, stream=stream, **SHAPE)
        total = library.from_dlpack(y).sum()
        latch.open_soon()
        assert int(total) == 10 * 64


def test_queued_work_keeps_a_foreign_array_alive(cuda, module, cupy, torch):
    stream, y = cuda.create_stream(), cuda.zeros(64, np.int32)
    x, tensor = cupy.ones(64, np.int32), torch.ones(64, dtype=torch.int32, device="cuda")
    module["add"](y, x, **SHAPE)
    cuda.synchronize()
    watch, allocated = weakref.ref(x), torch.cuda.memory_allocated()
    with Latch(stream):
        module["add"](y, x, stream=stream, **SHAPE)
        module["add"](y, tensor, stream=stream, **SHAPE)
        del x, tensor
        gc.collect()
        assert watch() is not None
        assert torch.cuda.memory_allocated() == allocated
    stream.synchronize()
    assert watch() is None
    assert torch.cuda.memory_allocated() < allocated
    assert y.to_numpy().tolist() == [3] * 64


def test_streams_both_ways(cuda, cupy, torch):
    ours, theirs, cupys = cuda.create_stream(), torch.cuda.Stream(), cupy.cuda.Stream()
    assert cuda.wrap_stream(theirs).handle == theirs.cuda_stream
    assert cuda.wrap_stream(cupys).handle == cupys.ptr
    assert cuda.wrap_stream(torch.cuda.default_stream()) is cuda.default_stream
    core = pytest.importorskip("cuda.core").Device(cuda.index)
    core.set_current()
    assert int(core.create_stream(ours).handle) == ours.handle


def test_torch_takes_the_fast_way_in(cuda, module, torch):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip(f"PyTorch {torch.__version__} has no C exchange API")
    tensor = torch.zeros(8, device="cuda")
    cuda.asarray(tensor)
    assert native.exchange(tensor[2:], cuda.default_stream).ptr == tensor[2:].data_ptr()


def test_a_launch_from_a_new_thread_leaves_its_context_as_it_was(cuda, module):
    from cuda.bindings import driver

    x, y = cuda.full(64, 1, np.int32), cuda.zeros(64, np.int32)

    def launch_with(context):
        driver.cuCtxSetCurrent(context)
        module["add"](y, x, **SHAPE)
        return y.to_numpy()[0], int(driver.cuCtxGetCurrent()[1])

    ours = cuda._context.driver.launch_entry_points().context
    with ThreadPoolExecutor(1) as pool:
        assert list(pool.map(launch_with, [0, ours, 0])) == [(1, 0), (2, ours), (3, 0)]


def test_managed_memory_is_known_as_such_whatever_its_library_calls_it(cuda, cupy, torch):
    theirs = cupy.ndarray(64, np.int32, cupy.cuda.malloc_managed(256))
    for foreign in (theirs, theirs[::2], torch.as_tensor(theirs, device="cuda")):
        assert cuda.asarray(foreign).kind == unigpu.from_dlpack(foreign).kind == "managed"
