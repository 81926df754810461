"""What every operation is turned into, once for each layout: some launches, and their scratch."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from unigpu._algorithms.layout import Axis
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.device import Device
from unigpu._runtime.native.core import extents_overlap
from unigpu._runtime.queue.stream import Stream

THREADS = 256
SCRATCH_BYTES = 16 << 20
"""The limit on a plan's scratch. A reduce may take a hundredth of its input, if that is more."""

# The arrays that a launch may use besides the operands, which are numbered from 0.
REPORT, SCRATCH = -2, -1

INT32, INT64 = struct.Struct("=i"), struct.Struct("=q")

_CAPACITY = 1024
_BYTE = np.dtype(np.uint8)


class Address(NamedTuple):
    """A place in a kernel's parameters, to whose value an array's address is added."""

    array: int
    offset: int
    parameter: int = 0


class Launch(NamedTuple):
    kernel: Kernel
    parameters: Sequence[bytes]
    addresses: Sequence[Address]
    blocks: int
    threads: int = THREADS
    shared_bytes: int = 0
    grid_rows: int = 1


def leading(*arrays: int) -> list[Address]:
    """For a first parameter that begins with the addresses of these arrays."""
    return [Address(array, 8 * place) for place, array in enumerate(arrays)]


def in_layout(destination: int, source: int) -> list[Address]:
    """For a first parameter that begins with a packed `Layout` of these two arrays."""
    return [Address(destination, 8), Address(source, 16)]


def most_blocks(device: Device, threads: int) -> int:
    """Along a grid's x axis."""
    limits = device.properties
    return min(limits.max_grid[0], limits.max_threads_per_axis // threads)


class LaunchPlan:
    """`run(stream, *operands)` queues the launches, or records them in a graph. It checks nothing.

    With `outer` axes they are repeated for each place along those, in the first two operands.
    """

    def __init__(
        self,
        launches: Sequence[Launch],
        scratch_bytes: int = 0,
        *,
        outer: Sequence[Axis] = (),
        shape: tuple[int, ...] = (),
    ) -> None:
        self.shape = shape
        """That of the result, where the operation makes one."""
        self._scratch_bytes, self._outer = scratch_bytes, outer
        self._steps = [
            (
                launch.kernel._prepare(
                    launch.parameters,
                    [(address.parameter, address.offset) for address in launch.addresses],
                    (launch.blocks, launch.grid_rows, 1),
                    (launch.threads, 1, 1),
                    launch.shared_bytes,
                ),
                [address.array for address in launch.addresses],
            )
            for launch in launches
        ]
        self._reports = any(REPORT in arrays for _, arrays in self._steps)
        self.run: Callable[..., None] = self._run_along_outer if outer else self._run
        # One launch that takes just the two operands is called directly, with no Python between.
        if not outer and [arrays for _, arrays in self._steps] == [[0, 1]]:
            self.run = self._steps[0][0]

    def _run(self, stream: Stream | None, *operands: Array) -> None:
        queue = _resolved(stream, operands[0])
        context: Any = queue._context
        arrays: tuple[Any, ...] = (  # REPORT and SCRATCH index it from the end.
            *operands,
            self._reports and context.index_report(queue),
            self._scratch_bytes and context.scratch(self._scratch_bytes, _BYTE, queue),
        )
        for launch, chosen in self._steps:
            launch(queue, *[arrays[number] for number in chosen])

    def _run_along_outer(
        self, stream: Stream | None, destination: Array, source: Array, *others: Array
    ) -> None:
        queue = _resolved(stream, destination)
        for place in itertools.product(*(range(axis.extent) for axis in self._outer)):
            steps = list(zip(place, self._outer, strict=True))
            self._run(
                queue,
                destination._view((), (), sum(i * a.destination for i, a in steps), _BYTE),
                source._view((), (), sum(i * a.source for i, a in steps), _BYTE),
                *others,
            )


def _resolved(stream: Stream | None, operand: Array) -> Stream:
    return (stream if isinstance(stream, Stream) else operand)._context.resolve(stream)


class PlanCache(dict[Hashable, LaunchPlan]):
    """Plans by an operation's settings and its arrays' layouts. `written` is None for a new result.

    It forgets everything when it is full, so that a hit costs no more than a dict's.
    """

    def find(self, settings: Hashable, written: Any, *read: Any) -> LaunchPlan | None:
        """The plan for a call that needs no checks: its arrays are laid out like an earlier
        call's, and what it writes lies apart from what it reads."""
        try:
            key: tuple[Hashable, ...] = (settings, written is None or written._layout)
            for array in read:
                key += (array._layout,)
                if written is not None and extents_overlap(written, array):
                    return None
            return self.get(key)
        except (AttributeError, TypeError):  # An operand is no `Array`, or a setting is unhashable.
            return None

    def get_or_make(
        self,
        make: Callable[[], LaunchPlan],
        settings: Hashable,
        written: Array | None,
        *read: Array,
    ) -> LaunchPlan:
        key = (settings, written is None or written._layout, *[array._layout for array in read])
        plan = self.get(key)
        if plan is None:
            if len(self) >= _CAPACITY:
                self.clear()
            plan = self[key] = make()
        return plan
