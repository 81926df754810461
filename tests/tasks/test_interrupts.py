"""An exception from a signal handler, at any point of any call, leaves the executor sound."""

import concurrent.futures as futures
import contextlib
import threading

import pytest
from interrupts import every_point

import unigpu

TIMEOUT = 20


@pytest.fixture
def dev():
    return unigpu.device("cpu")


@pytest.fixture(params=[KeyboardInterrupt, RuntimeError])
def error(request):
    """The executor catches a `RuntimeError` in places, since starting a thread can raise one."""
    return request.param


def elsewhere(function, *args):
    """On another thread, which a lock that this one had kept would stop."""
    outcome = futures.Future()
    threading.Thread(target=lambda: outcome.set_result(function(*args)), daemon=True).start()
    return outcome.result(TIMEOUT)


class Scene:
    """An executor with a task that runs until the gate opens, and two in a chain behind it."""

    def __init__(self, dev):
        self.pool, self.gate, self.ran = unigpu.Executor(dev, streams=2), threading.Event(), []
        self.held = self.pool.submit(self.gate.wait, TIMEOUT)
        self.second = self.pool.submit(self.ran.append, "second", after=[self.held])
        self.third = self.pool.submit(self.ran.append, "third", after=[self.second])

    def finish(self, *, is_open=True):
        self.gate.set()
        assert elsewhere(self.held.result) is True
        assert not elsewhere(futures.wait, [self.held, self.second, self.third]).not_done
        if is_open:
            assert self.pool.submit(int, "7").result(TIMEOUT) == 7
        elsewhere(self.pool.shutdown)


def task_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("unigpu-task")}


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = task_threads()
    yield
    assert task_threads() <= before


def test_a_whole_life_in_a_with_block(dev, error):
    def live(pools, ran):
        pools.append(unigpu.Executor(dev, streams=2))
        with pools[0] as pool:
            first = pool.submit(ran.append, 1)
            pool.submit(ran.append, 2, after=[first])

    for interrupted in every_point(error):
        pools, ran = [], []
        interrupted(live, pools, ran)
        for pool in pools:
            elsewhere(pool.shutdown)
        assert ran in ([], [1], [1, 2])
    assert ran == [1, 2]


@pytest.mark.parametrize("follows_a_failure", [False, True])
def test_submit(dev, error, follows_a_failure):
    for interrupted in every_point(error):
        scene = Scene(dev)
        after = [scene.third, dev.default_stream.record()]
        if follows_a_failure:
            after.append(scene.pool.submit(int, after=[scene.held]))
            assert after[-1].cancel()
        task = interrupted(scene.pool.submit, scene.ran.append, "new", after=after)
        assert scene.ran == []
        scene.finish()
        assert scene.ran[:2] == ["second", "third"]
        assert scene.ran[2:] in ([], [] if follows_a_failure else ["new"])
    assert task.cancelled() == follows_a_failure
    assert ("new" in scene.ran) != follows_a_failure


def test_cancel(dev, error):
    for interrupted in every_point(error):
        scene = Scene(dev)
        interrupted(scene.second.cancel)
        scene.finish()
        assert scene.third.cancelled() == scene.second.cancelled()
        assert scene.ran == ([] if scene.second.cancelled() else ["second", "third"])
    assert scene.ran == []


@pytest.mark.parametrize("is_done", [False, True])
def test_add_done_callback(dev, is_done):
    for interrupted in every_point():
        scene, heard = Scene(dev), []
        if is_done:
            scene.gate.set()
            scene.third.result(TIMEOUT)
        interrupted(scene.third.add_done_callback, heard.append)
        elsewhere(scene.third.add_done_callback, lambda _, heard=heard: heard.append("later"))
        scene.finish()
        assert heard in (["later"], [scene.third, "later"])
    assert heard == [scene.third, "later"]


@pytest.mark.parametrize("is_done", [False, True])
def test_questions_and_waits(dev, error, is_done):
    def ask(task):
        for wait in (task.result, task.exception):
            with contextlib.suppress(TimeoutError):
                wait(0.002)
        return task.done(), task.running(), task.cancelled(), "Task" in repr(task)

    for interrupted in every_point(error):
        scene = Scene(dev)
        if is_done:
            scene.gate.set()
            scene.third.result(TIMEOUT)
        answers = interrupted(ask, scene.third)
        scene.finish()
        assert elsewhere(ask, scene.third) == (True, False, False, True)
    assert answers == (is_done, False, False, True)


@pytest.mark.parametrize("cancel", [False, True])
@pytest.mark.parametrize("wait", [False, True])
def test_shutdown(dev, error, wait, cancel):
    for interrupted in every_point(error):
        scene = Scene(dev)
        stream = scene.pool.submit(unigpu.task_stream).result(TIMEOUT)
        opener = threading.Timer(0.003 * wait, scene.gate.set)
        opener.start()
        interrupted(scene.pool.shutdown, wait, cancel_futures=cancel)
        opener.join()
        scene.finish(is_open=False)
        tasks = {"second": scene.second, "third": scene.third}
        assert scene.ran == [name for name, task in tasks.items() if not task.cancelled()]
        assert cancel or len(scene.ran) == 2
        with pytest.raises(unigpu.ClosedError):
            stream.record()


def test_a_signal_handler_may_shut_the_executor_down(dev):
    """The handler runs in the middle of a call, which must hold nothing that it needs."""

    def shut_down():
        scene.pool.shutdown(wait=False, cancel_futures=True)

    for interrupted in every_point(handler=shut_down):
        scene = Scene(dev)
        interrupted(lambda scene=scene: scene.pool.submit(int, after=[scene.third]).cancel())
        assert scene.third.cancelled() == interrupted.was_reached
        scene.gate.set()
        elsewhere(scene.pool.shutdown)


def test_ctrl_c_ends_a_long_wait(project):
    """The signal lands on the timer's thread, so it does not itself wake the main one."""
    source = """
        import signal, threading, unigpu

        signal.alarm(20)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        gate, pool = threading.Event(), unigpu.Executor(unigpu.device("cpu"))
        task = pool.submit(gate.wait)
        for wait in (task.result, task.exception, pool.shutdown):
            try:
                threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
                wait()
            except KeyboardInterrupt:
                print("interrupted")
        gate.set()
        pool.shutdown()
        print(task.result(0))
    """
    assert project.script(source).split() == ["interrupted"] * 3 + ["True"]
