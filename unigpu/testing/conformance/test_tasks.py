"""The executor. A latch kernel holds a stream wherever order is to be proved."""

import asyncio
import concurrent.futures as futures
import functools
import gc
import os
import sys
import threading
import weakref

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Latch, module_of, pattern, run_python

N = 1000
TIMEOUT = 60
DATA = pattern(N, np.uint32)


@pytest.fixture(scope="module")
def mix(unigpu_device):
    """`mix(out, source)` sets out = 3 * out + source. It and the latch are warmed up."""
    kernel = module_of(unigpu_device, "work.cu")["mix"]

    def launch(out, source, stream=None):
        kernel(out, source, out.size, grid=2, block=64, stream=stream)

    launch(unigpu_device.zeros(N, np.uint32), unigpu_device.asarray(DATA))
    with Latch(unigpu_device.default_stream):
        pass
    unigpu_device.synchronize()
    return launch


@pytest.fixture
def pool(unigpu_device, mix):
    with unigpu.Executor(unigpu_device, streams=4) as executor:
        yield executor


@pytest.fixture
def arrays(unigpu_device):
    """DATA, and two arrays of zeros."""
    made = [unigpu_device.asarray(data) for data in (DATA, 0 * DATA, 0 * DATA)]
    unigpu_device.synchronize()
    return made


@pytest.fixture
def go_astray(unigpu_device):
    """Queues a scatter, already compiled, that has an index out of range."""
    op, bins = unigpu.reduction("sum", np.int32), unigpu_device.zeros(4, np.int32)
    good, bad, values = (unigpu_device.asarray(np.int32([1, n])) for n in (2, 9, 5))
    op.scatter(bins, good, values)
    unigpu_device.synchronize()
    return functools.partial(op.scatter, bins, bad, values)


class Hold:
    """`with Hold() as hold:` lets a task latch its own stream, by calling `hold.close()`."""

    def __init__(self):
        self._closed = threading.Event()

    def close(self):
        self._latch = Latch(unigpu.task_stream()).__enter__()
        self._closed.set()

    def wait(self):
        assert self._closed.wait(TIMEOUT)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.wait()
        self._latch.__exit__()


def stays_pending(*tasks):
    """Gives a wrong executor the time to complete them. A right one passes whatever the timing."""
    return not futures.wait(tasks, timeout=0.05, return_when=futures.FIRST_COMPLETED).done


@unigpu.stream_aware
def on_stream(stream, function=lambda: None, *args):
    return function(*args)


def fail():
    raise ZeroDivisionError("planted")


def test_a_task_is_a_future_with_a_stream_of_the_pool(unigpu_device, pool):
    task = pool.submit(lambda a, *, b: (a, b, unigpu.task_stream()), 1, b=2)
    assert isinstance(task, futures.Future)
    assert isinstance(task, unigpu.Task)
    a, b, stream = task.result(TIMEOUT)
    assert (a, b, stream.device) == (1, 2, unigpu_device)
    assert stream is not unigpu_device.default_stream
    assert unigpu.task_stream() is None
    assert list(pool.map(pow, [2, 3], [3, 2])) == [8, 9]


def test_streams_are_handed_out_in_turn(pool):
    handles = [pool.submit(unigpu.task_stream).result(TIMEOUT).handle for _ in range(8)]
    assert len(set(handles)) == 4
    assert handles[:4] == handles[4:]


def test_a_stream_aware_function_gets_the_stream_first(pool):
    class Solver:
        @unigpu.stream_aware
        def step(self, stream, *rest):
            return (stream is unigpu.task_stream(), *rest)

    assert pool.submit(Solver().step, 1).result(TIMEOUT) == (True, 1)
    assert pool.submit(functools.partial(Solver().step, 1), 2).result(TIMEOUT) == (True, 1, 2)
    assert Solver().step("any", 3) == (False, 3)


