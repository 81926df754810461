"""Where HIP's streams and events differ from CUDA's: their ends, and other libraries' captures."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from unigpu._runtime.queue.stream import create_stream
from unigpu.testing.conformance.support import Latch, run_python

QUEUE_PACKETS = 16384

# HIP takes a stream whose status word is 1 to be capturing, and a query then sets the word to 2.
# So blocks of the sizes that a stream may have are filled with ones as soon as it is destroyed.
OUTLIVES_ITS_STREAM = """
import ctypes, numpy as np, unigpu
from unigpu.hip import libraries

dev, hip = unigpu.device("hip"), libraries.bindings()
array = dev.empty(4, np.int32)
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p

def ones(nbytes):
    words = ctypes.c_int32 * (nbytes // 4)
    block = np.ctypeslib.as_array(words.from_address(libc.malloc(nbytes)))
    block[:] = 1
    return block

for number in range(20):
    if {borrowed}:
        theirs = hip.hipStreamCreateWithFlags(1)[1]
        stream = dev.wrap_stream(int(theirs))
    else:
        stream = dev.create_stream()
    array.fill(number, stream=stream)
    start, end = stream.record(timing=True), stream.record(timing=True)
    stream.close()
    if {borrowed}:
        hip.hipStreamDestroy(theirs)
    bystanders = [ones(nbytes) for nbytes in range(256, 2048, 16) for _ in range(8)]
    dev.default_stream.wait(end)
    assert end.elapsed_ms(since=start) >= 0 and end.is_done
    assert array.to_numpy().tolist() == [number] * 4
    assert all((block == 1).all() for block in bystanders)
"""


@pytest.mark.parametrize("borrowed", [False, True], ids=["ours", "borrowed"])
def test_an_event_outlives_its_stream(amd, borrowed):
    result = run_python(OUTLIVES_ITS_STREAM.format(borrowed=borrowed))
    assert result.returncode == 0, result.stderr


def test_closed_streams_are_used_again_with_their_own_priority(amd, hip):
    handles = {priority: set() for priority in (-1, 0)}
    for _ in range(100):
        for priority, seen in handles.items():
            stream = amd.create_stream(priority=priority)
            assert hip.hipStreamGetPriority(stream.handle)[1] == priority
            seen.add(stream.handle)
            stream.record().synchronize()
    assert all(len(seen) < 100 for seen in handles.values())


def test_a_stream_has_one_owner_at_a_time(amd):
    def take(_):
        return [amd.create_stream() for _ in range(3)]

    take(None)
    with ThreadPoolExecutor(4) as pool:
        streams = [stream for taken in pool.map(take, range(4)) for stream in taken]
    assert len({stream.handle for stream in streams}) == len(streams)


def test_closing_does_not_wait_for_a_stream_on_the_same_hardware_queue(amd):
    program = """
        import numpy as np, unigpu
        from unigpu.testing.conformance.support import Latch
        dev = unigpu.device("hip")
        held, other = dev.create_stream(), dev.create_stream()
        array = dev.zeros(4, np.int32, stream=other)
        with dev.capture() as graph:
            array.fill(1)
        graph.launch(other)
        other.synchronize()
        with Latch(held):
            other.close()
            graph.close()
            dev.create_stream()
    """
    result = run_python(program, env=os.environ | {"GPU_MAX_HW_QUEUES": "1"})
    assert result.returncode == 0, result.stderr


def test_an_event_from_before_a_capture_does_not_spoil_it(amd, hip):
    stream, other = amd.create_stream(), amd.create_stream()
    first, second = amd.empty(4, np.int32), amd.empty(4, np.int32)
    with Latch(stream) as latch:
        first.fill(7, stream=stream)
        event = stream.record()
        mode = hip.hipStreamCaptureMode.hipStreamCaptureModeGlobal
        assert hip.hipStreamBeginCapture(stream.handle, mode) == (0,)
        try:
            assert not event.is_done
            latch.open_soon()
            other.wait(event)
            second.copy_from(first, stream=other)
            other.synchronize()
        finally:
            status, graph = hip.hipStreamEndCapture(stream.handle)
    assert status == 0
    hip.hipGraphDestroy(graph)
    assert second.to_numpy().tolist() == [7] * 4


def test_polling_leaves_no_last_error(amd, hip):
    stream = amd.create_stream()
    with Latch(stream):
        event = stream.record()
        for poll in (lambda: event.is_done, lambda: stream.is_done, stream._timeline.wait_briefly):
            assert not poll()
            assert hip.hipGetLastError() == (0,)


def test_polling_the_default_stream_behind_a_task_does_not_fill_its_queue(amd):
    stream = create_stream(amd._context, blocking=True)
    with Latch(stream):
        assert not any(amd.default_stream.is_done for _ in range(2 * QUEUE_PACKETS))
    amd.default_stream.synchronize()
    assert amd.default_stream.is_done


def test_the_legacy_handle_is_the_default_stream(amd):
    assert amd.wrap_stream(1) is amd.default_stream
