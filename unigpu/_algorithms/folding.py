"""What reduce, scan and reduce_segments share: the way from their arguments to a result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from unigpu._algorithms import operands
from unigpu._algorithms.compiling import compile_kernels
from unigpu._algorithms.copying import copy
from unigpu._algorithms.layout import Layout
from unigpu._algorithms.overlap import is_same_view, shares_bytes
from unigpu._algorithms.plan import LaunchPlan, PlanCache
from unigpu._operators.code import OperatorCode
from unigpu._operators.cpp_types import DType, is_short_float
from unigpu._operators.definition import Definition
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.device import Device
from unigpu._runtime.interop.locating import Locate
from unigpu._runtime.queue.stream import Stream


class Job(NamedTuple):
    """A fold to plan. The fields that are pairs hold the destination's, then the source's."""

    device: Device
    code: OperatorCode
    """It has an identity, and its `lhs` is what totals are kept in."""
    layout: Layout
    types: tuple[str, str]
    itemsizes: tuple[int, int]
    addresses: tuple[int, int]
    alignment: int

    @property
    def total_bytes(self) -> int:
        return self.code.lhs.itemsize

    @property
    def input_bytes(self) -> int:
        return self.layout.size * self.itemsizes[1]

    @property
    def arguments(self) -> tuple[str, str, str]:
        """The first of a kernel's template arguments."""
        return self.code.name, self.types[1], self.types[0]

    def compile(self, header: str, *names: str) -> Sequence[Kernel]:
        return compile_kernels(self.device, header, self.code.source, names)


def checked_axis(axis: object, ndim: int, refusal: str) -> int:
    if not isinstance(axis, int | np.integer) or isinstance(axis, bool):
        raise TypeError(refusal)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(int(axis), ndim)
    return int(axis) % ndim


def _casts_safely(given: DType, wanted: DType) -> bool:
    if given.names is not None or wanted.names is not None:
        return given == wanted
    if given != wanted and is_short_float(given):
        given = np.dtype(np.float32)
    return bool(np.can_cast(given, wanted, "safe"))


class Folding(ABC):
    """The method `name` of one operator. Its plans take the result, the values and any offsets."""

    name: ClassVar[str]
    works_in_place: ClassVar[bool] = False

    def __init__(self, definition: Definition, locate: Locate) -> None:
        self._definition, self._locate = definition, locate
        self._label, self._dtype = f"{definition.name}.{self.name}", definition.fold.rhs
        self._plans = PlanCache()

    def run(self, settings: Any, out: Any, stream: Stream | None, *read: Any) -> Array:
        """A call that finds a plan skips the checks, so invalid `settings` must never compare equal
        to valid ones."""
        plan = self._plans.find(settings, out, *read)
        if plan is None:
            return self._run_checked(settings, out, stream, *read)
        context = read[0]._context
        stream = context.resolve(stream)
        result: Array = context.scratch(plan.shape, self._dtype, stream) if out is None else out
        plan.run(stream, result, *read)
        return result

    @abstractmethod
    def _result_shape(self, settings: Any, *read: Array) -> tuple[int, ...]:
        """Raises if the settings do not fit the arrays."""

    @abstractmethod
    def _plan(self, settings: Any, result: Array, *read: Array) -> LaunchPlan: ...

    def _job(self, layout: Layout, result: Array, values: Array) -> Job:
        code, input_type = self._definition.accumulate.reading(values.dtype)
        code, output_type = code.reading(result.dtype)
        sizes = result.dtype.itemsize, values.dtype.itemsize
        addresses = layout.first_addresses(result, values)
        alignment = layout.alignment(addresses, sizes)
        types = output_type, input_type
        return Job(values.device, code, layout, types, sizes, addresses, alignment)

    def _run_checked(
        self, settings: Any, out: object, stream: Stream | None, x: object, *offsets: object
    ) -> Array:
        label, dtype = self._label, self._dtype
        values, stream = operands.first_operand(
            x, stream, self._locate, f"{label}: x", *offsets, out
        )
        if values.dtype != dtype and not _casts_safely(values.dtype, dtype):
            raise TypeError(
                f"{label}: x has dtype {values.dtype}, which does not cast safely to {dtype}"
            )
        what = f"{label}: offsets"
        read = [values, *(operands.integers_operand(each, stream, what) for each in offsets)]
        shape = self._result_shape(settings, *read)
        given = None if out is None else self._checked_output(out, shape, stream)
        target = given if given is not None and self._can_write(given, read) else None
        result: Array = values._context.scratch(shape, dtype, stream) if target is None else target
        if result.size and (values.size or offsets):
            plan = self._plans.get_or_make(
                lambda: self._plan(settings, result, *read), settings, target, *read
            )
            plan.run(stream, result, *read)
        elif result.size:
            identity = stream.device.full((), self._definition.identity, dtype, stream=stream)
            copy(result, identity.broadcast_to(shape), stream)
        if given is not None and target is None:
            copy(given, result, stream)
        operands.finish(stream, x, *offsets, out)
        return result if given is None else given

    def _can_write(self, out: Array, read: Sequence[Array]) -> bool:
        """Whether nothing would be overwritten before it is read."""
        if self.works_in_place and is_same_view(out, read[0]):
            return True
        return not any(shares_bytes(out, array) for array in read)

    def _checked_output(self, out: object, shape: tuple[int, ...], stream: Stream) -> Array:
        what = f"{self._label}: out"
        result = operands.other_operand(out, stream, what)
        operands.require_dtype(result.dtype, self._dtype, what)
        if result.shape != shape:
            raise ValueError(f"{what} has shape {result.shape}, but the result has shape {shape}")
        operands.require_writable(result, what, exclusive=True)
        return result