def test_a_plain_task_starts_after_its_preconditions_device_work(pool, mix, arrays):
    x, y, z = arrays
    with Hold() as hold:
        a = pool.submit(on_stream, lambda: (hold.close(), mix(y, x)))
        b = pool.submit(lambda: (mix(z, y), a.done())[1], after=[a])
        hold.wait()
        assert stays_pending(a, b)
        assert not b.running()
    assert b.result(TIMEOUT) is True
    np.testing.assert_array_equal(z.to_numpy(), DATA)


@pytest.mark.parametrize("first_is_plain", [False, True])
def test_stream_aware_bodies_start_early_and_their_work_waits(pool, mix, arrays, first_is_plain):
    x, y, z = arrays
    other = x.device.zeros(N, np.uint32)
    queued = threading.Barrier(3, timeout=TIMEOUT)  # So the two are on different streams.

    def produce():
        unigpu.set_task_ctxsync_required(False)
        hold.close()
        mix(y, x)

    with Hold() as hold:
        a = pool.submit(produce) if first_is_plain else pool.submit(on_stream, produce)
        later = [
            pool.submit(on_stream, lambda out: (mix(out, y), queued.wait()), out, after=[a])
            for out in (z, other)
        ]
        queued.wait()
        assert stays_pending(a, *later)
    for task, out in zip(later, (z, other), strict=True):
        task.result(TIMEOUT)
        np.testing.assert_array_equal(out.to_numpy(), DATA)


def test_a_held_task_holds_no_independent_one(pool):
    with Hold() as hold:
        held = pool.submit(on_stream, hold.close)
        chain = [held]
        for _ in range(8):
            chain.append(pool.submit(on_stream, after=chain[-1:]))
        hold.wait()
        for number in range(8):
            assert pool.submit(on_stream, int, number).result(TIMEOUT) == number
        assert not any(task.done() for task in chain)
    chain[-1].result(TIMEOUT)


def test_only_some_tasks_wait_for_the_whole_device(unigpu_device, pool):
    require = unigpu.set_task_ctxsync_required
    with Latch(unigpu_device.create_stream()):
        pool.submit(on_stream).result(TIMEOUT)
        pool.submit(require, False).result(TIMEOUT)
        waiting = [pool.submit(int), pool.submit(on_stream, require, True)]
        follower = pool.submit(on_stream, after=waiting[:1])
        assert stays_pending(*waiting, follower)
        assert not follower.running(), "a plain task's work may be on any stream"
        pool.submit(on_stream).result(TIMEOUT)
    assert not futures.wait([*waiting, follower], TIMEOUT).not_done


def test_events_are_preconditions(unigpu_device, pool, mix, arrays):
    x, y, z = arrays
    stream, queued = unigpu_device.create_stream(), threading.Event()
    with Latch(stream):
        mix(y, x, stream)
        event = stream.record()
        plain = pool.submit(lambda: event.is_done, after=[event])
        aware = pool.submit(on_stream, lambda: (mix(z, y), queued.set()), after=[event])
        assert queued.wait(TIMEOUT)
        assert stays_pending(plain, aware)
        assert not plain.running()
    assert plain.result(TIMEOUT) is True
    aware.result(TIMEOUT)
    np.testing.assert_array_equal(z.to_numpy(), DATA)


def test_task_streams_follow_the_default_stream(unigpu_device, pool, mix, arrays):
    x, y, z = arrays
    with Latch(unigpu_device.default_stream):
        mix(y, x)
        task = pool.submit(on_stream, mix, z, y)
        assert stays_pending(task)
    task.result(TIMEOUT)
    np.testing.assert_array_equal(z.to_numpy(), DATA)


