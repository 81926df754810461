"""`pin`, `managed_numpy`, and large copies of ordinary memory."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Guarded, Latch, module_of, pattern, run_python

LARGE_BYTES = (36 << 20) + 12345

needs_pin = pytest.mark.unigpu_requires("pin")
needs_managed = pytest.mark.unigpu_requires("managed_memory")


def kind_of(device, host):
    return device.pointer_kind(host.ctypes.data)


def iota(device, out, first):
    module_of(device, "work.cu")["iota"](out, first, out.size, grid=2, block=64)


@pytest.fixture(scope="module")
def large():
    return np.random.default_rng(0).integers(0, 256, LARGE_BYTES, np.uint8)


@needs_pin
def test_a_pinned_array_goes_into_kernels_until_the_block_ends(unigpu_device):
    whole = np.full(5002, -1, np.int32)
    host = whole[1:-1]
    with unigpu_device.pin(host) as same:
        assert same is host
        assert kind_of(unigpu_device, host) == "pinned"
        iota(unigpu_device, host, 7)
        np.testing.assert_array_equal(whole, [-1, *range(7, 5007), -1])
    assert kind_of(unigpu_device, host) is None
    with pytest.raises(TypeError, match="ordinary host memory"):
        iota(unigpu_device, host, 0)


@needs_pin
def test_pins_nest_and_end_in_any_order(unigpu_device):
    host = pattern((64, 100), np.int32)
    outer, inner = unigpu_device.pin(host.T[::-1]), unigpu_device.pin(host[3:9, ::2])
    outer.__enter__()
    with inner:
        outer.__exit__(None, None, None)
        assert kind_of(unigpu_device, host[3]) == "pinned"
    assert kind_of(unigpu_device, host[3]) is None
    with pytest.raises(ZeroDivisionError), unigpu_device.pin(host):
        raise ZeroDivisionError
    assert kind_of(unigpu_device, host) is None


@needs_pin
def test_partly_pinned_memory_is_copied_but_not_pinned_again(unigpu_device):
    host = pattern(30000, np.int32)
    out = np.zeros_like(host)
    with unigpu_device.pin(host[:9001]), unigpu_device.pin(out[9001:20000]):
        with pytest.raises(ValueError, match="part of the array"), unigpu_device.pin(host):
            pass
        unigpu_device.asarray(host).to_numpy(out=out)
    np.testing.assert_array_equal(out, host)


@needs_pin
def test_neighbours_in_one_page_are_pinned_apart(unigpu_device):
    host = np.zeros(200, np.int32)
    with unigpu_device.pin(host[100:]):
        with unigpu_device.pin(host[:100]):
            iota(unigpu_device, host[:100], 0)
        iota(unigpu_device, host[100:], 100)
    np.testing.assert_array_equal(host, np.arange(200))


@needs_pin
def test_what_needs_no_pinning_is_left_alone_and_the_rest_is_refused(unigpu_device):
    already = np.asarray(unigpu_device.zeros(100, np.int32, kind="pinned"))
    with unigpu_device.pin(already), unigpu_device.pin(np.empty((0, 3))):
        pass
    assert kind_of(unigpu_device, already) == "pinned"
    for bad in ([1, 2], unigpu_device.empty(1, np.int32), np.array([None])):
        with pytest.raises(TypeError, match="pin"):
            unigpu_device.pin(bad)
    with pytest.raises(ValueError, match="-hip:hostreg"):
        unigpu_device.pin(np.lib.stride_tricks.as_strided(already, (2,), (1 << 30,)))


@needs_pin
@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_a_mapped_file_is_pinned_or_else_refused_with_advice(unigpu_device, tmp_path, mode):
    data = pattern(5000, np.int32)
    data.tofile(tmp_path / "data")
    mapped, total = np.memmap(tmp_path / "data", np.int32, mode), unigpu.reduction("sum", np.int32)
    out, refusal = unigpu_device.zeros(5000, np.int32), None
    try:
        with unigpu_device.pin(mapped):
            assert kind_of(unigpu_device, mapped) == "pinned"
            total.apply(out, mapped)
    except unigpu.UnsupportedError as error:
        refusal = str(error)
        out = unigpu_device.asarray(mapped)
    assert refusal is None or (mode != "c" and "dev.asarray" in refusal)
    assert kind_of(unigpu_device, mapped) is None
    np.testing.assert_array_equal(out.to_numpy(), data)


@needs_managed
def test_numpy_allocates_managed_memory_that_outlives_the_block(unigpu_device):
    module_of(unigpu_device, "work.cu")
    before, elsewhere = np.ones(10), []
    with unigpu_device.managed_numpy():
        host = np.empty(1000, np.int32)
        with unigpu_device.managed_numpy():
            result = before + 1
        still = np.ones(3)
        thread = threading.Thread(target=lambda: elsewhere.append(np.ones(10)))
        thread.start()
        thread.join()
        del before
    kinds = [kind_of(unigpu_device, a) for a in (host, result, still, elsewhere[0], np.ones(10))]
    assert kinds == ["managed", "managed", "managed", None, None]
    iota(unigpu_device, host, 5)
    unigpu.reduction("sum", np.float64).apply(result[:3], still)
    np.testing.assert_array_equal(host, np.arange(5, 1005))
    np.testing.assert_array_equal(result, [3] * 3 + [2] * 7)


@needs_managed
def test_managed_numpy_zeroes_resizes_and_gives_back(unigpu_device):
    gc.collect()
    used = unigpu_device.memory_info().managed.used_bytes
    with unigpu_device.managed_numpy():
        np.full(1000, 7)
        zeros, grown = np.zeros(1000, np.int64), np.arange(10)
        parsed = np.fromstring("1 " * 9000, np.int8, sep=" ")  # Reallocates without the GIL.
        with pytest.raises(MemoryError):
            np.empty(1 << 50, np.uint8)
        with pytest.raises(ValueError, match="broadcast"):  # Frees while the error is raised.
            np.ones(3) + np.ones(4)
    grown.resize(5000, refcheck=False)
    assert (zeros.any(), parsed.sum(), kind_of(unigpu_device, grown)) == (False, 9000, "managed")
    np.testing.assert_array_equal(grown, [*range(10), *[0] * 4990])
    assert unigpu_device.memory_info().managed.used_bytes > used
    del zeros, grown, parsed
    assert unigpu_device.memory_info().managed.used_bytes == used


@pytest.mark.unigpu_requires("host_loops", "managed_memory")
def test_there_is_no_cap_on_live_managed_arrays(unigpu_device):
    """On the plain cpu only, since a GPU may have little managed memory to spare."""
    count, used = 100_000, unigpu_device.memory_info().managed.used_bytes
    module_of(unigpu_device, "work.cu")
    with unigpu_device.managed_numpy():
        hosts = [np.full(3, number, np.int32) for number in range(count)]
    arrays = [unigpu_device.empty(3, np.int32, kind="managed") for _ in range(count)]
    addresses = {host.ctypes.data for host in hosts} | {array.ptr for array in arrays}
    assert len(addresses) == 2 * count
    assert {unigpu_device.pointer_kind(address) for address in addresses} == {"managed"}
    iota(unigpu_device, hosts[-1], 7)
    assert hosts.pop().tolist() == [7, 8, 9]
    np.testing.assert_array_equal(np.concatenate(hosts), np.arange(count - 1).repeat(3))
    del hosts, arrays
    assert unigpu_device.memory_info().managed.used_bytes <= used
    assert unigpu_device.trim() >= count * 256


def test_pinned_memory_is_filled_and_copied_with_no_device_memory_to_spare(unigpu_device):
    source = """
        import numpy as np, unigpu
        array = unigpu.device().full(1000, 1.5, np.float64, kind="pinned")
        print(array.copy().to_numpy().sum())
    """
    result = run_python(source, env=os.environ | {"UNIGPU_FLAGS": "-ll:fsize 0 -hip:dynfb 0"})
    assert (result.returncode, result.stdout) == (0, "1500.0\n"), result.stderr


def test_large_copies_are_exact_and_keep_to_their_range(unigpu_device, large):
    guarded = Guarded(unigpu_device, large, offset=3)
    guarded.array[1:].copy_from(large[:-1])
    out = np.full(LARGE_BYTES + 2, 99, np.uint8)
    guarded.array.to_numpy(out=out[1:-1])
    assert (out[0], out[1], out[-1]) == (99, large[0], 99)
    assert np.array_equal(out[2:-1], large[:-1])
    assert np.array_equal(guarded.read(), out[1:-1])


def test_a_large_upload_follows_its_stream_and_is_done_on_return(unigpu_device, large):
    array, host, stream = unigpu_device.asarray(large), large ^ 1, unigpu_device.create_stream()
    with Latch(stream) as latch:
        array.fill(0, stream=stream)
        latch.open_soon()
        array.copy_from(host, stream=stream)
    host[:] = 0
    assert np.array_equal(array.to_numpy(), large ^ 1)


def test_large_copies_from_several_threads_do_not_mix(unigpu_device, large):
    def round_trip(key):
        host, stream = large[: 17 << 20] ^ key, unigpu_device.create_stream()
        back = unigpu_device.asarray(host, stream=stream).to_numpy(stream=stream)
        return np.array_equal(back, host)

    with ThreadPoolExecutor(5) as threads:
        assert all(threads.map(round_trip, range(5)))


@needs_pin
@needs_managed
def test_limits_on_staging_and_pinning_and_a_silent_exit(unigpu_device):
    source = """
        import atexit, numpy as np, unigpu
        dev, host = unigpu.device(), np.arange(5_000_001, dtype=np.int32)
        array = dev.asarray(host)
        print(np.array_equal(array.to_numpy(), host), dev.trim())
        atexit.register(lambda: print(np.array_equal(array.to_numpy(), host)))
        try:
            dev.pin(host[:262145])
        except ValueError as error:
            print("1,048,576" in str(error))
        pinned, managed = dev.pin(host[:262144]), dev.managed_numpy()
        pinned.__enter__(), managed.__enter__()
        kept = np.ones(100)
        managed.__exit__(None, None, None)
    """
    result = run_python(source, env=os.environ | {"UNIGPU_FLAGS": "-ll:ib_zsize 2 -hip:hostreg 1"})
    assert (result.returncode, result.stderr) == (0, "")
    exact, staging_bytes, limit_is_named, exact_at_exit = result.stdout.split()
    assert exact == limit_is_named == exact_at_exit == "True"
    assert int(staging_bytes) <= 2 << 20
