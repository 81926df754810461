"""The pool: its limits, its reuse, and what it does when memory runs out."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from unigpu_toy import ToyDriver

import unigpu
from unigpu import _selection
from unigpu._runtime.native.core import Arena, Segment
from unigpu.backend.specs import Spec
from unigpu.testing.conformance.support import Latch

MIB = 1 << 20


def toy(**settings):
    return _selection.make_device(
        Spec("toy", 0, frozenset()), ToyDriver(0), unigpu.Config(**settings)
    )


def taken_bytes(device):
    info = device.memory_info()
    return round((info.total_bytes - info.free_bytes) / MIB) * MIB


@given(st.lists(st.integers(-8, 8).filter(bool), max_size=60))
def test_an_arena_never_overlaps_and_merges_all_it_gets_back(steps):
    arena, held = Arena(), []
    segments = [Segment(start, 16, shared=True) for start in (16, 32)]
    for segment in segments:
        arena.give(segment.address, 16, segment)
    for step in steps:
        if step < 0 and held:
            arena.give(*held.pop(step % len(held)))
        elif step > 0 and (place := arena.take(step)):
            start, segment = place
            assert segment.address <= start <= segment.address + 16 - step
            held.append((start, step, segment))
        used = [byte for start, size, _ in held for byte in range(start, start + size)]
        assert len(used) == len(set(used)) == 32 - arena.free_bytes
    for block in held:
        arena.give(*block)
    assert set(arena.unused_segments()) == set(segments)


def test_nothing_is_reserved_until_asked():
    assert taken_bytes(toy()) == 0


def test_fb_mem_size_is_reserved_at_once_used_first_and_kept():
    device = toy(fb_mem_size=16 * MIB)
    assert taken_bytes(device) == 16 * MIB
    arrays = [device.empty(nbytes, np.uint8) for nbytes in (8 * MIB, 4 * MIB, 100)]
    assert taken_bytes(device) == 16 * MIB
    arrays.append(device.empty(8 * MIB, np.uint8))
    assert taken_bytes(device) == 24 * MIB
    arrays.clear()
    assert device.trim() == 8 * MIB
    assert taken_bytes(device) == 16 * MIB


def test_a_reserve_beyond_the_device_names_its_flag():
    with pytest.raises(unigpu.OutOfMemoryError, match="-ll:fsize"):
        toy(fb_mem_size=1 << 40)


@pytest.mark.parametrize(
    ("settings", "kind", "flag"),
    [
        ({"fb_mem_size": 7 * MIB, "use_dynamic_fb": False}, "device", "-hip:dynfb"),
        ({"dynfb_max_size": 7 * MIB}, "device", "-hip:dynfb_max"),
        ({"zc_mem_size": 7 * MIB}, "pinned", "-ll:zsize"),
        ({"uvm_mem_size": 7 * MIB}, "managed", "-ll:msize"),
    ],
)
def test_a_cap_can_be_used_in_full_in_any_pieces_and_not_passed(settings, kind, flag):
    device = toy(**settings)
    for sizes in ([7 * MIB], [MIB // 2] * 14, [4 * MIB + 256, 3 * MIB - 256], [7 * MIB]):
        arrays = [device.empty(nbytes, np.uint8, kind=kind) for nbytes in sizes]
        with pytest.raises(unigpu.OutOfMemoryError, match=f"1 bytes of {kind}.*7,340,032.*{flag}"):
            device.empty(1, np.uint8, kind=kind)
        assert taken_bytes(device) == 7 * MIB
        del arrays


def test_dynfb_max_size_counts_from_the_reserve():
    device = toy(fb_mem_size=4 * MIB, dynfb_max_size=2 * MIB)
    arrays = [device.empty(2 * MIB, np.uint8) for _ in range(3)]
    with pytest.raises(unigpu.OutOfMemoryError):
        arrays.append(device.empty(2 * MIB, np.uint8))


def test_managed_memory_beyond_the_free_memory_is_refused(monkeypatch):
    device = toy()
    monkeypatch.setattr(device._context.driver, "allocate", pytest.fail)
    monkeypatch.setattr(device._context.driver, "memory_info", lambda: (10 * MIB, 1024 * MIB))
    with pytest.raises(unigpu.OutOfMemoryError, match="managed"):
        device.empty(11 * MIB, np.uint8, kind="managed")


def test_managed_memory_needs_its_capability():
    driver = ToyDriver(0, capabilities=frozenset())
    device = _selection.make_device(Spec("toy", 0, frozenset()), driver, unigpu.Config())
    with pytest.raises(unigpu.UnsupportedError, match="managed_memory"):
        device.empty(1, np.uint8, kind="managed")


def test_a_shortage_collects_cycles_first():
    device = toy(dynfb_max_size=4 * MIB)
    cycle = [device.empty(4 * MIB, np.uint8)]
    cycle.append(cycle)
    del cycle
    assert device.empty(3 * MIB, np.uint8).nbytes == 3 * MIB


def test_a_shortage_waits_for_dropped_arrays():
    driver = unigpu.device("cpu")._context.driver
    device = _selection.make_device(
        Spec("cpu", 0, frozenset()), driver, unigpu.Config(dynfb_max_size=4 * MIB)
    )
    stream = device.create_stream()
    with Latch(stream) as latch:
        device.full(4 * MIB, 1, np.uint8, stream=stream)
        latch.open_soon()
        array = device.zeros(4 * MIB, np.uint8)
        assert stream.is_done
    assert not array.to_numpy().any()


def test_scratch_reuses_a_block_that_only_its_own_stream_needs():
    device, dtype = unigpu.device("cpu"), np.dtype(np.uint8)
    stream, other = device.create_stream(), device.create_stream()
    with Latch(stream):
        address = device.zeros(5000, dtype, stream=stream).ptr
        assert device._context.scratch((5000,), dtype, other).ptr != address
        assert device._context.scratch((5000,), dtype, stream).ptr == address
        assert device.empty(5000, dtype).ptr != address


def test_sizes_that_never_repeat_do_not_pile_up():
    device = toy()
    for mebibytes in range(2, 60, 3):
        device.empty(mebibytes * MIB, np.uint8)
    assert taken_bytes(device) < device.properties.total_memory_bytes // 8 + 64 * MIB
    device.trim()


def test_many_live_arrays_are_distinct_and_all_come_back():
    device = toy()
    arrays = [device.empty(1 + i % 700, np.uint8, kind="managed") for i in range(20_000)]
    spans = sorted((array.ptr, array.ptr + array.nbytes) for array in arrays)
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))
    arrays.clear()
    device.trim()
    assert taken_bytes(device) == 0
