"""Correct kernels that wait for each other finish, and raise no false alarm under cpu+check."""

import numpy as np
import pytest

import unigpu
from unigpu._runtime.queue.waiting import wait_until
from unigpu.backend import CompileRequest
from unigpu.cpu import flags


@pytest.fixture(params=["cpu", "cpu+check"])
def device(request):
    return unigpu.device(request.param)


@pytest.fixture
def correct(device, build):
    return build(device.target, "correct.cu")


@pytest.fixture
def volatile(device, build):
    return build(device.target, "volatile.cu")


def on_eight_streams(device, kernel, array, **shape):
    device.synchronize()
    for _ in range(8):
        kernel(array, stream=device.create_stream(), **shape)
    return array.to_numpy().tolist()


def test_swap_loop_that_starts_with_a_plain_read(device, correct):
    total = device.zeros(1, np.float64)
    assert on_eight_streams(device, correct["swap_loop"], total, grid=300, block=64) == [153600]


def test_bytes_updated_through_their_word(device, correct):
    data = device.zeros(7, np.uint8)
    correct["bytes_by_word"](data, grid=7, block=50)
    assert data.to_numpy().tolist() == [50, 9, 50, 9, 50, 9, 50]


def test_spin_lock_across_threads_blocks_and_streams(device, correct):
    state = device.zeros(2, np.int32)
    assert on_eight_streams(device, correct["locked_increment"], state, grid=5, block=40) == [
        0,
        1600,
    ]


def test_spin_lock_in_shared_memory(device, correct):
    out = device.empty(3, np.int32)
    correct["locked_in_shared"](out, grid=3, block=96)
    assert out.to_numpy().tolist() == [96] * 3


def test_last_block_reads_what_the_others_wrote(device, correct):
    partial, total = device.empty(40 * 64, np.int32), device.zeros(1, np.int32)
    correct["last_block_sums"](partial, device.zeros(1, np.uint32), total, grid=40, block=64)
    assert total.to_numpy()[0] == np.add.outer(np.arange(40), np.arange(64)).sum()


def test_more_blocks_than_cores_can_wait_for_each_other(device, correct):
    blocks = device.properties.multiprocessor_count + 5
    values, out = device.empty(blocks, np.int32), device.empty(blocks, np.int32)
    correct["grid_barrier"](device.zeros(1, np.int32), values, out, grid=blocks, block=1)
    np.testing.assert_array_equal(out.to_numpy(), np.roll(np.arange(blocks), -1))


@pytest.mark.parametrize(
    ("name", "dtype", "expected"),
    [
        ("halves_of_a_warp", np.int32, np.arange(32) ^ 15),
        ("structs_in_shared", np.float64, np.arange(32)[::-1] * 3),
        ("on_the_heap", np.int32, np.arange(32) + 3),
    ],
)
def test_one_warp(device, correct, name, dtype, expected):
    out = device.empty(32, dtype)
    correct[name](out, grid=1, block=32)
    np.testing.assert_array_equal(out.to_numpy(), expected)


def test_lanes_keep_in_step_at_volatile_accesses(device, volatile):
    data = np.arange(5 * 64, dtype=np.int32) ** 2
    out = device.empty(5, np.int32)
    volatile["lockstep_sum"](device.asarray(data), out, grid=5, block=64)
    np.testing.assert_array_equal(out.to_numpy(), data.reshape(5, 64).sum(1))


def test_volatile_spin_on_a_later_thread_of_the_block(device, volatile):
    out = device.empty(70, np.int32)
    volatile["count_down"](out, grid=1, block=(7, 10))
    np.testing.assert_array_equal(out.to_numpy(), np.arange(70))


def test_spinning_streams_hold_back_no_other(device, volatile):
    count = device.properties.multiprocessor_count + 8
    gate = device.empty(1 + count, np.int32, kind="pinned")
    flags = np.asarray(gate)
    flags[:] = 0
    streams = [device.create_stream() for _ in range(count)]
    try:
        for index, stream in enumerate(streams):
            volatile["bare_latch"](gate, index, grid=1, block=1, stream=stream)
        wait_until(lambda: flags[1:].all())
        assert device.zeros(5, np.int32).to_numpy().tolist() == [0] * 5
        assert not any(stream.is_done for stream in streams)
    finally:
        flags[0] = 1
    device.synchronize()


@pytest.mark.parametrize(
    ("source", "takes_turns"),
    [
        ("__volatile__ int* p;", True),
        ("int volatile (*rows)[4];", True),
        ('printf("http://a"); volatile int* p;', True),
        ("""char quote = '"'; volatile int* p; f("");""", True),
        ('asm volatile ("" ::: "memory"); // volatile\n/* volatile */ f("volatile");', False),
    ],
)
def test_volatile_data_is_seen_however_it_is_written(source, takes_turns):
    request = CompileRequest(source=source)
    assert (
        flags.engine_starts_threads(request, unigpu.device("cpu")._context.driver._variant)
        == takes_turns
    )
