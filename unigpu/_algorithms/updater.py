"""One operator's apply, or its fold, from the user's arguments to the launch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from unigpu._algorithms import elementwise, operands
from unigpu._algorithms.copying import snapshot, snapshot_strides
from unigpu._algorithms.layout import Layout, divide_up, layout_of
from unigpu._algorithms.overlap import is_same_view, overlaps_itself, shares_bytes
from unigpu._algorithms.plan import THREADS, LaunchPlan, PlanCache
from unigpu._operators.code import OperatorCode
from unigpu._operators.descriptor import MAX_RANK, Family
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.device import Device
from unigpu._runtime.interop.locating import Locate
from unigpu._runtime.queue.stream import Stream

_ELEMENTS_PER_THREAD = 8  # a guess, for kernels that the user registered


@dataclass(frozen=True)
class Plan:
    """How an apply would run. `launches` includes the copy of an overlapping source."""

    family: Family
    launches: int


class Updater:
    def __init__(
        self, label: str, roles: tuple[str, str], code: OperatorCode, locate: Locate
    ) -> None:
        self._locate = locate
        self._left, self._right = (f"{label}: {role}" for role in roles)
        self._code = code
        self._registered: dict[Device, dict[tuple[Family, bool], Kernel]] = {}
        self._plans = PlanCache()

    def is_registered(self, device: Device) -> bool:
        return device in self._registered

    def register(self, device: Device, kernels: dict[tuple[Family, bool], Kernel]) -> None:
        """`kernels` are by family and exclusiveness."""
        self._registered[device] = kernels
        # A new table, so that a plan that another thread is making now lands in the old one.
        self._plans = PlanCache()

    def run(self, lhs: Any, rhs: Any, exclusive: bool, stream: Stream | None) -> None:
        plan = self._plans.find(exclusive, lhs, rhs)
        if plan is None:
            self._run_checked(lhs, rhs, exclusive, stream)
        else:
            plan.run(stream, lhs, rhs)

    def describe(self, lhs: object, rhs: object, exclusive: bool) -> Plan:
        destination, _, source, stream = self._check(lhs, rhs, exclusive, None)
        if destination.size == 0:
            return Plan("basic", 0)
        copies = self._must_copy(destination, source)
        strides = snapshot_strides(source) if copies else source.strides
        layout = layout_of(destination, strides)
        family, kernel = self._choose(stream.device, layout, exclusive)
        _, outer = layout.for_one_launch(1 if kernel and family == "basic" else MAX_RANK)
        return Plan(family, copies + math.prod(axis.extent for axis in outer))

    def _check(
        self, lhs: object, rhs: object, exclusive: bool, stream: Stream | None
    ) -> tuple[Array, Array, Array, Stream]:
        """The destination, the source as given and as broadcast, and the stream."""
        operands.require_flag(exclusive, "exclusive")
        destination, stream = operands.first_operand(lhs, stream, self._locate, self._left, rhs)
        operands.require_dtype(destination.dtype, self._code.lhs, self._left)
        operands.require_writable(destination, self._left, exclusive=exclusive)
        given = operands.source_operand(rhs, self._code.rhs, stream, self._right)
        return destination, given, operands.broadcast(given, destination.shape, self._right), stream

    @staticmethod
    def _must_copy(destination: Array, source: Array) -> bool:
        """Whether an element of the source could be overwritten before it is read."""
        return shares_bytes(destination, source) and (
            not is_same_view(destination, source) or overlaps_itself(destination)
        )

    def _run_checked(
        self, lhs: object, rhs: object, exclusive: bool, stream: Stream | None
    ) -> None:
        plans = self._plans
        destination, given, source, stream = self._check(lhs, rhs, exclusive, stream)
        if destination.size == 0:
            return
        if self._must_copy(destination, source):
            given = source = snapshot(source, stream)
        plan = plans.get_or_make(
            lambda: self._plan(destination, source, exclusive), exclusive, destination, given
        )
        plan.run(stream, destination, source)
        operands.finish(stream, lhs, rhs)

    def _choose(
        self, device: Device, layout: Layout, exclusive: bool
    ) -> tuple[Family, Kernel | None]:
        """The family that will run, and its kernel if the user registered one."""
        kernels = self._registered.get(device)
        if kernels is None:
            return layout.family, None
        family = layout.family if (layout.family, exclusive) in kernels else "basic"
        return family, kernels[family, exclusive]

    def _plan(self, destination: Array, source: Array, exclusive: bool) -> LaunchPlan:
        device, layout = destination.device, layout_of(destination, source.strides)
        family, kernel = self._choose(device, layout, exclusive)
        if kernel is None:
            return elementwise.plan_update(
                device, self._code, layout, destination, source, exclusive=exclusive
            )
        layout, outer = layout.for_one_launch(1 if family == "basic" else MAX_RANK)
        threads = min(THREADS, kernel._max_threads_per_block)
        blocks = divide_up(layout.size, threads * _ELEMENTS_PER_THREAD)
        launch = elementwise.strided_launch(
            kernel, layout, self._code.data, blocks, threads, takes_run=family == "basic"
        )
        return LaunchPlan([launch], outer=outer)