def test_work_on_the_default_stream_inside_a_task_is_in_order(unigpu_device, pool, mix, arrays):
    x, y, z = arrays
    default = unigpu_device.default_stream
    with Hold() as hold:
        task = pool.submit(on_stream, lambda: (hold.close(), mix(y, x), mix(z, y, default)))
        assert stays_pending(task)
    task.result(TIMEOUT)
    assert default.is_done
    np.testing.assert_array_equal(z.to_numpy(), DATA)


def test_a_long_chain_of_both_kinds_keeps_its_order(pool, mix, arrays):
    x, y, _ = arrays
    sources = [x[offset : offset + 64] for offset in range(200)]
    expected, last = np.zeros(64, np.uint32), []
    for offset, source in enumerate(sources):
        function = (mix,) if offset % 20 == 7 else (on_stream, mix)
        last = [pool.submit(*function, y[:64], source, after=last)]
        expected = 3 * expected + DATA[offset : offset + 64]
    last[0].result(TIMEOUT)
    np.testing.assert_array_equal(y[:64].to_numpy(), expected)


def test_a_failure_reaches_its_dependants_and_no_others(pool):
    ran, go = [], threading.Event()
    bad = pool.submit(lambda: (go.wait(TIMEOUT), fail()))
    good = pool.submit(int, "7")
    chain = [pool.submit(on_stream, ran.append, 0, after=[good, bad])]
    for _ in range(3000):  # Deeper than Python's recursion limit.
        chain.append(pool.submit(ran.append, 1, after=chain[-1:]))
    go.set()
    with pytest.raises(ZeroDivisionError, match="planted"):
        chain[-1].result(TIMEOUT)
    late = pool.submit(ran.append, 2, after=[bad])
    assert late.exception(TIMEOUT) is chain[0].exception() is bad.exception()
    assert (good.result(TIMEOUT), ran) == (7, [])


def test_a_failed_task_still_waits_for_the_work_that_it_queued(pool):
    with Hold() as hold:
        task = pool.submit(on_stream, lambda: (hold.close(), fail()))
        hold.wait()
        assert stays_pending(task)
    assert isinstance(task.exception(TIMEOUT), ZeroDivisionError)


def test_an_error_on_the_device_reaches_a_dependant_that_has_already_run(pool, go_astray):
    ran = threading.Event()
    with Hold() as hold:
        a = pool.submit(on_stream, lambda: (hold.close(), go_astray()))
        b = pool.submit(on_stream, ran.set, after=[a])
        assert ran.wait(TIMEOUT)
    assert isinstance(b.exception(TIMEOUT), IndexError)
    assert a.exception() is b.exception()
    assert [pool.submit(int).result(TIMEOUT) for _ in range(4)] == [0] * 4


def test_cancellation_reaches_dependants_and_wakes_waiters(pool):
    ran = []
    with Hold() as hold:
        a = pool.submit(on_stream, hold.close)
        b = pool.submit(ran.append, "b", after=[a])
        c = pool.submit(on_stream, ran.append, "c", after=[b])
        d = pool.submit(ran.append, "d", after=[a])
        hold.wait()
        assert (a.cancel(), b.cancel(), b.cancel()) == (False, True, True)
        assert futures.wait([b, c, d], timeout=0).done == {b, c}
        assert pool.submit(ran.append, "e", after=[c]).cancelled()
        with pytest.raises(futures.CancelledError):
            c.result()
    d.result(TIMEOUT)
    assert (ran, d.cancel()) == (["d"], False)


def test_tasks_work_with_asyncio(pool, mix, arrays):
    x, y, _ = arrays

    async def main():
        with Hold() as hold:
            a = pool.submit(on_stream, lambda: (hold.close(), mix(y, x), "made")[2])
            b = pool.submit(int, after=[a])
            wrapped = asyncio.wrap_future(a)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(b), 0.02)
            assert not wrapped.done()
            await asyncio.sleep(0)
            assert b.cancelled()
        return await wrapped

    assert asyncio.run(main()) == "made"
    np.testing.assert_array_equal(y.to_numpy(), DATA)


