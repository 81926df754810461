"""Tasks across a fork, and at exit."""

import textwrap

import pytest

FORK = """
    import asyncio, concurrent.futures as futures, os, signal, threading, warnings, unigpu

    warnings.simplefilter("ignore", DeprecationWarning)  # About a fork with threads.
    gate, pool = threading.Event(), unigpu.Executor(unigpu.device("cpu"))
    finished = pool.submit(int, "7")
    finished.result()
    running = pool.submit(gate.wait)
    waiting = pool.submit(print, "in the parent only", after=[running])
    if not (child := os.fork()):
        signal.alarm(20)
        in_child()
    else:
        print(os.waitpid(child, 0)[1], flush=True)
        gate.set()
"""


def after_fork(project, source):
    printed = project.script(textwrap.dedent(source) + textwrap.dedent(FORK))
    return printed.removesuffix("0\nin the parent only\n")


def test_an_unfinished_task_raises_in_a_forked_child(project):
    source = """
        def in_child():
            own_pool, own_gate = unigpu.Executor(unigpu.device("cpu")), threading.Event()
            own = [own_pool.submit(own_gate.wait) for _ in range(3)]
            calls = [
                *(getattr(unigpu.Task, name) for name in "result exception cancel done".split()),
                unigpu.Task.running,
                unigpu.Task.cancelled,
                lambda task: task.add_done_callback(print),
                lambda task: futures.wait([task, *own]),
                lambda task: next(futures.as_completed([task, *own])),
                lambda task: asyncio.wrap_future(task, loop=asyncio.new_event_loop()),
                lambda task: own_pool.submit(int, after=[task]),
                lambda task: pool.submit(int),
            ]
            for task in (running, waiting):
                for call in calls:
                    try:
                        print("no error, but", call(task))
                    except unigpu.ForkError:
                        pass
            pool.shutdown()
            own_gate.set()
            print([task.result() for task in own], "of the parent" in repr(running))
    """
    assert after_fork(project, source) == "[True, True, True] True\n"


def test_a_finished_task_keeps_its_outcome_in_a_forked_child(project):
    source = """
        def in_child():
            finished.add_done_callback(lambda task: print(task.result(), task.cancel()))
            print(futures.wait([finished]).done == {finished})
    """
    assert after_fork(project, source) == "7 False\nTrue\n"


def at_exit(project, source):
    """What a program prints. Exit's patience with the device is cut from 2 s to 0.3 s."""
    start = """
        import concurrent.futures as futures, signal, time, unigpu
        from unigpu._tasks import exiting

        signal.alarm(60)
        exiting._PATIENCE_SECONDS = 0.3
        dev = unigpu.device("cpu")
        pause = dev.compile(
            "__global__ void pause(unsigned ms) { while (ms--) __nanosleep(1000000); }"
        )["pause"]
        pool = unigpu.Executor(dev, streams=16)
        say = unigpu.stream_aware(lambda stream, word: print(word, flush=True))
    """
    result = project.python("-c", textwrap.dedent(start) + textwrap.dedent(source))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def test_exit_gives_up_on_all_that_waits_for_an_endless_kernel(project):
    source = """
        stream, x = dev.create_stream(), dev.zeros(4, "i4")
        pause(2**32 - 1, grid=1, block=1, stream=stream)
        x.fill(1, stream=stream)
        event = stream.record()
        stuck = pool.submit(int, after=[event])
        pool.submit(print, "never", after=[stuck])
        waits = [
            stream.synchronize,
            event.synchronize,
            dev.synchronize,
            x.synchronize,
            stuck.result,
            lambda: futures.wait([stuck]),
            lambda: list(futures.as_completed([stuck])),
        ]
        for wait in waits:
            pool.submit(lambda wait: (wait(), print("never")), wait)
        other = unigpu.Executor(dev, streams=1)
        other.submit(stream.synchronize)
        other.submit(print, "never, for want of a worker")
        pool.submit(other.shutdown)
        cancelled = pool.submit(int, after=[stuck])
        cancelled.add_done_callback(lambda _: (stuck.result(), print("never")))
        cancelled.cancel()

        pool.submit(say, "aware", after=[event])
        pool.submit(lambda: (time.sleep(1), print("slow", flush=True)))
    """
    assert at_exit(project, source) == ["aware", "slow"]


@pytest.mark.parametrize(
    "source",
    [
        "last = [pool.submit(time.sleep, 0.8)]",
        "last = [pool.submit(lambda: [(launch(), dev.synchronize()) for _ in range(40)])]",
        "for _ in range(40): last = [pool.submit(launch, after=last)]",
        "for _ in range(40): last = [pool.submit(unigpu.stream_aware(launch), after=last)]",
    ],
    ids=["a slow body", "many waits in one body", "plain tasks", "stream-aware tasks"],
)
def test_exit_waits_for_as_long_as_there_is_progress(project, source):
    program = f"""
        last, launch = [], lambda stream=None: pause(20, grid=1, block=1)
        {source}
        task = pool.submit(print, "body", after=last)
        task.add_done_callback(lambda _: print("callback"))
    """
    assert at_exit(project, program) == ["body", "callback"]
