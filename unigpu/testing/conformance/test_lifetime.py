"""Queued work keeps what it uses alive, and memory is reused only once nothing needs it."""

import gc
import weakref

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS, Latch, module_of, pattern, run_python

COUNT = 1024
SHAPE = {"grid": 4, "block": 64}


@pytest.fixture
def mix(unigpu_device):
    kernel = module_of(unigpu_device, "work.cu")["mix"]
    kernel(None, None, 0, **SHAPE)
    unigpu_device.zeros(COUNT, np.uint32)
    unigpu_device.synchronize()
    return kernel


def used_bytes(device):
    return device.memory_info().device.used_bytes


@pytest.mark.parametrize("close", [False, True], ids=["dropped", "closed"])
def test_memory_is_not_reused_until_every_stream_is_done(unigpu_device, mix, close):
    data, (fast, slow) = pattern(COUNT, np.uint32), [unigpu_device.create_stream() for _ in "ab"]
    outs = [unigpu_device.asarray(np.zeros_like(data)) for _ in "ab"]
    source = unigpu_device.asarray(data, stream=fast)
    address = source.ptr
    with Latch(slow):
        mix(outs[0], source, COUNT, stream=slow, **SHAPE)
        mix(outs[1], source[:], COUNT, stream=fast, **SHAPE)
        fast.synchronize()
        if close:
            source.close()
        else:
            del source
        others = [unigpu_device.zeros(COUNT, np.uint32, stream=fast) for _ in range(50)]
        fast.synchronize()
        assert address not in [other.ptr for other in others]
    for out in outs:
        np.testing.assert_array_equal(out.to_numpy(), data)


def test_a_dropped_module_still_runs(unigpu_device):
    stream, out = unigpu_device.create_stream(), unigpu_device.empty(COUNT, np.int32)
    iota = unigpu_device.compile(KERNELS / "work.cu")["iota"]
    iota(out, 0, 0, stream=stream, **SHAPE)
    with Latch(stream):
        iota(out, 5, COUNT, stream=stream, **SHAPE)
        del iota
        gc.collect()
        unigpu_device.memory_info()
    np.testing.assert_array_equal(out.to_numpy(), np.arange(COUNT) + 5)


def test_retain_keeps_an_object_until_the_work_is_done(unigpu_device):
    stream, kept = unigpu_device.create_stream(), np.zeros(1)
    watch = weakref.ref(kept)
    with Latch(stream):
        stream.retain(kept)
        del kept
        unigpu_device.memory_info()
        assert watch() is not None
    stream.synchronize()
    assert watch() is None


def test_retain_covers_pointers_inside_a_struct(unigpu_device):
    copy_first = module_of(unigpu_device, "work.cu")["copy_first"]
    stream = unigpu_device.create_stream()
    out, source = (unigpu_device.asarray(np.int32([value])) for value in (0, 42))
    pointers = np.array((out.ptr, out.ptr), [("out", "u8"), ("in", "u8")])
    copy_first(pointers, grid=1, block=1, stream=stream)
    pointers["in"] = source.ptr
    with Latch(stream) as latch:
        copy_first(pointers, grid=1, block=1, stream=stream)
        stream.retain(out)
        stream.retain(source)
        del source
        assert unigpu_device.empty(1, np.int32).ptr != pointers["in"]
        latch.open_soon()
        assert out.to_numpy()[0] == 42


def test_a_loop_that_never_waits_holds_bounded_memory(unigpu_device):
    iota, before = module_of(unigpu_device, "work.cu")["iota"], used_bytes(unigpu_device)
    most, rounds = 0, 12_000
    if unigpu_device.supports("check"):
        pytest.skip("too many launches for a device that checks each one")
    for round_number in range(rounds):
        iota(unigpu_device.empty(64, np.int32), 0, 1, grid=1, block=1)
        if round_number % 1000 == 0:
            most = max(most, used_bytes(unigpu_device) - before)
    assert most < 256 * rounds / 2
    unigpu_device.synchronize()
    assert used_bytes(unigpu_device) <= before


def test_statistics_and_trim(unigpu_device):
    for kind in ("device", "pinned"):
        gc.collect()
        unigpu_device.trim()
        before = getattr(unigpu_device.memory_info(), kind)
        array = unigpu_device.empty(8 << 20, np.uint8, kind=kind)
        during = getattr(unigpu_device.memory_info(), kind)
        assert during.used_bytes == before.used_bytes + (8 << 20)
        assert during.reserved_bytes == during.used_bytes + during.idle_bytes
        del array
        unigpu_device.trim()
        assert getattr(unigpu_device.memory_info(), kind) == before
    info = unigpu_device.memory_info()
    assert 0 < info.free_bytes <= info.total_bytes


def test_idle_memory_is_reused(unigpu_device):
    if unigpu_device.supports("check"):
        pytest.skip("a device that checks kernels has no pool")
    for kind in ("device", "pinned"):
        for nbytes in (100, 3 << 20):
            addresses = {unigpu_device.empty(nbytes, np.uint8, kind=kind).ptr for _ in range(20)}
            assert len(addresses) == 1


def test_running_out_of_memory_gives_the_sizes_and_does_no_harm(unigpu_device):
    kept, nbytes = unigpu_device.full(4, 7, np.int32), 2**50
    for kind in ("device", "managed")[: 1 + unigpu_device.supports("managed_memory")]:
        with pytest.raises(unigpu.OutOfMemoryError, match=f"{nbytes:,} bytes of {kind}.* free"):
            unigpu_device.empty(nbytes, np.uint8, kind=kind)
    assert kept.to_numpy().tolist() == [7] * 4


def test_exit_with_live_objects_and_queued_work_is_silent(unigpu_device):
    result = run_python("""
        import numpy as np, unigpu
        from unigpu.testing.conformance.support import module_of

        dev = unigpu.device()
        iota, stream = module_of(dev, "work.cu")["iota"], dev.create_stream()
        array, pinned = dev.empty(2**12, np.int32), dev.empty(2**12, np.int32, kind="pinned")
        shared, capsule = np.asarray(pinned), dev.zeros(4, np.int32).__dlpack__()
        dev.synchronize()
        for first in range(100):
            iota(array, first, array.size, grid=4, block=64, stream=stream)
            pinned.copy_from(array, stream=stream)
        cycle = [stream.record(), array]
        cycle.append(cycle)
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_forked_child_gets_fork_error_and_the_parent_is_unharmed(unigpu_device):
    result = run_python("""
        import gc, os, sys, warnings
        import numpy as np, unigpu
        from unigpu.testing.conformance.support import module_of

        warnings.simplefilter("ignore", DeprecationWarning)
        dev = unigpu.device()
        iota, stream = module_of(dev, "work.cu")["iota"], dev.create_stream()
        array, event = dev.empty(4, np.int32), stream.record()
        dev.empty(4, np.int32)
        iota(array, 1, 4, grid=1, block=4, stream=stream)
        if os.fork() == 0:
            uses = [array.to_numpy, stream.synchronize, event.synchronize, dev.synchronize]
            uses += [lambda: dev.empty(4, np.int32), lambda: iota(array, 9, 4, grid=1, block=4)]
            for use in uses:
                try:
                    use()
                except unigpu.ForkError as error:
                    print("spawn" in str(error))
            array.close()
            del array, stream, event, iota, uses, use
            gc.collect()
            sys.exit(0)
        print(os.wait()[1], array.to_numpy().tolist())
    """)
    assert result.stdout == "True\n" * 6 + "0 [1, 2, 3, 4]\n", result.stderr
