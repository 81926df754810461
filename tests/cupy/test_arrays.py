"""How the stand-in's arrays meet unigpu: kernels, the checker, the pool, and bad pointers."""

import random
from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import numpy as np
import pytest
from cupy.cuda import runtime
from cupyx.scipy import ndimage, sparse

import unigpu

SOURCE = """
extern "C" __global__ void copy(float* to, const float* from) {
    to[threadIdx.x] = from[threadIdx.x];
}"""


@pytest.fixture(scope="module")
def copy():
    return cp.RawKernel(SOURCE, "copy")


@pytest.fixture
def checked(monkeypatch):
    monkeypatch.setenv("UNIGPU_BACKEND", "cpu+check")


@pytest.fixture
def plain(monkeypatch):
    monkeypatch.setenv("UNIGPU_BACKEND", "cpu")
    return unigpu.device()


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "a + 1",
            "a.sum()",
            "a[1]",
            "a[a > 2]",
            "a.T.copy()",
            "cp.fft.irfft(a)",
            "cp.zeros(3, 'f')",
        ),
        *("cp.random.rand(5, dtype='f')", "cp.linalg.inv(a[:, :3] ** 2)", "ndimage.sobel(a)"),
        *("sparse.csr_matrix(a).data", "cp.frombuffer(a.tobytes(), 'f')", "cp.diag(a).copy()"),
    ],
)
def test_every_result_goes_into_a_kernel(checked, copy, expression):
    a = cp.arange(12, dtype=np.float32).reshape(3, 4)
    result = eval(expression, {"cp": cp, "a": a, "ndimage": ndimage, "sparse": sparse})
    out = cp.empty_like(result)
    copy((1,), (result.size,), (out, result))
    np.testing.assert_array_equal(out.get(), result.get())


@pytest.mark.parametrize(
    "use", ["out + 1", "out.get()", "cp.sum(out)", "float(out[0])", "str(out)"]
)
def test_a_finding_is_raised_at_the_next_use(checked, copy, use):
    out = cp.zeros(4, np.float32)
    copy((1,), (4,), (out, cp.ones(8, np.float32)[:3] * 2))
    assert out[1:].reshape(1, 3).T.data.ptr  # Views do not wait.
    with pytest.raises(unigpu.CheckError, match="out of bounds"):
        eval(use, {"cp": cp, "out": out})


def test_the_checker_knows_which_part_the_host_wrote(checked, copy):
    source, out = cp.empty(64, np.float32), cp.empty(64, np.float32)
    source[:32] = 1
    copy((1,), (32,), (out, source))
    assert out[:32].sum() == 32
    total = cp.ElementwiseKernel("float32 x", "float32 y", "y = x > 0 ? x + 1 : 0")(source)
    with pytest.raises(unigpu.CheckError, match="uninitialised"):
        total.get()


def test_the_checker_finds_a_missing_wait_between_streams(checked, copy):
    first, second = (cp.cuda.Stream(non_blocking=True) for _ in range(2))
    a, b, c = (cp.ones(4, np.float32) for _ in range(3))

    def run(*, waits):
        copy((1,), (4,), (b, a), stream=first)
        if waits:
            second.wait_event(first.record())
        with second:
            copy((1,), (4,), (c, b))
        return c.tolist()

    assert run(waits=True) == [1] * 4
    with pytest.raises(unigpu.CheckError, match="between streams"):
        run(waits=False)


def test_an_array_known_only_by_its_address_outlasts_the_launch(checked, copy):
    out, source = cp.empty(4, np.float32), cp.arange(4, dtype=np.float32)
    copy((1,), (4,), (out, source.data.ptr))
    del source
    cp.empty(4, np.float32)
    assert out.tolist() == [0, 1, 2, 3]


def test_memory_stays_flat(plain, copy):
    def suite(tests):
        for _ in range(tests):
            a = cp.ones(int(2 ** sizes.uniform(4, 21)), np.float32)
            out = cp.empty_like(a)
            copy((1,), (8,), (out, a * 2))
            assert out[7] == 2
        del a, out
        plain.synchronize()
        return plain.memory_info().managed, cp.get_default_memory_pool().used_bytes()

    sizes = random.Random(0)
    (early, counted_early), (late, counted_late) = suite(20), suite(1500)
    assert (late.used_bytes, counted_late) == (early.used_bytes, counted_early)
    assert late.idle_bytes < 300 << 20


