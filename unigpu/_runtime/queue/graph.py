"""`Graph`: commands that are recorded once and run as often as the program likes."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from unigpu._runtime.native.core import (
    ArrayBase,
    Capture,
    Lease,
    Recording,
    Resource,
    queue_graph,
)
from unigpu._runtime.queue.context import QueueContext
from unigpu._runtime.queue.stream import Stream
from unigpu.backend import Graphs
from unigpu.backend.errors import ClosedError


class _Contents(NamedTuple):
    recording: Recording
    index_reports: tuple[ArrayBase, ...]
    driver_graph: Lease | None
    turns: tuple[Lease, ...]
    """A token for this graph and for each graph that it includes. Every replay uses them and waits
    for their last use, so two replays that share scratch memory never overlap."""
    leases: tuple[Lease, ...]
    """All of the above, and all that the commands use."""


class Graph:
    """The work that a `Device.capture` block recorded.

    It keeps the arrays, modules and scratch memory of that work alive until it is closed or
    dropped, and each queued replay keeps them until it is done.
    """

    def __init__(self, context: QueueContext) -> None:
        self._context = context
        self._contents: _Contents | None = None
        self._is_recording = True
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        contents = self._contents
        state = "being recorded" if self._is_recording else "closed"
        if contents is not None:
            state = f"of {len(contents.recording)} command(s)"
        return f"<unigpu.Graph {state} on {self._context.spec}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Graph cannot be pickled or copied: capture the work again")

    def launch(self, stream: Stream | None = None) -> None:
        """Queues all the work, after any earlier replay of this graph. Does not block.

        Inside another capture, it adds the work to that graph. Raises `ClosedError` after `close`
        or a block that failed, and `RuntimeError` before the block has ended.
        """
        queue, contents = self._context.resolve(stream), self._contents
        if contents is None:
            if self._is_recording:
                raise RuntimeError("the graph is still being recorded: launch it after the block")
            raise ClosedError("the graph was closed, or its block ended with an exception")
        if queue._is_recorded():
            self._add_to_capture(contents, queue)
        else:
            with self._lock:
                self._replay(contents, queue)

    def close(self) -> None:
        """Gives up all that it keeps alive, without blocking. Queued replays still complete."""
        self._contents, self._is_recording = None, False
        if not self._context.inherited:
            self._context.collect()

    def _replay(self, contents: _Contents, stream: Stream) -> None:
        timeline = stream._timeline
        for turn in contents.turns:
            if not turn.resource.is_used_only_on(timeline):
                self._context.order_after_uses(turn.resource, timeline.handle)
        for report in contents.index_reports:
            timeline.errors.watch(report, timeline.issued + len(contents.recording) + 1)
        if contents.driver_graph is None:
            contents.recording.replay(stream, contents.leases)
        else:
            queue_graph(stream, contents.driver_graph.resource.address, contents.leases)
        for report in contents.index_reports:
            timeline.errors.watch(report, timeline.issued)

    def _add_to_capture(self, contents: _Contents, stream: Stream) -> None:
        if stream._recording is not None:
            stream._recording.index_reports.update(contents.index_reports)
            stream._recording.turns.update(contents.turns)
        else:
            for report in contents.index_reports:
                self._context.default_stream._timeline.errors.watch(report)
        stream._keep(*contents.recording.leases.values())
        contents.recording.replay(stream, None)

    def _finish(self, recording: Recording | None) -> None:
        is_wanted, self._is_recording = self._is_recording, False
        if recording is None or not is_wanted:
            return
        self._context.check_process()
        driver, graph = self._context.driver, None
        turns = (Lease(Resource(self._context)), *recording.turns)
        leases = (*turns, *recording.leases.values())
        if len(recording) and isinstance(driver, Graphs):
            graph = self._context.ledger.make("graph", driver.create_graph, driver.destroy_graph)
            recording.add_to(driver, graph.resource.address)
            driver.finish_graph(graph.resource.address)
            leases += (graph,)
        self._contents = _Contents(recording, tuple(recording.index_reports), graph, turns, leases)


def capture(context: QueueContext) -> AbstractContextManager[Graph]:
    """What `Device.capture` does."""
    context.check_process()
    context.collect()
    # This stream only records. It borrows the default stream's timeline, so that another library's
    # array that is passed inside the block is ordered with that stream.
    recorder = Stream(Lease(Resource(context)), context.default_stream._timeline)
    recorder._recording = Recording()
    graph = Graph(context)
    return Capture(recorder, graph, graph._finish)
