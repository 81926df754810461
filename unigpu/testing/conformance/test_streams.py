"""Streams and events. Order is shown by holding a stream with a latch, never by sleeping."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Latch, module_of, pattern

ONE = {"grid": 1, "block": 1}


@pytest.fixture
def increment(unigpu_device):
    kernel = module_of(unigpu_device, "work.cu")["increment"]
    kernel(unigpu_device.zeros(1, np.int32), **ONE)
    unigpu_device.synchronize()
    return kernel


@pytest.fixture
def counter(unigpu_device):
    array = unigpu_device.zeros(1, np.int32, kind="pinned")
    array.synchronize()
    return array


def test_work_runs_in_order(unigpu_device):
    mix, stream = module_of(unigpu_device, "work.cu")["mix"], unigpu_device.create_stream()
    expected = np.zeros(300, np.uint32)
    out = unigpu_device.zeros(300, np.uint32, stream=stream)
    for seed in range(20):
        data = pattern(300, np.uint32, seed)
        mix(out, unigpu_device.asarray(data), 300, grid=2, block=64, stream=stream)
        expected = 3 * expected + data
    np.testing.assert_array_equal(out.to_numpy(), expected)


def test_streams_are_asynchronous(unigpu_device, increment, counter):
    stream, seen = unigpu_device.create_stream(), np.asarray(counter)
    with Latch(stream):
        increment(counter, stream=stream, **ONE)
        event = stream.record()
        assert (stream.is_done, event.is_done, seen[0]) == (False, False, 0)
    event.synchronize()
    assert (stream.is_done, event.is_done, seen[0]) == (True, True, 1)


def test_a_created_stream_is_not_ordered_with_the_default_stream(unigpu_device, increment, counter):
    stream, default = unigpu_device.create_stream(priority=-100), unigpu_device.default_stream
    for held, free in [(stream, default), (default, stream)]:
        with Latch(held):
            increment(counter, stream=free, **ONE)
            free.synchronize()
            assert not held.is_done
    assert counter.to_numpy()[0] == 2


@pytest.mark.parametrize("through", [lambda s: s, unigpu.Stream.record], ids=["stream", "event"])
def test_wait_holds_the_stream_and_not_the_host(unigpu_device, increment, counter, through):
    first, second = unigpu_device.create_stream(), unigpu_device.create_stream()
    copied = unigpu_device.empty(1, np.int32)
    with Latch(first):
        increment(counter, stream=first, **ONE)
        second.wait(through(first))
        copied.copy_from(counter, stream=second)
        assert not second.is_done
    assert copied.to_numpy()[0] == 1


def test_an_event_ignores_later_work(unigpu_device, increment, counter):
    stream = unigpu_device.create_stream()
    increment(counter, stream=stream, **ONE)
    event = stream.record()
    with Latch(stream):
        event.synchronize()
        assert np.asarray(counter)[0] == 1


def test_the_device_waits_for_every_stream(unigpu_device, increment, counter):
    stream, seen = unigpu_device.create_stream(), np.asarray(counter)
    with Latch(stream) as latch:
        increment(counter, stream=stream, **ONE)
        latch.open_soon()
        unigpu_device.synchronize()
        assert seen[0] == 1


def test_elapsed_time(unigpu_device):
    stream = unigpu_device.create_stream()
    before = time.perf_counter()
    start = stream.record(timing=True)
    with Latch(stream) as latch:
        end = stream.record(timing=True)
        latch.wait_until_reached()
        time.sleep(0.02)
    assert 19 < end.elapsed_ms(since=start) < (time.perf_counter() - before) * 1000 + 1
    with pytest.raises(ValueError, match="timing=True"):
        end.elapsed_ms(since=stream.record())


def test_work_on_a_closed_stream_completes(unigpu_device, increment, counter):
    stream = unigpu_device.create_stream()
    with Latch(stream) as latch:
        increment(counter, stream=stream, **ONE)
        event = stream.record()
        stream.close()
        stream.close()
        assert not event.is_done
        latch.open_soon()
        assert counter.to_numpy()[0] == 1
    assert event.is_done
    uses = [stream.record, stream.synchronize, lambda: stream.handle, lambda: stream.wait(event)]
    for use in [*uses, lambda: increment(counter, stream=stream, **ONE)]:
        with pytest.raises(unigpu.ClosedError):
            use()


def test_a_new_stream_is_not_held_by_a_closed_one(unigpu_device, increment, counter):
    stream = unigpu_device.create_stream()
    with Latch(stream):
        stream.close()
        for _ in range(12):
            fresh = unigpu_device.create_stream()
            increment(counter, stream=fresh, **ONE)
            fresh.synchronize()
    assert counter.to_numpy()[0] == 12


def test_the_default_stream_cannot_be_closed(unigpu_device, increment, counter):
    unigpu_device.default_stream.close()
    increment(counter, **ONE)
    assert counter.to_numpy()[0] == 1


def test_a_wrapped_handle_is_the_same_queue_and_stays_its_owners(unigpu_device, increment, counter):
    class Foreign:
        def __cuda_stream__(self):
            return 0, owner.handle

    owner = unigpu_device.create_stream()
    for foreign in (owner.handle, Foreign()):
        borrowed = unigpu_device.wrap_stream(foreign)
        with Latch(owner):
            increment(counter, stream=borrowed, **ONE)
            assert not borrowed.is_done
        borrowed.close()
    increment(counter, stream=owner, **ONE)
    assert counter.to_numpy()[0] == 3
    assert unigpu_device.wrap_stream(0) is unigpu_device.default_stream
    with pytest.raises(TypeError, match="handle"):
        unigpu_device.wrap_stream("stream")


def test_threads_share_a_device_and_its_streams(unigpu_device, increment, counter):
    shared = unigpu_device.create_stream()

    def work(seed):
        own, data = unigpu_device.create_stream(), pattern(100, np.int32, seed)
        for _ in range(50):
            increment(counter, stream=shared, **ONE)
            assert (unigpu_device.asarray(data, stream=own).to_numpy(stream=own) == data).all()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert counter.to_numpy()[0] == 400


WAITS = {
    "stream": lambda stream, array: stream.synchronize(),
    "event": lambda stream, array: stream.record().synchronize(),
    "device": lambda stream, array: stream.device.synchronize(),
    "to_numpy": lambda stream, array: array.to_numpy(),
    "upload": lambda stream, array: stream.device.asarray(np.ones(2**20), stream=stream),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_interrupts_a_wait_and_the_stream_lives(unigpu_device, increment, counter, wait):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals go to the main thread only")
    stream = unigpu_device.create_stream()
    interrupt = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    # A process that was started in the background inherits SIGINT as ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Latch(stream):
            increment(counter, stream=stream, **ONE)
            with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                interrupt.start()
                WAITS[wait](stream, counter)
    finally:
        interrupt.cancel()
        signal.signal(signal.SIGINT, previous)
    increment(counter, stream=stream, **ONE)
    assert counter.to_numpy()[0] == 2
