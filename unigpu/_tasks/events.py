"""Events that are preconditions of tasks."""

from __future__ import annotations

import heapq
from collections.abc import Hashable
from typing import Any

from unigpu._tasks import runtime
from unigpu._tasks.runtime import Event
from unigpu._tasks.task import Task, complete, graph_lock


class EventWatch:
    """Polls only the earliest events of each stream, so that a long queue costs no more."""

    def __init__(self) -> None:
        self._positions: dict[Hashable, list[int]] = {}  # A heap for each timeline.
        self._waiting: dict[tuple[Hashable, int], dict[Event, list[Task[Any]]]] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, event: Event, task: Task[Any]) -> None:
        """Tells the task once the event is done. Needs `graph_lock`."""
        timeline, position = place = runtime.timeline_of(event), runtime.position_of(event)
        if place not in self._waiting:
            heapq.heappush(self._positions.setdefault(timeline, []), position)
        self._waiting.setdefault(place, {}).setdefault(event, []).append(task)

    def poll(self) -> bool:
        """Whether any event was done. For one thread only."""
        with graph_lock:
            places = [(timeline, heap[0]) for timeline, heap in self._positions.items()]
            earliest = [(place, event) for place in places for event in self._waiting[place]]
        progress = False
        for place, event in earliest:
            with graph_lock:
                tasks = self._waiting.get(place, {}).get(event, ())
                # A query takes the stream's error. With no task left to fail, it would be lost.
                if all(task._is_decided for task in tasks):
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
        self._positions, self._waiting = {}, {}

    def _remove(self, place: tuple[Hashable, int], event: Event) -> list[Task[Any]]:
        tasks = self._waiting.get(place, {}).pop(event, [])
        if tasks and not self._waiting[place]:
            del self._waiting[place]
        heap = self._positions.get(place[0], [])
        while heap and (place[0], heap[0]) not in self._waiting:
            heapq.heappop(heap)
        if not heap:
            self._positions.pop(place[0], None)
        return tasks
