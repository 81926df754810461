"""What the record of queued work costs, and what it reports."""

import weakref
from concurrent import futures

import numpy as np
import pytest
from unigpu_toy import IMAGE, ToyDriver

import unigpu
from unigpu import _selection
from unigpu._compiler.catalog.signature import Element, Parameter
from unigpu._runtime.code.image import LoadedImage
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.queue import timeline
from unigpu.backend.specs import Spec
from unigpu.testing.conformance.support import Latch, module_of


class CountingDriver(ToyDriver):
    """Its work is done only when the test says so, and it can report a fault."""

    def __init__(self):
        super().__init__(0)
        self.records, self.queries, self.done, self.fault = 0, 0, True, None

    def record_event(self, event, stream):
        self.records += 1

    def event_done(self, event):
        self.queries += 1
        fault, self.fault = self.fault, None
        if fault is not None:
            raise fault
        return self.done


@pytest.fixture
def toy():
    device = _selection.make_device(Spec("toy", 0, frozenset()), CountingDriver(), unigpu.Config())
    yield device
    device._context.driver.done = True


def test_a_launch_records_no_event_of_its_own(toy):
    integer = Element("int32", 4, 4, "int")
    parameters = [Parameter("pointer", 8, 8, integer), Parameter("number", 4, 4, integer)]
    iota, out = (
        Kernel(LoadedImage(toy._context, IMAGE), "iota", "iota", parameters),
        toy.empty(1, np.int32),
    )
    for first in range(2000):
        iota(out, first, grid=1, block=1)
    assert toy._context.driver.records == 2000 // timeline.MARKER_INTERVAL
    assert out.to_numpy()[0] == 1999


def test_a_large_dropped_object_is_let_go_at_the_next_operation(toy):
    array, large = toy.empty(1, np.uint8), np.broadcast_to(np.uint8(0), 1 << 28)
    watch = weakref.ref(large)
    toy.default_stream.retain(large)
    del large
    array.fill(0)
    assert watch() is None


def test_a_fault_that_housekeeping_meets_is_kept_for_the_next_wait(toy):
    stream = toy.create_stream()
    array = toy.zeros(4, np.int32, stream=stream)
    toy.zeros(4, np.int32, stream=stream)
    toy._context.driver.fault = unigpu.KernelError("planted")
    stream.close()
    toy.memory_info()
    assert toy._context.driver.fault is None
    with pytest.raises(unigpu.KernelError, match="planted"):
        array.synchronize()
    toy.synchronize()


def test_a_wait_cannot_slip_past_a_fault_that_another_threads_housekeeping_has_taken(toy):
    stream, driver = toy.create_stream(), toy._context.driver
    toy.zeros(4, np.int32, stream=stream)
    event, waits = stream.record(), []

    def fault_while_another_thread_waits(handle):
        del driver.event_done
        waits.append(threads.submit(event.synchronize))
        futures.wait(waits, timeout=0.05)  # Time for a wrong wait to return.
        raise unigpu.KernelError("planted")

    with futures.ThreadPoolExecutor(1) as threads:
        driver.event_done = fault_while_another_thread_waits
        stream._timeline.poll()
    assert isinstance(waits[0].exception(), unigpu.KernelError)
    stream.synchronize()


WAITS = [
    lambda stream, array: stream.synchronize(),
    lambda stream, array: stream.is_done,
    lambda stream, array: stream.record().synchronize(),
    lambda stream, array: array.synchronize(),
    lambda stream, array: (stream.close(), stream.device.synchronize()),
]


@pytest.mark.parametrize("wait", WAITS)
def test_every_wait_raises_a_reported_index_once(toy, wait):
    stream = toy.create_stream()
    report, array = (
        np.asarray(toy._context.index_report(stream).view(np.int64)),
        toy.zeros(4, np.int32, stream=stream),
    )
    toy.zeros(4, np.int32, stream=stream)
    report[:] = 1, -7, 4
    toy.memory_info()
    with pytest.raises(IndexError, match=r"-7 .* size 4"):
        wait(stream, array)
    wait(stream, array)


def test_driver_calls_grow_linearly_with_busy_streams(toy):
    def calls(stream_count):
        toy._context.driver.done, toy._context.driver.queries = False, 0
        array = toy.empty(4, np.int32)
        for _ in range(stream_count):
            array.fill(0, stream=toy.create_stream())
        toy._context.driver.done = True
        array.synchronize()
        return toy._context.driver.queries

    assert calls(1000) < 12 * calls(100)
    toy.synchronize()
    assert len(toy._context.timelines) == 1


def test_memory_that_two_devices_use_waits_for_both():
    plain, wide = unigpu.device("cpu"), unigpu.device("cpu+warp64")
    iota, stream = module_of(wide, "work.cu")["iota"], wide.create_stream()
    host = np.zeros(64, np.int32)
    array, watch = unigpu.from_dlpack(host), weakref.ref(host)
    assert (array.device, array.ptr) == (plain, host.ctypes.data)
    with Latch(stream):
        iota(array, 1, 64, grid=1, block=64, stream=stream)
        view = array[::-1]
        del host, array
        plain.synchronize()
    assert view.to_numpy().tolist() == list(range(64, 0, -1))
    del view
    assert watch() is None
