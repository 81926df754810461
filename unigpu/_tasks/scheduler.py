"""The threads behind an executor.

Workers run bodies. One poller finds finished device work. One more thread makes the waits for the
whole device, which block, and of which one serves every task that asked before it began. All start
when first needed and end when idle, so an executor that is merely dropped leaves nothing behind.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from unigpu._runtime import context
from unigpu._runtime.native import yield_processor
from unigpu._runtime.stream import Event
from unigpu._runtime.waiting import wait_until
from unigpu._tasks.callbacks import Callbacks
from unigpu._tasks.crew import Crew
from unigpu._tasks.current import running_task
from unigpu._tasks.lanes import Flight, Lane, LanePool
from unigpu._tasks.task import Task, complete, graph_lock
from unigpu._tasks.watching import EventWatch, lanes_of, wait_for_device

if TYPE_CHECKING:
    from unigpu._runtime.device import Device

_SPIN_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.002
# While bodies run, eager polling would only take the GIL from them.
_PAUSE_BESIDE_BODIES_SECONDS = 0.001
_EXIT_WAIT_SECONDS = 2.0

_schedulers: WeakSet[Scheduler] = WeakSet()


class Scheduler:
    """Its state is guarded by `graph_lock`."""

    def __init__(self, device: Device, streams: int) -> None:
        self.device = device
        self.unrun = 0
        """How many bodies have yet to return."""
        self._pool = LanePool(device, streams)
        self._closed = False
        self._incomplete: dict[Task[Any], None] = {}
        self._ready: deque[Task[Any]] = deque()
        self._busy_lanes: set[Lane] = set()
        self._events = EventWatch()
        self._awaiting_device: list[Task[Any]] = []
        self._workers = Crew(self._is_needed, self._work, "worker")
        self._poller = Crew(self._is_needed, self._poll, "poller")
        self._device_waiter = Crew(self._is_needed, self._wait_for_device, "device-wait")
        self.callbacks = Callbacks(self._is_needed)
        self._crews = (self._workers, self._poller, self._device_waiter, self.callbacks.crew)
        self._bodies_running = 0
        everyone = lanes_of(device)
        with graph_lock:
            everyone.update(self._pool.lanes)
            _schedulers.add(self)

    def submit(self, task: Task[Any], after: Sequence[Task[Any] | Event]) -> None:
        try:
            with graph_lock:
                if self._closed:
                    raise RuntimeError("cannot submit a task after the executor's shutdown")
                for crew in (self._workers, self._poller, self._device_waiter):
                    if not crew.threads:
                        crew.hire()  # Here, so that a failure to start one reaches the caller.
                self._incomplete[task] = None
                self.unrun += 1
                for earlier in after:
                    self._add_precondition(task, earlier)
                task._unblock()
                is_abandoned = task._decided
        except BaseException:
            self._take_back(task)
            raise
        if is_abandoned:
            complete([task])

    def _add_precondition(self, task: Task[Any], earlier: Task[Any] | Event) -> None:
        if isinstance(earlier, Task):
            task._follow(earlier)
        else:
            task._follow_event(earlier)
            self._events.add(earlier, task)
            self._poller.wake()

    def _take_back(self, task: Task[Any]) -> None:
        """After Ctrl-C within `submit`: half a task would be waited for in vain."""
        with graph_lock:
            if task in self._incomplete and not task._started:
                task._abandon(None)
                self.forget(task)

    def make_ready(self, task: Task[Any]) -> None:
        self._ready.append(task)
        workers = self._workers
        if len(self._ready) > len(workers.threads) - workers.asleep - self._bodies_running:
            if workers.asleep:
                workers.wake()
            elif len(workers.threads) < len(self._pool.lanes):
                with contextlib.suppress(RuntimeError):  # The workers that exist will get to it.
                    workers.hire()

    def forget(self, task: Task[Any]) -> None:
        self._incomplete.pop(task, None)
        if not self._incomplete:
            self._events.clear()  # Only cancelled tasks can be left in it.
            if self._closed:
                self._dismiss()

    def shut_down(self, *, wait: bool, cancel: bool) -> None:
        with graph_lock:
            threads = self._living_threads()
            if wait and threading.current_thread() in threads:
                raise RuntimeError(
                    "an executor's own task or callback cannot wait for its shutdown: "
                    "pass wait=False"
                )
            self._closed = True
            unstarted = [task for task in self._incomplete if cancel and not task._started]
            decided = [done for task in unstarted for done in task._abandon(None)]
            if not self._incomplete:
                self._dismiss()
        complete(decided)
        while wait and threads:
            threads[0].join(0.02)  # A signal that lands on another thread would not end a join.
            with graph_lock:
                threads = self._living_threads()
        self._close_lanes_if_done()

    def _living_threads(self) -> list[threading.Thread]:
        return [thread for crew in self._crews for thread in crew.alive()]

    def _is_needed(self, idle: bool) -> bool:
        """Whether a thread with nothing to do must stay."""
        return bool(self._incomplete) or not (idle or self._closed)

    def _dismiss(self) -> None:
        for crew in self._crews:
            crew.wake(len(crew.threads))

    def _close_lanes_if_done(self) -> None:
        if self._closed and not self._incomplete:
            for lane in self._pool.lanes:
                lane.close()

    def _work(self) -> None:
        _make_current(self.device)
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with graph_lock:
            if not self._ready and self._busy_lanes:
                self._poller.wake()
            if not self._workers.sleep_until(lambda: self._ready):
                return False
            task = self._ready.popleft()
            if task._decided:
                return True
            task._started = task.set_running_or_notify_cancel()
            lane = self._pool.take(task)
            self._bodies_running += 1
        failure, end = Context().run(_run_body, task, lane)
        setting = self.device._config.task_context_sync
        needs_device_wait = task._wants_device_wait if setting == -1 else bool(setting)
        with graph_lock:
            lane.running = None
            self._bodies_running -= 1
            self.unrun -= 1
            if failure is not None:
                task._blame(failure)
            if end is None:
                self._await_device(task)
                return True
            if not self._busy_lanes:
                self._poller.wake()
            lane.flights.append(Flight(task, end, needs_device_wait))
            self._busy_lanes.add(lane)
            if task._failure is None and not needs_device_wait:
                task._offer_end(end)
        return True

    def _poll(self) -> None:
        _make_current(self.device)
        quiet_since = time.monotonic()
        while True:
            with graph_lock:
                if not (self._busy_lanes or self._events):
                    if not self._poller.sleep_until(lambda: self._busy_lanes or self._events):
                        break
                    quiet_since = time.monotonic()
                lanes = list(self._busy_lanes)
            if sum(map(self._land_flights, lanes)) + self._events.poll():
                quiet_since = time.monotonic()
            if self._pause(time.monotonic() - quiet_since):
                quiet_since = time.monotonic()
        self._close_lanes_if_done()

    def _pause(self, quiet_seconds: float) -> bool:
        """Waits between two polls, for longer as nothing happens. Says whether it was woken."""
        seconds = min(quiet_seconds / 64, _LONGEST_PAUSE_SECONDS)
        if self._bodies_running or self._ready:
            seconds = max(seconds, _PAUSE_BESIDE_BODIES_SECONDS)
        elif quiet_seconds < _SPIN_SECONDS:
            yield_processor()
            return False
        with graph_lock:
            return self._poller.sleep(seconds)

    def _land_flights(self, lane: Lane) -> int:
        before = lane.landed
        while lane.flights and lane.is_oldest_done():
            with graph_lock:
                task, _, needs_device_wait = lane.flights.popleft()
                lane.landed += 1
                if not lane.flights:
                    self._busy_lanes.discard(lane)
                if needs_device_wait:
                    self._await_device(task)
                    continue
                decided = task._count_down()
            complete(decided)
        return lane.landed - before

    def _await_device(self, task: Task[Any]) -> None:
        self._awaiting_device.append(task)
        self._device_waiter.wake()

    def _wait_for_device(self) -> None:
        _make_current(self.device)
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
                    task._blame(error)
        with graph_lock:
            decided = [done for task in tasks for done in task._count_down()]
        complete(decided)
        return True


def _make_current(device: Device) -> None:
    """For our own threads: saves a switch in every call, and steers the libraries in a body.

    A failure needs no report, since each of our calls looks at what is current.
    """
    if device._set_current:
        ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t)(device._set_current)(device._context)


def _run_body(task: Task[Any], lane: Lane) -> tuple[BaseException | None, Event | None]:
    """What went wrong, if anything, and an event after the work, unless recording it failed."""
    stream, failure = lane.stream, None
    context.task_stream.set(stream)
    running_task.set(task)
    call, events, task._call, task._device_waits = task._call, task._device_waits, None, []
    try:
        for event in events:
            if event._timeline is not lane.timeline:
                stream.wait(event)
        if call is not None:
            function, args, kwargs = call
            task._value = function(*((stream, *args) if task._stream_aware else args), **kwargs)
    except BaseException as error:
        failure = error
    lane.reopen()
    try:
        return failure, stream.record()
    except Exception as error:
        return failure or error, None


@atexit.register
def _finish_at_exit() -> None:
    """Runs all bodies and callbacks, as Python's executors do, but bounds the device's time."""
    with graph_lock:
        schedulers = [each for each in _schedulers if not each.device._inherited]
    with contextlib.suppress(KeyboardInterrupt):
        wait_until(lambda: not any(each.unrun for each in schedulers))
        deadline = time.monotonic() + _EXIT_WAIT_SECONDS
        wait_until(lambda: not any(each._incomplete for each in schedulers), deadline)
        wait_until(lambda: not any(each.callbacks.unfinished for each in schedulers))
