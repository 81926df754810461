"""The threads behind an executor.

Workers run bodies. One poller admits submitted tasks and finds finished device work. One more
thread makes the waits for the whole device, which block; each such wait serves every task that
asked before it began. All start when first needed and end when idle, so an executor that is merely
dropped leaves nothing behind.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextvars import Context
from typing import Any

from unigpu._tasks import runtime
from unigpu._tasks.callbacks import Callbacks
from unigpu._tasks.current import running_task
from unigpu._tasks.events import EventWatch
from unigpu._tasks.runtime import Device, Event
from unigpu._tasks.streams import QueuedTask, StreamPool, TaskStream, wait_for_device
from unigpu._tasks.task import Callback, Task, admit_submitted, complete, graph_lock, submitted
from unigpu._tasks.threads import SingleThread, ThreadGroup
from unigpu._tasks.uninterrupted import run_uninterrupted

_SPIN_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.002
# While bodies run, eager polling would only take the GIL from them.
_PAUSE_BESIDE_BODIES_SECONDS = 0.001


class Scheduler:
    """Its state is guarded by `graph_lock`. Only `submit` and `shut_down` may be interrupted."""

    def __init__(self, device: Device, streams: int) -> None:
        self.device = device
        self.incomplete: dict[Task[Any], None] = {}
        self.bodies_started = 0
        self.callbacks = Callbacks(self._must_stay)
        self._pool = StreamPool(device, streams)
        self._context_sync = runtime.config_of(device).task_context_sync
        self._is_closed = False
        self._is_listening = False
        """Whether it is open and all its threads run, so that the poller will find a task that is
        appended to `submitted`. Whoever clears it must then look at `submitted` once more."""
        self._ready: deque[Task[Any]] = deque()
        self._threads_in_bodies: set[int] = set()
        self._busy_streams: set[TaskStream] = set()
        self._events = EventWatch()
        self._awaiting_device: list[Task[Any]] = []
        self._workers = ThreadGroup("worker", self._work, self._must_stay)
        self._poller = SingleThread("poller", self._poll, self._must_stay)
        self._device_waiter = SingleThread("device-wait", self._wait_for_device, self._must_stay)
        self._groups = (self._workers, self._poller, self._device_waiter, self.callbacks.thread)

    def submit(self, task: Task[Any]) -> None:
        """Usually one append, after which the poller admits the task.

        The caller waits for the admission if that may raise, or may complete the task at once.
        """
        after = task._after or ()
        is_doomed = any(isinstance(each, Task) and each._cannot_succeed() for each in after)
        if self._is_listening and not is_doomed:
            submitted.append(task)
            self._poller.wake()
            if self._is_listening:  # If it stopped meanwhile, it may have missed the append.
                return
        run_uninterrupted(lambda: self._admit_now(task)).result()

    def _admit_now(self, task: Task[Any]) -> None:
        decided = []
        try:
            with graph_lock:
                decided += admit_submitted()
                decided += self.admit(task)
                self._is_listening = not self._is_closed and all(g.size for g in self._groups)
        finally:
            complete(decided)

    def admit(self, task: Task[Any]) -> list[Task[Any]]:
        """Does nothing the second time. Raises `RuntimeError` before it changes the task."""
        if task._after is None:
            return []
        if self._is_closed:
            raise RuntimeError("cannot submit a task after the executor's shutdown")
        if not self._is_listening:
            for group in self._groups:
                if not group.size:
                    group.start_thread()
        after, task._after = task._after, None
        self.incomplete[task] = None
        for earlier in after:
            if isinstance(earlier, Task):
                task._follow(earlier)
            else:
                task._follow_event(earlier)
                self._events.add(earlier, task)
                self._poller.wake()
        task._unblock_start()
        return [task] if task._is_decided else []

    def make_ready(self, task: Task[Any]) -> None:
        self._ready.append(task)
        workers = self._workers
        if len(self._ready) > workers.size - workers.asleep - len(self._threads_in_bodies):
            if workers.asleep:
                workers.wake()
            elif workers.size < len(self._pool.streams):
                with contextlib.suppress(RuntimeError):  # The workers that exist will get to it.
                    workers.start_thread()

    def retire(self, task: Task[Any], callbacks: Iterable[Callback]) -> None:
        """Queues the callbacks of a complete task, and forgets it."""
        for callback in callbacks:
            self.callbacks.add(callback, task)
        del self.incomplete[task]
        if not self.incomplete:
            self._events.clear()  # Only cancelled tasks can be left in it.
            if self._is_closed:
                self._wake_all()

    def threads_in_user_code(self) -> list[int]:
        """The identifiers of those that are in a body or a callback."""
        in_callback = self.callbacks.thread.alive() if self.callbacks.unfinished else []
        return [*self._threads_in_bodies, *(each.ident for each in in_callback if each.ident)]

    def shut_down(self, *, wait: bool, cancel: bool) -> None:
        run_uninterrupted(lambda: self._close(wait=wait, cancel=cancel)).result()
        if wait:
            run_uninterrupted(self._wait_until_stopped).result()
        else:
            run_uninterrupted(self._close_streams_if_done)

    def _close(self, *, wait: bool, cancel: bool) -> None:
        with graph_lock:
            if wait and any(each.ident == threading.get_ident() for each in self._living_threads()):
                raise RuntimeError(
                    "an executor's own task or callback cannot wait for its shutdown: "
                    "pass wait=False"
                )
            self._is_listening = False
            decided = admit_submitted()
            self._is_closed = True
            unstarted = [task for task in self.incomplete if cancel and not task._has_started]
            decided += [done for task in unstarted for done in task._abandon(None)]
            if not self.incomplete:
                self._wake_all()
        complete(decided)

    def _wait_until_stopped(self) -> None:
        def has_stopped() -> bool:
            with graph_lock:
                return not (self.incomplete or self._living_threads())

        # `Thread.join` would leave an entry in `threading.enumerate()` for the calling thread.
        runtime.wait_until(has_stopped)
        self._close_streams_if_done()

    def _living_threads(self) -> list[threading.Thread]:
        return [thread for group in self._groups for thread in group.alive()]

    def _must_stay(self, has_been_idle: bool) -> bool:
        """Whether a thread with nothing to do is still needed."""
        if self.incomplete or not (has_been_idle or self._is_closed):
            return True
        self._is_listening = False
        return bool(submitted) and not self._is_closed

    def _wake_all(self) -> None:
        for group in self._groups:
            for _ in range(group.size):
                group.wake()

    def _close_streams_if_done(self) -> None:
        if self._is_closed and not self.incomplete:
            for each in self._pool.streams:
                each.close()

    def _work(self) -> None:
        runtime.make_current(self.device)
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with graph_lock:
            if not self._ready and self._busy_streams:
                self._poller.wake()
            if not self._workers.sleep_until(lambda: self._ready):
                return False
            task = self._ready.popleft()
            if task._is_decided:
                return True
            task._has_started = True
            task._mark_running()
            task_stream = self._pool.take(task)
            self.bodies_started += 1
            self._threads_in_bodies.add(threading.get_ident())
        failure, end = Context().run(_run_body, task, task_stream)
        setting = self._context_sync
        needs_device_wait = task._wants_device_wait if setting == -1 else bool(setting)
        with graph_lock:
            task_stream.running = None
            self._threads_in_bodies.remove(threading.get_ident())
            if failure is not None:
                task._record_failure(failure)
            if end is None:
                self._await_device(task)
                return True
            if not self._busy_streams:
                self._poller.wake()
            task_stream.queued.append(QueuedTask(task, end, needs_device_wait))
            self._busy_streams.add(task_stream)
            if task._failure is None and not needs_device_wait:
                task._offer_end(end)
        return True

    def _poll(self) -> None:
        runtime.make_current(self.device)
        quiet_since = time.monotonic()
        while True:
            with graph_lock:
                if not self._has_polling_to_do():
                    if not self._poller.sleep_until(self._has_polling_to_do):
                        break
                    quiet_since = time.monotonic()
                decided = admit_submitted()
                streams = list(self._busy_streams)
            complete(decided)
            if sum(map(self._take_finished, streams)) + self._events.poll():
                quiet_since = time.monotonic()
            has_more = streams or self._events
            if has_more and self._pause(time.monotonic() - quiet_since):
                quiet_since = time.monotonic()
        self._close_streams_if_done()

    def _has_polling_to_do(self) -> bool:
        return bool(submitted or self._busy_streams or self._events)

    def _pause(self, quiet_seconds: float) -> bool:
        """Waits between two polls, for longer as nothing happens. Says whether it was woken."""
        seconds = min(quiet_seconds / 64, _LONGEST_PAUSE_SECONDS)
        if self._threads_in_bodies or self._ready:
            seconds = max(seconds, _PAUSE_BESIDE_BODIES_SECONDS)
        elif quiet_seconds < _SPIN_SECONDS:
            runtime.yield_processor()
            return False
        with graph_lock:
            return self._poller.sleep(seconds)

    def _take_finished(self, task_stream: TaskStream) -> int:
        """Moves on the stream's tasks whose work is done, and says how many there were."""
        before = task_stream.finished_count
        while task_stream.queued and task_stream.is_oldest_done():
            with graph_lock:
                task, _, needs_device_wait = task_stream.queued.popleft()
                task_stream.finished_count += 1
                if not task_stream.queued:
                    self._busy_streams.discard(task_stream)
                if needs_device_wait:
                    self._await_device(task)
                    continue
                decided = task._unblock_outcome()
            complete(decided)
        return task_stream.finished_count - before

    def _await_device(self, task: Task[Any]) -> None:
        self._awaiting_device.append(task)
        self._device_waiter.wake()

    def _wait_for_device(self) -> None:
        runtime.make_current(self.device)
        while self._serve_device_wait():
            pass

    def _serve_device_wait(self) -> bool:
        with graph_lock:
            if not self._device_waiter.sleep_until(lambda: self._awaiting_device):
                return False
            tasks, self._awaiting_device = self._awaiting_device, []
        try:
            wait_for_device(self.device)
        except Exception as error:
            with graph_lock:
                for task in tasks:
                    task._record_failure(error)
        with graph_lock:
            decided = [done for task in tasks for done in task._unblock_outcome()]
        complete(decided)
        return True


def _run_body(
    task: Task[Any], task_stream: TaskStream
) -> tuple[BaseException | None, Event | None]:
    """What went wrong, if anything, and an event after the work, unless recording it failed."""
    stream, failure = task_stream.stream, None
    runtime.begin_task(stream)
    running_task.set(task)
    call, events, task._call, task._stream_waits = task._call, task._stream_waits, None, []
    try:
        for event in events:
            if runtime.timeline_of(event) is not task_stream.timeline:
                stream.wait(event)
        if call is not None:
            function, args, kwargs = call
            task._value = function(*((stream, *args) if task._is_stream_aware else args), **kwargs)
    except BaseException as error:
        failure = error
    task_stream.reopen()  # The body may have closed it, and later tasks need it.
    try:
        return failure, stream.record()
    except Exception as error:
        return failure or error, None
