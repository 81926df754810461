"""Our calls inside a capture that another library, or the vendor's own API, has begun."""

import contextlib
import gc
import time
import types

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Latch, module_of, pattern

N = 64
SHAPE = {"grid": 1, "block": N}
X, Y = pattern(N, np.uint32, 1), pattern(N, np.uint32, 2)


class BareCapture:
    """By the vendor's own calls, in the strictest mode."""

    def __init__(self, device, blocking):
        driver = device._context.driver
        self._call, self._bindings = driver._api.call, driver._api.bindings
        self._is_cuda, self._owner = device.backend == "cuda", driver
        device._context.make_current()
        self._handle = driver.create_stream(0, blocking)
        self.stream = device.wrap_stream(types.SimpleNamespace(ptr=self._handle))

    @contextlib.contextmanager
    def capture(self):
        name = "CUstreamCaptureMode" if self._is_cuda else "hipStreamCaptureMode"
        self._call("StreamBeginCapture", self._handle, getattr(self._bindings, name)(0))
        try:
            yield
        finally:
            self._graph = self._call("StreamEndCapture", self._handle)
        self._executable = self._call("GraphInstantiateWithFlags", self._graph, 0)

    def replay(self):
        self._call("GraphLaunch", self._executable, self._handle)

    def drop(self):
        self._call("GraphExecDestroy", self._executable)
        self._call("GraphDestroy", self._graph)


class TorchCapture:
    def __init__(self, device):
        self._torch = torch = pytest.importorskip("torch")
        self._side, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self.stream = device.wrap_stream(self._side)

    def capture(self):
        return self._torch.cuda.graph(self._graph, stream=self._side)

    def replay(self):
        self._graph.replay()

    def drop(self):
        del self._graph

    def array(self, host):
        return self._torch.tensor(host, device="cuda")


class CupyCapture:
    def __init__(self, device, blocking):
        self._cupy = pytest.importorskip("cupy")
        self._side = self._cupy.cuda.Stream(non_blocking=not blocking)
        self.stream = device.wrap_stream(self._side)

    @contextlib.contextmanager
    def capture(self):
        with self._side:
            self._side.begin_capture()
            try:
                yield
            finally:
                self._graph = self._side.end_capture()

    def replay(self):
        self._graph.launch(self._side)

    def drop(self):
        del self._graph

    def array(self, host):
        return self._cupy.asarray(host)


CAPTURES = {
    "bare": lambda device: BareCapture(device, blocking=False),
    "bare, blocking": lambda device: BareCapture(device, blocking=True),
    "torch": TorchCapture,
    "cupy": lambda device: CupyCapture(device, blocking=False),
    "cupy, blocking": lambda device: CupyCapture(device, blocking=True),
}
LIBRARIES = [name for name in CAPTURES if "bare" not in name]


@pytest.fixture
def device(unigpu_device):
    if unigpu_device.backend == "cpu":
        pytest.skip("only a vendor's runtime captures streams")
    return unigpu_device


@pytest.fixture
def mix(device):
    return module_of(device, "work.cu")["mix"]


@pytest.fixture(params=CAPTURES)
def theirs(request, device):
    if request.param in LIBRARIES and device.backend != "cuda":
        pytest.skip("the real libraries are tested on cuda")
    made = CAPTURES[request.param](device)
    yield made
    device.synchronize()
    with contextlib.suppress(AttributeError):
        made.drop()
    wait_until_released(device)


def wait_until_released(device):
    """Where the driver cannot say that a graph is gone, the test has to."""
    kept = device._context._foreign_captures._kept
    if device.backend == "hip":
        kept.clear()
    deadline = time.monotonic() + 5
    while kept and time.monotonic() < deadline:
        gc.collect()
        device.memory_info()
    assert not kept


@pytest.mark.parametrize(("before", "count"), [(0, 3), (1022, 3), (0, 1100)])
def test_launches_are_captured_however_many_came_before(device, theirs, before, count):
    increment, counter = module_of(device, "work.cu")["increment"], device.zeros(1, np.int32)
    device.synchronize()
    with theirs.stream:
        for _ in range(before):
            increment(counter, grid=1, block=1)
        with theirs.capture():
            for _ in range(count):
                increment(counter, grid=1, block=1)
    for _ in range(2):
        device.synchronize()
        theirs.replay()
    device.synchronize()
    assert counter.item() == before + 2 * count


def test_all_kinds_of_work_are_captured_and_what_they_use_stays_alive(device, theirs, mix):
    total, large = unigpu.reduction("sum", np.uint32), pattern(700_001, np.uint32)
    y, values, bins = device.asarray(Y), device.asarray(large), device.zeros(120, np.uint32)
    wide = device.zeros(5000, np.float64)
    with device.capture() as ours:
        mix(y, device.full(N, 2, np.uint32), N, **SHAPE)
    device.empty(N, np.uint32).fill(0, stream=theirs.stream)  # Dropped while it is still in use.
    with theirs.capture(), theirs.stream:
        fresh = device.compile(f"// {time.time_ns()}\n__global__ void k(unsigned* y) {{ ++*y; }}")
        mix(y, device.full(N, 5, np.uint32), N, **SHAPE)
        ours.launch()
        fresh["k"](y, grid=1, block=1)
        wide.fill(0.1)
        total.scatter(bins, values.view(np.int32), 1)
        whole, turned = total.reduce(values), y.reshape(8, 8).T.copy()
        device.empty(3 << 20, np.uint8)
        device.trim()
    del ours, fresh, values
    device.synchronize()
    device.trim()
    others = [device.full(size, 9, np.uint32) for size in (N, N, N, 1, large.size)]
    np.testing.assert_array_equal(y.to_numpy(), Y)
    device.synchronize()
    theirs.replay()
    device.synchronize()
    expected = 3 * (3 * Y + 5) + 2
    expected[0] += 1
    np.testing.assert_array_equal(turned.to_numpy(), expected.reshape(8, 8).T)
    np.testing.assert_array_equal(bins.to_numpy(), np.bincount(large))
    assert whole.item() == large.sum()
    assert (wide.to_numpy() == 0.1).all()
    assert all((other.to_numpy() == 9).all() for other in others)


