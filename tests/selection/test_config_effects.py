"""What the settings for transfers do.

The others are in test_selection.py (the choice of GPUs), tests/runtime/test_pool.py (the pools)
and the conformance suite (tasks, IPC and the limit on `pin`).
"""

import ctypes
import os
import threading
from unittest import mock

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import pattern

MIB = 1 << 20


def configured(**settings):
    """A device with settings of its own, on a cpu variant that stages as a GPU does."""
    driver = unigpu.device("cpu+warp64")._context.driver
    return unigpu.Device("cpu", 0, frozenset({"warp64"}), driver, unigpu.Config(**settings))


@pytest.mark.parametrize("cap", [0, 2 * MIB])
def test_zc_ib_size_caps_the_staging_that_several_threads_share(monkeypatch, cap):
    host, movers, memmove = pattern(5_000_001, np.int32), set(), ctypes.memmove
    meeting = threading.Barrier(2, timeout=60)

    def move_in_company(*arguments):
        movers.add(threading.current_thread())
        if next(first_two, False):
            meeting.wait()
        memmove(*arguments)

    first_two = iter([True, True])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    device = configured(zc_ib_size=cap)
    monkeypatch.setattr(ctypes, "memmove", move_in_company)
    array = device.asarray(host)
    assert np.array_equal(array.to_numpy(), host)
    staging_bytes = device.trim()
    if cap:
        assert cap // 2 < staging_bytes <= cap
        assert len(movers - {threading.current_thread()}) >= 2
    else:
        assert (staging_bytes, movers) == (0, set())


@pytest.mark.parametrize(("cores", "mebibytes"), [(2, 41), (16, 17), (4, 41)])
def test_staging_is_exact_with_whole_halved_and_quartered_chunks(monkeypatch, cores, mebibytes):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    device, host = configured(), np.arange(mebibytes * MIB // 4 + 3, dtype=np.int32)
    assert np.array_equal(device.asarray(host).to_numpy(), host)
    device.trim()


def test_copies_between_devices_take_the_d2d_streams_in_turn(monkeypatch):
    device, host = configured(d2d_streams=3, d2d_stream_priority=-2), pattern(100, np.int32)
    source, target = unigpu.device("cpu").asarray(host), device.empty(100, np.int32)
    for name in ("create_stream", "copy"):
        monkeypatch.setattr(
            device._context.driver, name, mock.Mock(wraps=getattr(device._context.driver, name))
        )
    for _ in range(6):
        target.copy_from(source)
    streams = [call.args[-1] for call in device._context.driver.copy.call_args_list]
    assert (len(set(streams)), streams[:3]) == (3, streams[3:])
    assert [call.args[0] for call in device._context.driver.create_stream.call_args_list] == [
        -2
    ] * 3
    np.testing.assert_array_equal(target.to_numpy(), host)


def test_a_hostreg_limit_of_zero_is_no_limit():
    device, huge = configured(hostreg_limit=0), np.empty(1025 * MIB, np.uint8)  # Never touched.
    with device.pin(huge):
        assert device.pointer_kind(huge[-1:].ctypes.data) == "pinned"
