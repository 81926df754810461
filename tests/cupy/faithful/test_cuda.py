"""`cupy.cuda`: the device, streams, events, memory and the runtime's calls."""

from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import numpy as np
import pytest
from cupy.cuda import runtime


def test_the_device():
    with cp.cuda.Device(0) as device:
        free, total = device.mem_info
        facts = runtime.getDeviceProperties(device.id)
    assert 0 < free <= total
    assert device == cp.zeros(1).device
    assert int(device.compute_capability) == 10 * facts["major"] + facts["minor"]
    warp_size = runtime.deviceGetAttribute(runtime.cudaDevAttrWarpSize, 0)
    assert warp_size == facts["warpSize"] == device.attributes["WarpSize"] in (32, 64)
    vendor = "hip" if runtime.is_hip else "cuda"
    with pytest.raises(runtime.CUDARuntimeError, match=f"{vendor}ErrorInvalidDevice"):
        cp.cuda.Device(runtime.getDeviceCount()).use()


def test_each_thread_has_a_current_stream():
    outer, inner = cp.cuda.Stream(), cp.cuda.Stream(non_blocking=True)
    with outer:
        with inner, ThreadPoolExecutor(1) as pool:
            assert cp.cuda.get_current_stream() == inner != outer
            assert pool.submit(cp.cuda.get_current_stream).result().ptr == 0
        assert cp.cuda.get_current_stream() == outer
    assert cp.cuda.get_current_stream() == cp.cuda.Stream.null


def test_events_and_callbacks():
    stream, other, heard = cp.cuda.Stream(), cp.cuda.Stream(), []
    start, end = stream.record(), cp.cuda.Event()
    assert end.done
    other.wait_event(start)
    other.launch_host_func(heard.append, "ran")
    end.record(other)
    end.synchronize()
    assert (heard, end.done, other.done) == (["ran"], True, True)
    assert cp.cuda.get_elapsed_time(start, end) >= 0
    with pytest.raises(runtime.CUDARuntimeError):
        cp.cuda.get_elapsed_time(start, stream.record(cp.cuda.Event(disable_timing=True)))


def test_a_pool_counts_arrays_and_keeps_to_its_limit():
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        a = cp.empty(1000, np.uint8)
        view, b = a[1:], a + 1
        assert pool.used_bytes() == 2048
        del a, b
        assert (pool.used_bytes(), pool.free_bytes(), pool.total_bytes()) == (1024, 1024, 2048)
        del view
        pool.free_all_blocks()
        assert pool.total_bytes() == pool.n_free_blocks() == 0
        pool.set_limit(4096)
        for make in (cp.empty, cp.ones):
            with pytest.raises(cp.cuda.memory.OutOfMemoryError, match="limit set to: 4,096"):
                make(4097, np.uint8)


def test_a_hook_hears_of_each_array():
    class Ledger(cp.cuda.MemoryHook):
        def __init__(self):
            self.changes = []

        def malloc_postprocess(self, mem_size, **facts):
            self.changes.append(mem_size)

        def free_postprocess(self, mem_size, **facts):
            self.changes.append(-mem_size)

    with Ledger() as ledger:
        cp.zeros(100) + 1
    assert ledger.changes == [1024, 1024, -1024, -1024]


def test_results_lie_in_the_memory_of_the_programs_allocator():
    given = []

    def allocate(size):
        given.append(cp.cuda.malloc_managed(size))
        return given[-1]

    a = cp.arange(4)
    with cp.cuda.using_allocator(allocate):
        doubled = a * 2
    assert (doubled.data.ptr, doubled.tolist()) == (given[0].ptr, [0, 2, 4, 6])


def test_copies_through_pointers():
    host, a, b = np.arange(4, dtype=np.uint8), cp.zeros(4, np.uint8), cp.zeros(4, np.uint8)
    a.data.copy_from_host(host.ctypes.data, 4)
    (b.data + 1).copy_from_device(a.data + 2, 2)
    b.data.memset(9, 1)
    b.data.copy_to_host(host.ctypes.data, 4)
    assert host.tolist() == [9, 2, 3, 0]


def test_the_runtimes_copies():
    host, a, stream = np.arange(6, dtype=np.uint8), cp.zeros((2, 2), np.uint8), cp.cuda.Stream()
    pointer = runtime.malloc(6)
    runtime.memcpyAsync(pointer, host.ctypes.data, 6, runtime.memcpyHostToDevice, stream.ptr)
    runtime.streamSynchronize(stream.ptr)
    runtime.memset(pointer, 7, 1)
    runtime.memcpy2D(a.data.ptr, 2, pointer, 3, 2, 2, runtime.memcpyDeviceToDevice)
    runtime.free(pointer)
    assert a.tolist() == [[7, 1], [3, 4]]


def test_pinned_memory_is_a_buffer():
    memory = cp.cuda.alloc_pinned_memory(32)
    host = np.frombuffer(memory, np.float64, 4)
    assert host.ctypes.data == memory.ptr == int(memory + 8) - 8
    del memory
    assert cp.arange(4.0).get(out=host).tolist() == [0, 1, 2, 3]