def test_a_loop_of_launches_that_never_waits_holds_little(plain, copy):
    source, before = cp.ones(8, np.float32), plain.memory_info().managed.used_bytes
    for _ in range(300):
        copy((1,), (8,), (cp.empty(1 << 20, np.float32), source))
        assert plain.memory_info().managed.used_bytes - before < 200 << 20


def test_numpys_own_arrays_stay_ordinary(plain):
    made = []
    cp.apply_along_axis(lambda row: made.append(np.ones(9)) or row, 0, cp.ones(2))
    for host in (*made, np.ones(9), cp.ones(9).get(), cp.mean(np.ones((2, 9)), 0)):
        assert plain.pointer_kind(host.ctypes.data) is None
    with pytest.warns(RuntimeWarning):
        np.ones(1) / 0


def test_threads(plain):
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: int((cp.arange(n) * 2).sum()), range(400))
    assert list(sums) == [n * (n - 1) for n in range(400)]


def test_dlpack_in_both_directions(plain):
    a = cp.arange(6.0)[::2]
    theirs = unigpu.from_dlpack(a)
    theirs.fill(7)
    for back in (cp.from_dlpack(theirs), cp.from_dlpack(a.toDlpack())):
        assert (back.data.ptr, back.tolist()) == (a.data.ptr, [7] * 3)
    with pytest.raises(TypeError, match="CPU arrays"):
        cp.from_dlpack(np.ones(1))


def test_bad_pointers_are_refused_before_they_are_used(plain):
    a, host = cp.zeros(4, np.uint8), np.zeros(8, np.uint8)
    with pytest.raises(ValueError, match="needs bytes 0 to 5 of an allocation that has 4"):
        cp.ndarray(5, np.uint8, a.data)
    for mistake in (
        lambda: a.data.copy_from_host(host.ctypes.data, 8),
        lambda: a.data.copy_to_host(0, 4),
        lambda: cp.cuda.UnownedMemory(host.ctypes.data, 8, host),
        lambda: runtime.memcpy(host.ctypes.data, a.data.ptr, 4, runtime.memcpyHostToDevice),
        lambda: runtime.memset(8, 0, 1),
        lambda: runtime.free(a.data.ptr),
        lambda: runtime.streamSynchronize(0xBAD),
    ):
        with pytest.raises(runtime.CUDARuntimeError):
            mistake()


@pytest.mark.parametrize("make", ["empty", "zeros"])
def test_too_large_an_array_is_cupys_error(plain, make):
    with pytest.raises(cp.cuda.memory.OutOfMemoryError, match="1,125,899,906,842,624 bytes"):
        getattr(cp, make)(1 << 50, np.uint8)


def test_the_runtime_follows_the_device(monkeypatch):
    for spec, lanes in (("cpu", 32), ("cpu+warp64", 64)):
        monkeypatch.setenv("UNIGPU_BACKEND", spec)
        assert (cp.cuda.Device().attributes["WarpSize"], runtime.is_hip) == (lanes, False)


def test_work_that_unigpu_queues_on_an_array_is_waited_for(checked):
    dev, a = unigpu.device(), cp.zeros(4, np.float32)
    kernel = dev.compile(SOURCE)["copy"]
    kernel(a, cp.arange(4, dtype=np.float32), grid=1, block=4)
    assert a.tolist() == [0, 1, 2, 3]
    shared = dev.asarray(a)
    assert a.sum() == 6
    kernel(shared, dev.zeros(2, np.float32), grid=1, block=4)
    with pytest.raises(unigpu.CheckError, match="out of bounds"):
        a.sum()


def test_the_cap_on_managed_memory_is_the_devices_size(project):
    source = """
        import unigpu.cupy
        unigpu.cupy.install()
        import cupy
        a = cupy.ones(4 << 20, "u1")
        print(*(each >> 20 for each in cupy.cuda.Device().mem_info))
        """
    assert project.script(source, UNIGPU_BACKEND="cpu", UNIGPU_FLAGS="-ll:msize 16") == "12 16\n"
