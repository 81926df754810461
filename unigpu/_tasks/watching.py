"""Events that are preconditions, and the wait for a whole device."""

from __future__ import annotations

import heapq
import math
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from unigpu._runtime.waiting import wait_until
from unigpu._tasks.task import Task, complete, graph_lock

if TYPE_CHECKING:
    from unigpu._runtime.device import Device
    from unigpu._runtime.stream import Event
    from unigpu._runtime.timeline import Timeline
    from unigpu._tasks.lanes import Lane


class EventWatch:
    """Polls only the earliest events of each stream, so that a long queue costs no more."""

    def __init__(self) -> None:
        self._tickets: dict[Timeline, list[int]] = {}  # A heap for each.
        self._waiting: dict[tuple[Timeline, int], dict[Event, list[Task[Any]]]] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, event: Event, task: Task[Any]) -> None:
        """Tells the task once the event is done. Needs `graph_lock`."""
        timeline, ticket = place = event._timeline, event._marker.ticket
        if place not in self._waiting:
            heapq.heappush(self._tickets.setdefault(timeline, []), ticket)
        self._waiting.setdefault(place, {}).setdefault(event, []).append(task)

    def poll(self) -> bool:
        """Whether any event was done. For one thread only."""
        with graph_lock:
            places = [(timeline, heap[0]) for timeline, heap in self._tickets.items()]
            earliest = [(place, event) for place in places for event in self._waiting[place]]
        progress = False
        for place, event in earliest:
            with graph_lock:
                # A look uses up the stream's error, which must stay if no task is left to take it.
                if all(task._decided for task in self._waiting.get(place, {}).get(event, ())):
                    self._remove(place, event)
                    continue
            failure = None
            try:
                if not event.is_done:
                    continue
            except Exception as error:
                failure = error
            progress, decided = True, []
            with graph_lock:
                for task in self._remove(place, event):
                    if failure is None:
                        decided += task._precondition_done(event)
                    else:
                        decided += task._precondition_failed(failure)
            complete(decided)
        return progress

    def clear(self) -> None:
        self._tickets, self._waiting = {}, {}

    def _remove(self, place: tuple[Timeline, int], event: Event) -> list[Task[Any]]:
        tasks = self._waiting.get(place, {}).pop(event, [])
        if tasks and not self._waiting[place]:
            del self._waiting[place]
        heap = self._tickets.get(place[0], [])
        while heap and (place[0], heap[0]) not in self._waiting:
            heapq.heappop(heap)
        if not heap:
            self._tickets.pop(place[0], None)
        return tasks


def lanes_of(device: Device) -> WeakSet[Lane]:
    """Those of all the device's executors. Guarded by `graph_lock`."""
    return device._once("task lanes", WeakSet)


def wait_for_device(device: Device) -> None:
    """Blocks until the device is idle, and leaves other tasks' faults for those tasks.

    A fault is raised only by the first wait that covers it, so the task streams go first.
    """
    everyone = lanes_of(device)
    with graph_lock:
        goals = [(lane, lane.landed + len(lane.flights)) for lane in everyone]
    for lane, goal in goals:
        wait_until(lambda: lane.landed >= goal)  # noqa: B023 - called before the loop goes on
    timelines = list(device._lifetime.timelines)
    if device.backend == "cpu":
        # The driver's wait could take the fault of a task that has just started, which would then
        # pass, since the cpu survives a fault. No other library has streams here.
        for timeline in timelines:
            _wait_quietly(device, timeline)
    else:
        device._driver.synchronize()
    with graph_lock:
        of_tasks = {lane.timeline for lane in everyone}
    for timeline in timelines:
        if timeline.fault is not None and timeline not in of_tasks:
            timeline.raise_news()


def _wait_quietly(device: Device, timeline: Timeline) -> None:
    """Leaves what goes wrong with the timeline."""
    ticket = timeline.issued
    while timeline.completed < ticket:
        timeline.drain(math.inf)
    if device._checker is not None and (marker := timeline.covering(ticket)) is not None:
        device._checker.note_event_waited(marker.handle)
