"""A stream is closed at each point in turn of a call that uses it, as another thread may do.

NVIDIA's driver crashes on a stream that was destroyed, even if it is only asked about a capture.
"""

import ctypes
from dataclasses import replace

import live_objects
import numpy as np
import pytest
from gpu_like import GpuLikeDriver
from interrupts import every_point
from workloads import SHAPE

import unigpu
from unigpu import _selection
from unigpu.backend.specs import Spec
from unigpu.testing.conformance.support import module_of, pattern

X = pattern((32, 16), np.uint32)
ROWS, INDEX = X.astype(np.float32), np.arange(len(X))[::-1]
CaptureQuery = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_void_p)


class WaryDriver(GpuLikeDriver):
    """It notes each use of a destroyed stream, and keeps the stream so that the use is harmless."""

    def __init__(self, inner):
        super().__init__(inner)
        self.destroyed, self.misuse = set(), []
        self.destroy_stream = self.destroyed.add
        places = {"record_event": 1, "stream_wait_event": 0, "launch_graph": 1, "fill_texture": 2}
        for name, place in places.items():
            setattr(self, name, self._noting(name, place, getattr(self, name)))
        # Every launch, copy and fill begins with this query.
        self._query = CaptureQuery(self._noting("is_capturing", 0, lambda *_: 0))
        address = ctypes.cast(self._query, ctypes.c_void_p).value
        self.queue_entry_points = lambda: replace(inner.queue_entry_points(), is_capturing=address)

    def _noting(self, name, place, call):
        def noted(*arguments):
            if arguments[place] in self.destroyed:
                self.misuse.append(name)
            return call(*arguments)

        return noted


@pytest.fixture
def device():
    inner = unigpu.device("cpu+warp64")._context.driver
    driver = WaryDriver(inner)
    yield _selection.make_device(Spec("cpu", 0, frozenset()), driver, unigpu.Config())
    for stream in driver.destroyed:
        inner.destroy_stream(stream)


# Each gives a call that takes a stream, and what `y` then holds. `x` and `y` both start as X.


def launch(device, x, y):
    mix = module_of(device, "work.cu")["mix"]
    return lambda stream: mix(y, x, X.size, **SHAPE, stream=stream), 4 * X


def overlapping_copy(device, x, y):
    return lambda stream: y.copy_from(y[::-1], stream=stream), X[::-1]


def upload(device, x, y):
    return lambda stream: y[::-1].copy_from(X, stream=stream), X[::-1]


def download(device, x, y):
    return lambda stream: y.to_numpy(stream=stream), X


def wide_fill(device, x, y):
    wanted = np.full(X.size // 2, 0.1).view(X.dtype).reshape(X.shape)
    return lambda stream: y.view(np.float64).fill(0.1, stream=stream), wanted


def sharing(device, x, y):
    def call(stream):
        x.fill(1)
        unigpu.from_dlpack(x, stream=stream)

    return call, X


def texture(device, x, y):
    return lambda stream: device.texture(x.T, stream=stream), X


def replay(device, x, y):
    with device.capture() as graph:
        y.fill(7)
    graph.launch()
    return lambda stream: graph.launch(stream), np.full_like(X, 7)


def scatter(device, x, y):
    index, rows, op = device.asarray(INDEX), device.asarray(ROWS), unigpu.reduction("sum", "f4")
    bins, wanted = y.view(np.float32), (X.view(np.float32) + ROWS[::-1]).view(X.dtype)
    return lambda stream: op.scatter(bins, index, rows, deterministic=True, stream=stream), wanted


def several_launches(device, x, y):
    """Nine axes that cannot be merged are more than one kernel takes."""
    op, corners = unigpu.reduction("sum", X.dtype), (slice(None, None, 2),) * 9
    ones = device.full((3,) * 9, 1, X.dtype)[corners]
    wanted = X + (np.arange(X.size) < 512).reshape(X.shape)
    start = y.reshape(-1)[:512].reshape(ones.shape)
    assert op.plan(start, ones).launches == 2
    return lambda stream: op.apply(start, ones, stream=stream), wanted


CALLS = [launch, overlapping_copy, upload, download, wide_fill, sharing, texture, replay, scatter]


@pytest.mark.parametrize("prepare", [*CALLS, several_launches], ids=lambda each: each.__name__)
def test_a_call_does_all_its_work_or_none_and_uses_no_destroyed_stream(device, prepare):
    x, y = device.asarray(X), device.asarray(X)
    call, wanted = prepare(device, x, y)
    call(device.default_stream)
    device.synchronize()
    before, streams = live_objects.count(device), []
    for interrupted in every_point(None, lambda: streams[0].close()):
        y.copy_from(X)
        streams[:] = [device.create_stream()]
        device.zeros(X.shape, X.dtype, stream=streams[0])  # A dropped block that it may take back.
        try:
            interrupted(call, streams[0])
            expected = wanted
        except unigpu.ClosedError:
            expected = X
        device.synchronize()
        assert device._context.driver.misuse == []
        np.testing.assert_array_equal(y.to_numpy(), expected)
    streams.clear()
    assert not live_objects.leaks(device, before)
