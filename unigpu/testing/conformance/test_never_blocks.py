"""Each call that the manual says does not block, made while a latch holds its stream."""

from types import SimpleNamespace

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Guarded, Latch, module_of, pattern

COUNT = 5003
KINDS = [
    "device",
    "pinned",
    pytest.param("managed", marks=pytest.mark.unigpu_requires("managed_memory")),
]
RECORD = np.dtype([("x", "f4"), ("y", "i8"), ("z", "u1")])


class Foreign:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def assign(destination, key, value):
    destination[key] = value


def close_a_busy_array(s):
    array = s.a.copy()
    array.close()


def close_a_busy_stream(s):
    stream = s.device.create_stream()
    stream.wait(s.stream)
    s.b.copy_from(s.a, stream=stream)
    s.stream.wait(stream)
    stream.close()


def create_a_stream_after_dropping_a_busy_one(s):
    s.device.create_stream().wait(s.stream)
    s.device.create_stream()


def use_a_borrowed_stream(s):
    borrowed = s.device.wrap_stream(s.stream.handle)
    s.a.fill(1.5, stream=borrowed)
    borrowed.close()


def close_a_busy_graph(s):
    s.graph.launch()
    s.graph.close()


def submit_a_task(s):
    s.executor.submit(lambda: None, after=[s.stream.record()])


# These need no kernel, so they must not block even the first time.
PLAIN_CALLS = {
    "empty": lambda s: s.device.empty(3 << 20, np.uint8, kind=s.kind),
    "zeros": lambda s: s.device.zeros(COUNT, np.float64, kind=s.kind),
    "full": lambda s: s.device.full(COUNT, 1.5, np.float64, kind=s.kind),
    "views": lambda s: s.a[1:].reshape(2, -1).T[None, 0].broadcast_to((3, 2)).real,
    "fill with a byte": lambda s: s.a.fill(0),
    "fill with a word": lambda s: s.a.view(np.float32).fill(1.5),
    "fill with two words": lambda s: s.a.fill(1.5),
    "fill with half a word": lambda s: s.a.view(np.uint16)[1:].fill(258),
    "assign a number": lambda s: assign(s.a, 3, 1.5),
    "copy": lambda s: s.a.copy(),
    "copy_from": lambda s: s.b.copy_from(s.a),
    "copy_from with overlap": lambda s: s.a[1:].copy_from(s.a[:-1]),
    "copy_from every kind": lambda s: [s.a.copy_from(other) for other in s.others],
    "asarray": lambda s: [s.device.asarray(s.a, kind=other.kind) for other in s.others],
    "from_dlpack": lambda s: unigpu.from_dlpack(s.a),
    "from_dlpack of another library": lambda s: unigpu.from_dlpack(Foreign(s.others[0])),
    "Array.close": close_a_busy_array,
    "memory_info": lambda s: s.device.memory_info(),
    "Stream.record": lambda s: [s.stream.record(timing=t).is_done for t in (False, True)],
    "Stream.is_done": lambda s: s.stream.is_done,
    "Stream.retain": lambda s: s.stream.retain(s.a),
    "Stream.close": close_a_busy_stream,
    "create_stream": create_a_stream_after_dropping_a_busy_one,
    "wrap_stream": use_a_borrowed_stream,
    "Graph.launch": lambda s: [s.graph.launch() for _ in range(3)],
    "Graph.close": close_a_busy_graph,
    "Executor.submit": submit_a_task,
}
# The first of each loads a kernel, which may wait for the device.
KERNEL_CALLS = {
    "launch": lambda s: s.iota(s.a.view(np.int32), 0, COUNT, grid=2, block=64),
    "Kernel.attributes": lambda s: s.iota.attributes,
    "strided fill": lambda s: s.a[::2].fill(1.5),
    "strided assignment": lambda s: assign(s.a, slice(None, None, -3), 2),
    "strided copy": lambda s: s.a[::2].copy(),
    "broadcast": lambda s: s.b.copy_from(s.a[0]),
    "reversal in place": lambda s: s.a.copy_from(s.a[::-1]),
    "astype": lambda s: s.a.astype(np.int16),
    "apply": lambda s: s.add.apply(s.b, s.a),
    "reduce": lambda s: s.add.reduce(s.a),
    "scatter": lambda s: s.add.scatter(s.b, s.indices, s.a),
    "deterministic scatter": lambda s: s.add.scatter(s.b, s.indices, s.a, deterministic=True),
    "scan": lambda s: s.add.scan(s.a),
    "reduce_segments": lambda s: s.add.reduce_segments(s.a, s.indices[:1].broadcast_to((3,))),
}


@pytest.fixture
def scene(unigpu_device, kind):
    """What the calls work on. Each test has its own stream, which `stream=None` means."""
    device, data = unigpu_device, pattern(COUNT, np.float64)
    kinds = ["device", "pinned"] + ["managed"] * device.supports("managed_memory")
    s = SimpleNamespace(device=device, kind=kind, stream=device.create_stream())
    s.a, s.b = (device.asarray(data, kind=kind) for _ in "ab")
    s.others = [device.asarray(data, kind=other) for other in kinds]
    s.indices = device.asarray(pattern(COUNT, np.int64), kind=kind)
    s.iota, s.add = module_of(device, "work.cu")["iota"], unigpu.reduction("sum", np.float64)
    with device.capture() as s.graph:
        s.a.fill(2.5)
        s.b.fill(0)
        s.b.copy_from(s.a)
    with unigpu.Executor(device, streams=1) as s.executor, s.stream:
        yield s
    device.synchronize()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", [*PLAIN_CALLS, *KERNEL_CALLS])
def test_a_call_returns_while_its_stream_is_held(scene, name):
    call = PLAIN_CALLS.get(name) or KERNEL_CALLS[name]
    if name in KERNEL_CALLS:
        call(scene)
    scene.device.synchronize()
    with Latch(scene.stream):
        call(scene)
        assert not scene.stream.is_done


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, COUNT, 700_001])
def test_held_fills_and_copies_keep_their_order_and_their_range(unigpu_device, kind, count):
    """The largest count needs several turns of any buffer that a copy goes through."""
    data, stream = pattern(count, RECORD), unigpu_device.create_stream()
    source = Guarded(unigpu_device, data, kind=kind, offset=3)
    copied = Guarded(unigpu_device, np.zeros_like(data), kind=kind, offset=1)
    pinned = Guarded(unigpu_device, np.zeros_like(data), kind="pinned")
    with Latch(stream), stream:
        copied.array.copy_from(source.array)
        source.array.fill((1.5, -2, 3))
        pinned.array.copy_from(source.array)
        source.array.fill((4, 5, 6))
    np.testing.assert_array_equal(copied.read(), data)
    np.testing.assert_array_equal(pinned.read(), np.full(count, np.array((1.5, -2, 3), RECORD)))
    np.testing.assert_array_equal(source.read(), np.full(count, np.array((4, 5, 6), RECORD)))
