"""Kernel faults within tasks, on cpu, where the device survives one."""

import concurrent.futures as futures
import math
import threading

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Latch

TIMEOUT = 60


@pytest.fixture
def dev():
    return unigpu.device("cpu")


@pytest.fixture
def store(dev):
    kernel = dev.compile("__global__ void store(int* x) { *x = 5; }")["store"]
    return lambda target, stream=None: kernel(target, grid=1, block=1, stream=stream)


@pytest.mark.parametrize("stream_aware", [False, True])
def test_a_fault_fails_its_task_and_dependants_but_no_other(dev, store, stream_aware):
    out, meeting = dev.zeros(1, np.int32), threading.Barrier(2, timeout=TIMEOUT)

    def body(stream=None, *, target):
        meeting.wait()  # So the two are on different streams.
        store(target)

    function = unigpu.stream_aware(body) if stream_aware else body
    with unigpu.Executor(dev, streams=4) as pool:
        with Latch(dev.default_stream):
            bad, good = (pool.submit(function, target=target) for target in (None, out))
            later = [pool.submit(each, after=[bad]) for each in (int, unigpu.stream_aware(id))]
            assert not futures.wait([bad, good], timeout=0.05).done
        assert isinstance(bad.exception(TIMEOUT), unigpu.KernelError)
        assert [task.exception(TIMEOUT) for task in later] == [bad.exception()] * 2
        assert good.exception(TIMEOUT) is None
        assert pool.submit(out.to_numpy).result(TIMEOUT) == 5


def test_the_checker_knows_that_a_plain_task_waits_for_every_stream():
    dev = unigpu.device("cpu+check")
    source, target = dev.empty(8, np.int32), dev.empty(8, np.int32)
    with unigpu.Executor(dev, streams=2) as pool:
        filled = pool.submit(source.fill, 3, stream=dev.create_stream())
        pool.submit(target.copy_from, source, after=[filled]).result(TIMEOUT)
    assert target.to_numpy().tolist() == [3] * 8


def test_a_wait_for_the_device_leaves_a_running_tasks_fault_to_that_task(dev, store):
    queued, waited = threading.Event(), threading.Event()

    @unigpu.stream_aware
    def faulty(stream):
        store(None)
        queued.set()
        assert waited.wait(TIMEOUT)

    with unigpu.Executor(dev, streams=2) as pool:
        bad, bystander = pool.submit(faulty), pool.submit(queued.wait, TIMEOUT)
        futures.wait([bystander], TIMEOUT)
        waited.set()
    assert bystander.result() is True
    assert isinstance(bad.exception(), unigpu.KernelError)


@pytest.mark.parametrize("is_met_early", [False, True])
def test_a_plain_task_fails_for_a_fault_on_another_stream(dev, store, is_met_early):
    stream = dev.create_stream()

    def body():
        store(None, stream)
        if is_met_early:
            stream._timeline.drain(math.inf)

    with unigpu.Executor(dev, streams=1) as pool:
        task = pool.submit(body)
    assert isinstance(task.exception(), unigpu.KernelError)
