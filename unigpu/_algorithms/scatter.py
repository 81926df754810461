"""One operator's scatter, from the user's arguments to a plan."""

from __future__ import annotations

from typing import Any

from unigpu._algorithms import operands
from unigpu._algorithms.copying import snapshot
from unigpu._algorithms.layout import Layout
from unigpu._algorithms.overlap import shares_bytes
from unigpu._algorithms.plan import LaunchPlan, PlanCache
from unigpu._algorithms.scatter_atomic import plan_atomic
from unigpu._algorithms.scatter_in_order import plan_in_order
from unigpu._algorithms.scatter_job import Job
from unigpu._operators.definition import Definition
from unigpu._operators.descriptor import MAX_RANK
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.interop.locating import Locate
from unigpu._runtime.queue.stream import Stream


class Scatterer:
    def __init__(self, definition: Definition, locate: Locate) -> None:
        self._definition, self._locate = definition, locate
        self._label = f"{definition.name}.scatter"
        self._plans = PlanCache()

    def run(self, lhs: Any, index: Any, rhs: Any, in_order: bool, stream: Stream | None) -> None:
        plan = self._plans.find(in_order, lhs, index, rhs)
        if plan is None:
            self._run_checked(lhs, index, rhs, in_order, stream)
        else:
            plan.run(lhs._context.resolve(stream), lhs, index, rhs)

    def _run_checked(
        self, lhs: object, index: object, rhs: object, in_order: bool, stream: Stream | None
    ) -> None:
        left, middle, right = (f"{self._label}: {role}" for role in ("lhs", "index", "rhs"))
        operands.require_flag(in_order, "deterministic")
        bins, stream = operands.first_operand(lhs, stream, self._locate, left, index, rhs)
        operands.require_dtype(bins.dtype, self._definition.apply.lhs, left)
        operands.require_writable(bins, left, exclusive=in_order)
        indices = operands.integers_operand(index, stream, middle)
        if bins.ndim == 0:
            raise ValueError(f"{left} has shape (); it must have at least one dimension")
        values = operands.source_operand(rhs, self._definition.apply.rhs, stream, right)
        values = operands.broadcast(values, indices.shape + bins.shape[1:], right)
        if values.size == 0:
            return

        indices, values = (
            snapshot(a, stream) if shares_bytes(bins, a) else a for a in (indices, values)
        )
        arrays = bins, indices, values
        plan = self._plans.get_or_make(lambda: self._plan(*arrays, in_order), in_order, *arrays)
        plan.run(stream, *arrays)
        operands.finish(stream, lhs, index, rhs)

    def _plan(self, bins: Array, indices: Array, values: Array, in_order: bool) -> LaunchPlan:
        row = Layout.of(bins.shape[1:], bins.strides[1:], values.strides[1:]).merged("destination")
        if len(row.axes) > MAX_RANK:
            raise ValueError(
                f"{self._label}: a row has {len(row.axes)} axes that cannot be merged; the limit "
                f"is {MAX_RANK}. Give rhs the layout of lhs"
            )
        prefolded = None if in_order else self._definition.prefolded
        code = prefolded or self._definition.apply
        job = Job(bins, indices, values, row, code, bool(prefolded), bool(in_order))
        return plan_in_order(job) if in_order else plan_atomic(job)
