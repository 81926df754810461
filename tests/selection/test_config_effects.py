"""What the settings for transfers do.

The others are in test_selection.py (the choice of GPUs), tests/runtime/test_pool.py (the pools)
and the conformance suite (tasks, IPC and the limit on `pin`).
"""

import os
import threading
from unittest import mock

import numpy as np
import pytest

import unigpu
from unigpu import _selection
from unigpu._runtime.arrays import transfers
from unigpu._runtime.memory import host_copies
from unigpu.backend.specs import Spec
from unigpu.testing.conformance.support import pattern

MIB = 1 << 20


def configured(**settings):
    """A device with settings of its own, on a cpu variant that stages as a GPU does."""
    driver = unigpu.device("cpu+warp64")._context.driver
    return _selection.make_device(
        Spec("cpu", 0, frozenset({"warp64"})), driver, unigpu.Config(**settings)
    )


@pytest.mark.parametrize("cap", [0, 2 * MIB])
def test_zc_ib_size_caps_the_staging_that_several_threads_share(monkeypatch, cap):
    host, movers, memmove = pattern(5_000_001, np.int32), set(), host_copies.copy_on_host
    meeting = threading.Barrier(2, timeout=60)

    def move_in_company(*arguments):
        movers.add(threading.get_ident())
        if next(first_two, False):
            meeting.wait()
        memmove(*arguments)

    first_two = iter([True, True])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    device = configured(zc_ib_size=cap)
    monkeypatch.setattr(host_copies, "copy_on_host", move_in_company)
    array = device.asarray(host)
    assert np.array_equal(array.to_numpy(), host)
    staging_bytes = device.trim()
    if cap:
        assert cap // 2 < staging_bytes <= cap
        assert len(movers) >= 2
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
    driver = device._context.driver
    for owner, name in ((driver, "create_stream"), (transfers, "queue_copy")):
        monkeypatch.setattr(owner, name, mock.Mock(wraps=getattr(owner, name)))
    for _ in range(6):
        target.copy_from(source)
    streams = [call.args[0].handle for call in transfers.queue_copy.call_args_list]
    assert (len(set(streams)), streams[:3]) == (3, streams[3:])
    assert [call.args[0] for call in driver.create_stream.call_args_list] == [-2] * 3
    np.testing.assert_array_equal(target.to_numpy(), host)


def test_a_hostreg_limit_of_zero_is_no_limit():
    device, huge = configured(hostreg_limit=0), np.empty(1025 * MIB, np.uint8)  # Never touched.
    with device.pin(huge):
        assert device.pointer_kind(huge[-1:].ctypes.data) == "pinned"
