"""`submit` takes no lock, and yet loses no task to threads that end or cannot start."""

import _thread
import threading
import time

import pytest
from interrupts import every_point

import unigpu
from unigpu._tasks import threads

TIMEOUT = 20


@pytest.fixture
def dev():
    return unigpu.device("cpu")


def test_idle_threads_may_end_at_any_point_of_submit(dev, monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.002)
    with unigpu.Executor(dev, streams=1) as pool:
        for delayed in every_point(None, lambda: time.sleep(0.01)):
            pool.submit(int).result(TIMEOUT)
            assert delayed(pool.submit, int, "7").result(TIMEOUT) == 7


def test_a_shutdown_at_any_point_of_submit_runs_the_task_or_refuses_it(dev):
    def shut_down():
        pool.shutdown()

    outcomes = set()
    for overtaken in every_point(None, shut_down):
        pool, ran = unigpu.Executor(dev, streams=1), []
        pool.submit(int).result(TIMEOUT)
        try:
            overtaken(pool.submit, ran.append, 1).result(TIMEOUT)
            outcomes.add(("accepted", *ran))
        except RuntimeError:
            outcomes.add(("refused", *ran))
        pool.shutdown()
    assert outcomes == {("accepted", 1), ("refused",)}


def test_with_no_thread_to_be_had_submit_raises_and_the_executor_recovers(dev, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    ran = []
    with monkeypatch.context() as patch:
        patch.setattr(_thread, "start_new_thread", refuse)
        patch.setattr(threading.Thread, "start", refuse)
        pool = unigpu.Executor(dev, streams=1)
        with pytest.raises(RuntimeError, match="new thread"):
            pool.submit(ran.append, "refused")
    with pool:
        pool.submit(ran.append, "accepted")
    assert ran == ["accepted"]
