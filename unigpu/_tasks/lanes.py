"""An executor's pool of streams, and the tasks that are in flight on each."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

from unigpu._runtime.stream import Event, create_stream
from unigpu._tasks.task import Task, graph_lock
from unigpu.backend.errors import KernelError

if TYPE_CHECKING:
    from unigpu._runtime.device import Device


class Flight(NamedTuple):
    """A task whose body has returned, and whose work on its stream ends at `end`."""

    task: Task[Any]
    end: Event
    needs_device_wait: bool


class Lane:
    """One task stream. One body at a time uses it, and the work of many may be queued on it."""

    def __init__(self, device: Device) -> None:
        self.stream = create_stream(device, blocking=True)
        self.timeline = self.stream._timeline
        self.running: Task[Any] | None = None
        self.flights: deque[Flight] = deque()
        self.landed = 0
        """How many flights have left the queue."""
        self._lease = self.stream._lease

    def reopen(self) -> None:
        """Undoes a body's `close()` of the stream, which later tasks still need."""
        self.stream._lease = self._lease

    def close(self) -> None:
        self._lease = None
        self.stream.close()

    def is_oldest_done(self) -> bool:
        """Whether the oldest flight has ended. Passes what the stream reports to its tasks."""
        oldest = self.flights[0]
        found_earlier = self.timeline.fault is not None
        try:
            return oldest.end.is_done
        except (KernelError, IndexError) as error:
            # Only a fault that this very query met is known to lie before the event.
            is_certain = isinstance(error, KernelError) and not found_earlier
            with graph_lock:
                oldest.task._blame(error)
                if not is_certain:
                    self.blame_all(error)
            return False  # Each is raised once, so the next query tells.
        except Exception as error:
            with graph_lock:
                oldest.task._blame(error)
            return True

    def blame_all(self, error: Exception) -> None:
        """Fails every task that may have caused `error`. Needs `graph_lock`."""
        for flight in self.flights:
            flight.task._blame(error)
        if self.running is not None:
            self.running._blame(error)


class LanePool:
    """Hands lanes out in turn, but avoids queueing a task behind work that it does not need."""

    def __init__(self, device: Device, count: int) -> None:
        self.lanes = [Lane(device) for _ in range(count)]
        self._turn = deque(self.lanes)
        self._by_timeline = {lane.timeline: lane for lane in self.lanes}

    def take(self, task: Task[Any]) -> Lane:
        """Needs `graph_lock`, and a lane with no running body."""
        lane = self._behind_precondition(task) or self._next_in_turn()
        lane.running = task
        return lane

    def _behind_precondition(self, task: Task[Any]) -> Lane | None:
        for event in task._device_waits:
            lane = self._by_timeline.get(event._timeline)
            if lane and lane.running is None and lane.flights and lane.flights[-1].end is event:
                return lane
        return None

    def _next_in_turn(self) -> Lane:
        lane = next((lane for lane in self._turn if not (lane.running or lane.flights)), None)
        lane = lane or next(lane for lane in self._turn if lane.running is None)
        self._turn.remove(lane)
        self._turn.append(lane)
        return lane