def test_work_through_a_bare_handle_just_before_the_capture_does_not_spoil_it(device, theirs, mix):
    x, y, handle = device.asarray(X), device.asarray(Y), theirs.stream.handle
    dropped = device.asarray(X)
    with Latch(theirs.stream):
        mix(y, dropped, N, **SHAPE, stream=device.wrap_stream(handle))
        del dropped
    with theirs.capture():
        mix(y, x, N, **SHAPE, stream=device.wrap_stream(handle))
        device.memory_info()
    device.synchronize()
    theirs.replay()
    device.synchronize()
    np.testing.assert_array_equal(y.to_numpy(), 9 * Y + 4 * X)


def test_a_replays_bad_index_is_raised_by_the_devices_wait(device, theirs):
    bins, index = device.zeros(4, np.uint32), device.asarray([7], np.int32)
    device.synchronize()
    with theirs.capture(), theirs.stream:
        unigpu.reduction("sum", np.uint32).scatter(bins, index, 1)
    theirs.replay()
    with pytest.raises(IndexError, match="index 7"):
        device.synchronize()


def test_what_would_spoil_the_capture_raises_first(device, theirs, mix):
    x, y, stream = device.asarray(X), device.asarray(Y), theirs.stream
    pinned = np.asarray(device.zeros(N, np.uint32, kind="pinned"))
    event = device.default_stream.record()
    device.synchronize()
    own_event = stream.record()
    refused = [stream.synchronize, stream.record, device.synchronize, y.to_numpy, y[0].item]
    refused += [lambda: stream.is_done, lambda: stream.wait(event), lambda: y.copy_from(X)]
    refused += [lambda: mix(y, pinned, N, **SHAPE), lambda: device.asarray(X)]
    with theirs.capture(), stream:
        for call in refused:
            with pytest.raises(unigpu.UnsupportedError, match="graph"):
                call()
            mix(y, x, 0, **SHAPE)
        for earlier in (event, own_event):
            with contextlib.suppress(unigpu.UnsupportedError):
                earlier.synchronize()
        mix(y, x, N, **SHAPE)
    theirs.replay()
    device.synchronize()
    np.testing.assert_array_equal(y.to_numpy(), 3 * Y + X)


def test_other_streams_go_on_working_meanwhile(device, theirs, mix):
    x, y, other = device.asarray(X), device.asarray(Y), device.create_stream()
    device.synchronize()
    with theirs.capture():
        mix(y, x, N, **SHAPE, stream=theirs.stream)
        with other:
            z = device.asarray(Y)
            for _ in range(1100):
                mix(z, x, 0, grid=1, block=1)
            mix(z, x, N, **SHAPE)
            np.testing.assert_array_equal(z.to_numpy(), 3 * Y + X)
    theirs.replay()
    device.synchronize()
    np.testing.assert_array_equal(y.to_numpy(), 3 * Y + X)


@pytest.mark.parametrize("theirs", [*LIBRARIES, "bare, blocking"], indirect=True)
def test_the_default_stream_is_refused_where_its_work_would_be_left_out(device, theirs, mix):
    x, y = device.asarray(X), device.asarray(Y)
    device.synchronize()
    with theirs.capture():
        for call in (lambda: mix(y, x, N, **SHAPE), lambda: y.fill(1), lambda: y.copy_from(x)):
            with pytest.raises(unigpu.UnsupportedError, match="wrap_stream"):
                call()
        mix(y, x, N, **SHAPE, stream=theirs.stream)
    theirs.replay()
    device.synchronize()
    np.testing.assert_array_equal(y.to_numpy(), 3 * Y + X)


@pytest.mark.parametrize("theirs", LIBRARIES, indirect=True)
def test_the_librarys_own_arrays_and_work_mix_with_ours(device, theirs):
    add = device.compile(
        "__global__ void add(int* y, int* x) { y[threadIdx.x] += x[threadIdx.x]; }"
    )
    host, other = X.astype(np.int32), device.create_stream()
    x, y = theirs.array(host), theirs.array(host)
    y *= 2
    add["add"](y, x, **SHAPE)
    device.synchronize()
    with theirs.capture():
        for stream in (None, other):
            with pytest.raises(unigpu.UnsupportedError, match="wrap_stream"):
                add["add"](y, x, **SHAPE, stream=stream)
        with theirs.stream:
            y *= 2
            add["add"](y, x, **SHAPE)
            unigpu.reduction("sum", np.int32).apply(y, x)
            y *= 2
    del x
    others = [theirs.array(host + 50) for _ in range(4)]
    device.synchronize()
    theirs.replay()
    device.synchronize()
    np.testing.assert_array_equal(device.asarray(y).to_numpy(), 16 * host)
    del others


@pytest.mark.parametrize("theirs", LIBRARIES, indirect=True)
def test_the_librarys_arrays_can_be_in_our_graph(device, theirs):
    total, host = unigpu.reduction("sum", np.int32), X.astype(np.int32)
    x, y = theirs.array(host), theirs.array(host)
    with device.capture() as graph:
        total.apply(y, x)
    x *= 3
    del x
    others = [theirs.array(host + 50) for _ in range(4)]
    graph.launch()
    np.testing.assert_array_equal(device.asarray(y).to_numpy(), 4 * host)
    del others