def test_dependencies_cross_devices(unigpu_device, pool, mix, arrays):
    x, y, _ = arrays
    candidates = [*unigpu.devices(unigpu_device.backend)[:2], unigpu.device("cpu+warp64")]
    others = [device for device in candidates if device is not unigpu_device]
    for other in others:
        y.fill(0)
        unigpu_device.synchronize()
        z = other.zeros(N, np.uint32)
        with unigpu.Executor(other, streams=1) as second, Hold() as hold:
            a = pool.submit(on_stream, lambda: (hold.close(), mix(y, x)))
            b = second.submit(on_stream, after=[a])
            c = second.submit(z.copy_from, y, after=[b])
            hold.wait()
            assert stays_pending(b, c)
        c.result(0)
        np.testing.assert_array_equal(z.to_numpy(), DATA)
    assert others


def test_shutdown_finishes_or_cancels_and_leaves_nothing(unigpu_device, mix):
    before = set(threading.enumerate())
    pool = unigpu.Executor(unigpu_device, streams=2)
    stream = pool.submit(unigpu.task_stream).result(TIMEOUT)
    with pytest.raises(RuntimeError, match="wait=False"):
        pool.submit(lambda: pool.shutdown()).result(TIMEOUT)
    with Hold() as hold:
        a = pool.submit(on_stream, hold.close)
        b = pool.submit(int, after=[a])
        hold.wait()
        pool.shutdown(wait=False, cancel_futures=True)
        assert (a.done(), b.cancelled()) == (False, True)
        with pytest.raises(RuntimeError, match="shutdown"):
            pool.submit(int)
    pool.shutdown()
    assert a.result(0) is None
    assert not [t for t in set(threading.enumerate()) - before if t.name.startswith("unigpu-task")]
    with pytest.raises(unigpu.ClosedError):
        stream.record()


def test_a_finished_task_keeps_neither_arguments_nor_preconditions(unigpu_device, mix):
    argument = np.zeros(1)
    with unigpu.Executor(unigpu_device, streams=1) as pool:
        a = pool.submit(on_stream, len, argument)
        b = pool.submit(on_stream, after=[a])
    references = weakref.ref(argument), weakref.ref(a)
    del argument, a
    gc.collect()
    assert b.done()
    assert [reference() for reference in references] == [None, None]


def test_a_body_cannot_break_the_pool(unigpu_device, mix, arrays):
    x, y, _ = arrays
    with unigpu.Executor(unigpu_device, streams=1) as pool:
        pool.submit(lambda: unigpu.task_stream().close()).result(TIMEOUT)
        assert isinstance(pool.submit(exec, "raise SystemExit").exception(TIMEOUT), SystemExit)
        inner = pool.submit(lambda: pool.submit(mix, y, x)).result(TIMEOUT)
        inner.result(TIMEOUT)
    np.testing.assert_array_equal(y.to_numpy(), DATA)


def test_a_callback_may_wait_for_other_tasks_and_cannot_break_the_pool(unigpu_device, mix):
    go, heard = threading.Event(), []
    with unigpu.Executor(unigpu_device, streams=2) as pool:
        a = pool.submit(on_stream, go.wait, TIMEOUT)
        b = pool.submit(int, "7", after=[a])
        a.add_done_callback(lambda _: heard.append(b.result(TIMEOUT)))
        a.add_done_callback(sys.exit)
        a.add_done_callback(heard.append)
        go.set()
        assert b.result(TIMEOUT) == 7
    b.add_done_callback(heard.append)
    assert heard == [7, a, b]


def test_only_the_executor_sets_a_tasks_state(pool):
    go = threading.Event()
    running = pool.submit(go.wait, TIMEOUT)
    waiting = pool.submit(int, "7", after=[running])
    for task in (running, waiting):
        for method, *args in [
            ("set_result", 1),
            ("set_exception", ValueError()),
            ("set_running_or_notify_cancel",),
        ]:
            with pytest.raises(RuntimeError, match=f"{method} cannot be called"):
                getattr(task, method)(*args)
    go.set()
    assert (running.result(TIMEOUT), waiting.result(TIMEOUT)) == (True, 7)


