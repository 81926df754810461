"""Graphs: work that is recorded once and replayed."""

import contextvars
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Guarded, Latch, module_of, pattern

N = 96
SHAPE = {"grid": 3, "block": 32}


@pytest.fixture
def mix(unigpu_device):
    """`mix(y, x, n)` sets y to 3 * y + x, so the order of launches shows in the result."""
    module_of(unigpu_device, "latch.cu")
    return module_of(unigpu_device, "work.cu")["mix"]


@pytest.fixture
def hosts():
    return pattern(N, np.uint32, 1), pattern(N, np.uint32, 2)


def used_bytes(device):
    gc.collect()
    device.synchronize()
    return device.memory_info().device.used_bytes


def test_nothing_runs_until_the_launch_and_each_replay_reads_the_arrays(unigpu_device, mix, hosts):
    x, y = hosts
    ours, guarded = unigpu_device.asarray(x), Guarded(unigpu_device, y)
    with unigpu_device.capture() as graph:
        mix(guarded.array, ours, N, **SHAPE)
        mix(ours, guarded.array, N // 2, **SHAPE)
    assert isinstance(graph, unigpu.Graph)
    np.testing.assert_array_equal(guarded.read(), y)
    for seed in range(3):
        x = pattern(N, np.uint32, 10 + seed)
        ours.copy_from(x)
        graph.launch()
        y = 3 * y + x
        x[: N // 2] = (3 * x + y)[: N // 2]
        np.testing.assert_array_equal(guarded.read(), y)
        np.testing.assert_array_equal(ours.to_numpy(), x)


def test_numbers_are_fixed_when_they_are_recorded(unigpu_device, mix, hosts):
    x, y = map(unigpu_device.asarray, hosts)
    count = np.array(5, np.int32)
    with unigpu_device.capture() as graph:
        mix(y, x, count, **SHAPE)
    count[()] = N
    graph.launch()
    np.testing.assert_array_equal(y.to_numpy()[5:], hosts[1][5:])
    np.testing.assert_array_equal(y.to_numpy()[:5], (3 * hosts[1] + hosts[0])[:5])


RECORD = np.dtype([("a", "u1"), ("b", "i2"), ("c", "f4")])
FILLS = [("u1", 7), ("f2", 1.5), ("f4", 0), ("f4", 1.5), ("f8", -2.3), (RECORD, (1, 2, 3))]


@pytest.mark.parametrize("kind", ["device", "pinned", "managed"])
def test_fills_and_copies_of_every_kind(unigpu_device, kind):
    if kind == "managed" and not unigpu_device.supports("managed_memory"):
        pytest.skip("the device has no managed memory")
    cases = []
    for dtype, value in FILLS:
        for length in (1, 9001):
            data = pattern((2, length), dtype)
            cases.append((Guarded(unigpu_device, data, kind=kind), data, value))
    with unigpu_device.capture() as graph:
        for guarded, _, value in cases:
            guarded.array[1].copy_from(guarded.array[0].copy())
            guarded.array[0].fill(value)
    for _ in range(2):
        graph.launch()
        for guarded, data, value in cases:
            data[1] = data[0]
            data[0] = value
            np.testing.assert_array_equal(guarded.read(), data)


def test_variables_large_shared_memory_and_odd_numbers_of_arguments(unigpu_device):
    names = [f"a{i}" for i in range(70)]
    module = unigpu_device.compile(f"""
        __constant__ int steps[3];
        __device__ int total;
        extern __shared__ int room[];
        __global__ void none() {{ total += steps[0] + steps[2]; }}
        __global__ void many(int last, {", ".join(f"int {name}" for name in names)}) {{
            room[last] = {" + ".join(names)};
            __syncthreads();
            total += room[last];
        }}""")
    steps, total = (module.variable(name, np.int32) for name in ("steps", "total"))
    given, nbytes = unigpu_device.asarray([10, 20], np.int32), 60 << 10
    with unigpu_device.capture() as graph:
        total.fill(1000)
        steps.fill(0)
        steps[1:] = given
        module["none"](grid=1, block=1)
        module["many"](nbytes // 4 - 1, *range(70), grid=1, block=1, shared_bytes=nbytes)
    for _ in range(2):
        graph.launch()
        assert total.item() == 1020 + sum(range(70))


def test_strided_and_overlapping_copies(unigpu_device):
    host = pattern((12, 12), np.int32)
    guarded = Guarded(unigpu_device, host)

    def step(array):
        array[...] = array.T
        array[1:] = array[:-1]
        array[:, ::3] = 5

    with unigpu_device.capture() as graph:
        step(guarded.array)
    for _ in range(2):
        graph.launch()
        step(host)
        np.testing.assert_array_equal(guarded.read(), host)


def test_every_reduction(unigpu_device):
    total, size = unigpu.reduction("sum", np.int64), 600_000
    values, index = unigpu_device.empty(size, np.int64), unigpu_device.empty(size, np.int64)
    bins, table = unigpu_device.empty(7, np.int64), unigpu_device.zeros((4, 6), np.int64)
    with unigpu_device.capture() as graph:
        bins.fill(0)
        total.scatter(bins, index, values)
        whole = total.reduce(values)
        total.apply(table, values[:24].reshape(6, 4).T)
        total.fold(table, 1, exclusive=False)
    expected_table = np.zeros((4, 6), np.int64)
    for seed in range(2):
        host, places = pattern(size, np.int64, seed), pattern(size, np.int64, seed + 5) % 7
        values.copy_from(host)
        index.copy_from(places)
        graph.launch()
        expected_table += host[:24].reshape(6, 4).T + 1
        assert whole.item() == host.sum()
        np.testing.assert_array_equal(bins.to_numpy(), np.bincount(places, host))
        np.testing.assert_array_equal(table.to_numpy(), expected_table)


@pytest.mark.parametrize("nested", [False, True])
def test_each_replay_reports_a_bad_index_on_its_own_stream(unigpu_device, nested):
    total, stream = unigpu.reduction("sum", np.int32), unigpu_device.create_stream()
    bins, index = unigpu_device.zeros(4, np.int32), unigpu_device.asarray([1, 9], np.int32)
    with unigpu_device.capture() as graph:
        total.scatter(bins, index, 1)
    if nested:
        inner = graph
        with unigpu_device.capture() as graph:
            inner.launch()
    unigpu_device.synchronize()
    for _ in range(2):
        graph.launch(stream)
        with pytest.raises(IndexError, match="index 9"):
            stream.synchronize()
    index.copy_from([1, 2], stream=stream)
    graph.launch(stream)
    assert bins.to_numpy().tolist() == [0, 3, 1, 0]


def test_a_stream_that_has_finished_its_replay_is_not_blamed_for_a_later_one(unigpu_device):
    first, second = unigpu_device.create_stream(), unigpu_device.create_stream()
    bins, index = unigpu_device.zeros(4, np.int32), unigpu_device.asarray([1], np.int32)
    with unigpu_device.capture() as graph:
        unigpu.reduction("sum", np.int32).scatter(bins, index, 1)
    unigpu_device.synchronize()
    graph.launch(first)
    first.synchronize()
    index.fill(9, stream=second)
    graph.launch(second)
    with Latch(second) as latch:
        latch.wait_until_reached()
        first.synchronize()
    with pytest.raises(IndexError, match="index 9"):
        second.synchronize()


def test_a_graph_keeps_what_it_uses_until_it_is_closed(unigpu_device, mix, hosts):
    y = unigpu_device.asarray(hosts[1])
    before = used_bytes(unigpu_device)
    x = unigpu_device.asarray(hosts[0])
    with unigpu_device.capture() as graph:
        mix(y, x, N, **SHAPE)
        mix(y, unigpu_device.full(N, 4, np.uint32), N, **SHAPE)
    x.close()
    assert used_bytes(unigpu_device) >= before + 2 * x.nbytes
    others = [unigpu_device.full(N, 99, np.uint32) for _ in range(8)]
    with Latch(unigpu_device.default_stream):
        graph.launch()
        graph.close()
        others += [unigpu_device.empty(N, np.uint32) for _ in range(8)]
        assert unigpu_device.memory_info().device.used_bytes >= before + 18 * x.nbytes
    np.testing.assert_array_equal(y.to_numpy(), 3 * (3 * hosts[1] + hosts[0]) + 4)
    del others
    assert used_bytes(unigpu_device) == before
    with pytest.raises(unigpu.ClosedError):
        graph.launch()


def test_a_graph_keeps_its_modules_and_what_was_retained(unigpu_device):
    source = "__device__ int n = 4; __global__ void k(int* out) { *out = ++n; }"
    out, other = unigpu_device.zeros(1, np.int32), np.zeros(3)
    watch = weakref.ref(other)
    with unigpu_device.capture() as graph:
        unigpu_device.compile(source)["k"](out, grid=1, block=1)
        unigpu_device.default_stream.retain(other)
    del other
    used_bytes(unigpu_device)
    graph.launch()
    graph.launch()
    assert (out.item(), watch() is None) == (6, False)
    del graph
    used_bytes(unigpu_device)
    assert watch() is None


@pytest.mark.parametrize("nested", [False, True])
def test_a_replay_is_queued_after_the_one_before(unigpu_device, mix, hosts, nested):
    x, y = map(unigpu_device.asarray, hosts)
    first, second = unigpu_device.create_stream(), unigpu_device.create_stream()
    with unigpu_device.capture() as graph:
        mix(y, x, N, **SHAPE)
    with unigpu_device.capture() as outer:
        graph.launch()
    for each in (graph, outer):
        each.launch(first)
        first.synchronize()
    with Latch(first):
        graph.launch(first)
        with second:
            (outer if nested else graph).launch()
        assert not second.is_done
        assert unigpu_device.default_stream.is_done
    np.testing.assert_array_equal(y.to_numpy(), 81 * hosts[1] + 40 * hosts[0])


def test_a_graph_can_be_recorded_in_another_and_may_be_empty(unigpu_device, mix, hosts):
    x, y = map(unigpu_device.asarray, hosts)
    with unigpu_device.capture() as outer:
        with unigpu_device.capture() as inner:
            mix(y, x, N, **SHAPE)
        with unigpu_device.capture() as empty:
            mix(y, x, N, grid=0, block=32)
        for graph in (inner, empty, inner):
            graph.launch()
    inner.close()
    empty.launch()
    outer.launch()
    np.testing.assert_array_equal(y.to_numpy(), 9 * hosts[1] + 4 * hosts[0])


def test_only_this_threads_work_is_recorded(unigpu_device, mix, hosts):
    x, y = map(unigpu_device.asarray, hosts)

    def elsewhere():
        mix(y, x, N, **SHAPE)
        unigpu_device.synchronize()
        return y.to_numpy()

    with ThreadPoolExecutor(1) as pool, unigpu_device.capture() as graph:
        x.fill(0)
        seen = pool.submit(contextvars.copy_context().run, elsewhere)  # As asyncio.to_thread does.
        np.testing.assert_array_equal(seen.result(), 3 * hosts[1] + hosts[0])
    graph.launch()
    assert not x.to_numpy().any()
    np.testing.assert_array_equal(y.to_numpy(), 3 * hosts[1] + hosts[0])


def test_threads_may_replay_one_graph(unigpu_device):
    total, counts = unigpu.reduction("sum", np.int32), unigpu_device.zeros(N, np.int32)
    with unigpu_device.capture() as graph:
        total.apply(counts, 1)
    unigpu_device.synchronize()
    start = threading.Barrier(3)

    def replay(stream):
        start.wait()
        for _ in range(20):
            graph.launch(stream)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(replay, [unigpu_device.create_stream() for _ in range(3)]))
    assert counts.to_numpy().tolist() == [60] * N


REFUSED = {
    "to_numpy": lambda given: given.y.to_numpy(),
    "item": lambda given: given.y[0].item(),
    "array wait": lambda given: given.y.synchronize(),
    "stream wait": lambda given: given.stream.synchronize(),
    "event wait": lambda given: given.event.synchronize(),
    "device wait": lambda given: given.y.device.synchronize(),
    "upload": lambda given: given.y.copy_from(np.ones(N, np.uint32)),
    "assignment": lambda given: given.y.__setitem__(0, given.host[:1]),
    "asarray": lambda given: given.y.device.asarray([1, 2]),
    "numpy view": lambda given: np.asarray(given.pinned),
    "numpy argument": lambda given: given.mix(given.y, given.host, N, **SHAPE),
    "numpy operand": lambda given: unigpu.reduction("sum", np.uint32).apply(given.y, given.host),
    "named stream": lambda given: given.y.fill(1, stream=given.stream),
    "default stream": lambda given: given.y.fill(1, stream=given.y.device.default_stream),
    "stream block": lambda given: given.stream.__enter__(),
    "record": lambda given: given.stream.record(),
    "wait": lambda given: given.stream.wait(given.event),
}


class Given:
    def __init__(self, device, mix, host):
        self.mix, self.y, self.stream = mix, device.asarray(host), device.create_stream()
        self.event, self.pinned = self.stream.record(), device.full(N, 1, np.uint32, kind="pinned")
        self.host = np.asarray(self.pinned)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_recorded_is_refused_and_leaves_no_trace(unigpu_device, mix, hosts, name):
    given = Given(unigpu_device, mix, hosts[1])
    with unigpu_device.capture() as graph:
        with pytest.raises(unigpu.UnsupportedError, match=r"graph|capture"):
            REFUSED[name](given)
        mix(given.y, given.pinned, N, **SHAPE)
    graph.launch()
    np.testing.assert_array_equal(given.y.to_numpy(), 3 * hosts[1] + 1)


def test_an_exception_closes_the_graph_and_the_device_goes_on(unigpu_device, mix, hosts):
    x, y = map(unigpu_device.asarray, hosts)
    block = unigpu_device.capture()
    with pytest.raises(TypeError, match="argument 3"), block as graph:  # noqa: PT012
        mix(y, x, N, **SHAPE)
        with pytest.raises(RuntimeError, match="still being recorded"):
            graph.launch()
        mix(y, x, 1.5, **SHAPE)
    with pytest.raises(unigpu.ClosedError):
        graph.launch()
    with pytest.raises(RuntimeError, match="only once"), block:
        pass
    mix(y, x, N, **SHAPE)
    np.testing.assert_array_equal(y.to_numpy(), 3 * hosts[1] + hosts[0])