def test_an_error_before_an_event_goes_to_a_task_that_waits_or_stays(
    unigpu_device, pool, go_astray
):
    stream, go = unigpu_device.create_stream(), threading.Event()
    for function in (int, on_stream):
        go_astray(stream=stream)
        task = pool.submit(function, after=[stream.record()])
        assert isinstance(task.exception(TIMEOUT), IndexError)
    other = pool.submit(on_stream, go.wait, TIMEOUT)
    with Latch(stream):
        go_astray(stream=stream)
        assert pool.submit(fail, after=[stream.record()]).cancel()
    assert stays_pending(other)
    go.set()
    with pytest.raises(IndexError, match="index 9"):
        stream.synchronize()


def test_a_random_graph_across_two_executors_gives_the_serial_answer(unigpu_device, pool, mix):
    rng, hosts = np.random.default_rng(0), pattern((6, 64), np.uint32)
    rows, last_users = list(unigpu_device.asarray(hosts)), {}
    with unigpu.Executor(unigpu_device, streams=2) as second:
        for _ in range(300):
            out, source = rng.choice(6, 2, replace=False)
            function = (mix,) if rng.random() < 0.1 else (on_stream, mix)
            after = [last_users[row] for row in (out, source) if row in last_users]
            executor = (pool, second)[rng.integers(2)]
            task = executor.submit(*function, rows[out], rows[source], after=after)
            last_users[out] = last_users[source] = task
            executor.submit(on_stream, after=[task]).cancel()
            hosts[out] = 3 * hosts[out] + hosts[source]
    assert [task.result(TIMEOUT) for task in last_users.values()] == [None] * 6
    np.testing.assert_array_equal([row.to_numpy() for row in rows], hosts)


def test_bad_arguments_are_refused(unigpu_device, pool):
    with pytest.raises(TypeError, match="takes a Device"):
        unigpu.Executor("cpu")
    with pytest.raises(ValueError, match="streams must be from 1"):
        unigpu.Executor(unigpu_device, streams=0)
    with pytest.raises(TypeError, match="takes a function"):
        pool.submit(None)
    with pytest.raises(TypeError, match="takes a list"):
        pool.submit(int, after=pool.submit(int))
    with pytest.raises(TypeError, match=r"stream\.record\(\)"):
        pool.submit(int, after=[unigpu_device.default_stream])
    with pytest.raises(RuntimeError, match="outside a task"):
        unigpu.set_task_ctxsync_required(False)


@pytest.mark.parametrize(("setting", "completes"), [(0, True), (1, False)])
def test_configuration_and_exit_without_shutdown(unigpu_device, mix, setting, completes):
    source = """
        import concurrent.futures as futures, unigpu
        from unigpu.testing.conformance.support import Latch

        dev = unigpu.device()
        pool = unigpu.Executor(dev)
        print(len({pool.submit(unigpu.task_stream).result().handle for _ in range(9)}))
        with Latch(dev.create_stream()):
            tasks = [pool.submit(int), pool.submit(unigpu.stream_aware(id))]
            futures.wait(tasks, timeout=TIMEOUT)
            print([task.done() for task in tasks])
        for _ in range(50):
            tasks = [pool.submit(int, after=tasks)]
        # If the chain fails, the callback logs why.
        pool.submit(print, "last", after=tasks).add_done_callback(futures.Future.result)
    """.replace("TIMEOUT", "10" if completes else "0.1")
    flags = f"-ll:streams 3 -hip:contextsync {setting}"
    result = run_python(source, env=os.environ | {"UNIGPU_FLAGS": flags})
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == f"3\n{[completes] * 2}\nlast\n"
