"""`ReductionOp` and the built-in operators."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unigpu._algorithms.compiling import kernel_headers
from unigpu._algorithms.descriptor_kernels import build_descriptor
from unigpu._algorithms.reduce import Reducer, axis_key
from unigpu._algorithms.scan import Scanner, SegmentReducer
from unigpu._algorithms.scatter import Scatterer
from unigpu._algorithms.updater import Plan, Updater
from unigpu._operators.builtin import define_built_in
from unigpu._operators.cpp_types import DType
from unigpu._operators.definition import Definition, define_user_operator, element_dtype
from unigpu._operators.descriptor import RedOpDesc
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.device import Device
from unigpu._runtime.queue.stream import Stream
from unigpu._selection import locate

_ids = itertools.count(1)
_by_id: weakref.WeakValueDictionary[int, ReductionOp] = weakref.WeakValueDictionary()
_built_in: dict[tuple[str, DType, DType], ReductionOp] = {}


class ReductionOp:
    """An operator that updates a value of dtype `lhs` from one of dtype `rhs`.

    `apply` and `fold` are C++ statements over `lhs`, `rhs` and `data`; `fold` must be associative,
    and commutative too except in `scan` and `reduce_segments`. Each kernel is compiled on first
    use, so that is when `CompileError` comes.

    The methods queue their work and return, unless they were given a NumPy array. Queued work keeps
    its arrays alive. A wrong dtype is a `TypeError` and a wrong shape a `ValueError`.
    """

    def __init__(
        self,
        name: str,
        *,
        lhs: DTypeLike,
        rhs: DTypeLike | None = None,
        identity: object,
        apply: str,
        fold: str | None = None,
        data: Mapping[str, object] | None = None,
        preamble: str = "",
    ) -> None:
        code: dict[str, Any] = {"apply": apply, "fold": fold, "preamble": preamble}
        definition = define_user_operator(
            name, lhs=lhs, rhs=rhs, identity=identity, data=data, **code
        )
        remake = functools.partial(
            ReductionOp,
            name,
            lhs=definition.apply.lhs,
            rhs=definition.apply.rhs,
            identity=definition.identity,
            data={key: np.array(value) for key, value in (data or {}).items()},
            **code,
        )
        self._adopt(definition, remake)

    def _adopt(self, definition: Definition, remake: Callable[[], ReductionOp]) -> None:
        """`remake` is the public call, so that a pickle holds nothing of this version's C++."""
        self._definition = definition
        self._remake = remake
        self._apply = Updater(f"{definition.name}.apply", ("lhs", "rhs"), definition.apply, locate)
        self._fold = Updater(f"{definition.name}.fold", ("rhs1", "rhs2"), definition.fold, locate)
        self._reducer = Reducer(definition, locate)
        self._scanner = Scanner(definition, locate)
        self._segment_reducer = SegmentReducer(definition, locate)
        self._scatterer = Scatterer(definition, locate)
        self._id = next(_ids)
        _by_id[self._id] = self

    @property
    def name(self) -> str:
        """What a kernel that was compiled with `reductions=` calls this operator."""
        return self._definition.name

    @property
    def id(self) -> int:
        """The `redop_id` of its descriptors. It is unique within this process."""
        return self._id

    @property
    def lhs(self) -> DType:
        return self._definition.apply.lhs

    @property
    def rhs(self) -> DType:
        return self._definition.apply.rhs

    @property
    def identity(self) -> Any:
        """The right value that changes nothing, as a NumPy scalar."""
        return self._definition.identity.copy()[()]

    def apply(
        self, lhs: object, rhs: object, *, exclusive: bool = True, stream: Stream | None = None
    ) -> None:
        """Updates `lhs` from `rhs`, which broadcasts; atomically unless exclusive."""
        self._apply.run(lhs, rhs, exclusive, stream)

    def fold(
        self, rhs1: object, rhs2: object, *, exclusive: bool = True, stream: Stream | None = None
    ) -> None:
        """Merges `rhs2`, which broadcasts, into `rhs1`; atomically unless exclusive."""
        self._fold.run(rhs1, rhs2, exclusive, stream)

    def scatter(
        self,
        lhs: object,
        index: object,
        rhs: object,
        *,
        deterministic: bool = False,
        stream: Stream | None = None,
    ) -> None:
        """Applies each `rhs[i]` to `lhs[index[i]]`: atomically, or if `deterministic`, in order.

        An index out of range writes nothing, and the next wait on the stream raises `IndexError`.
        """
        self._scatterer.run(lhs, index, rhs, deterministic, stream)

    def reduce(
        self,
        x: object,
        axis: int | Sequence[int] | None = None,
        *,
        out: object = None,
        stream: Stream | None = None,
    ) -> Array:
        """Folds `x` along `axis`, or along all axes, into a new array or into `out`."""
        return self._reducer.run(axis_key(axis), out, stream, x)

    def scan(
        self,
        x: object,
        axis: int = 0,
        *,
        inclusive: bool = True,
        out: object = None,
        stream: Stream | None = None,
    ) -> Array:
        """The running folds of `x` along `axis`, in a new array or in `out`, which may be `x`.

        Unless `inclusive`, each leaves out its own element, and the first is the identity.
        """
        return self._scanner.run((axis, inclusive, type(axis)), out, stream, x)

    def reduce_segments(
        self, x: object, offsets: object, *, out: object = None, stream: Stream | None = None
    ) -> Array:
        """Folds each `x[offsets[i]:offsets[i + 1]]` along axis 0, into a new array or into `out`.

        If offsets decrease or leave `x`, the next wait on the stream raises `IndexError`.
        """
        return self._segment_reducer.run(None, out, stream, x, offsets)

    def plan(self, lhs: object, rhs: object, *, exclusive: bool = True) -> Plan:
        """The `family` and the number of `launches` that `apply` would use. Compiles nothing."""
        return self._apply.describe(lhs, rhs, exclusive)

    def descriptor(self, device: Device) -> RedOpDesc:
        """The twelve kernels for a device. Blocks while it compiles; may raise `CompileError`."""
        if not isinstance(device, Device):
            raise TypeError(f"descriptor takes a Device, not {device!r}")
        return build_descriptor(self._id, self._definition, device)

    def _source(self) -> str:
        return self._definition.callable_source()

    def _headers(self) -> Mapping[str, str]:
        return kernel_headers()

    def __repr__(self) -> str:
        return f"<unigpu.ReductionOp {self.name}: {self.lhs} from {self.rhs}>"

    def __reduce__(self) -> tuple[object, ...]:
        return self._remake, ()


def reduction(name: str, dtype: DTypeLike, *, rhs: DTypeLike | None = None) -> ReductionOp:
    """The built-in operator `name` on elements of `dtype`; the same object each time.

    Raises `ValueError` for an unknown name, and `TypeError` for dtypes that it cannot combine.
    """
    if not isinstance(name, str):
        raise TypeError(f'a built-in reduction is named by a str, such as "sum", not {name!r}')
    left = element_dtype("dtype", dtype)
    key = (name, left, left if rhs is None else element_dtype("rhs", rhs))
    if key not in _built_in:
        op = ReductionOp.__new__(ReductionOp)
        op._adopt(define_built_in(*key), functools.partial(reduction, name, left, rhs=key[2]))
        _built_in.setdefault(key, op)
    return _built_in[key]


def operator_with_id(redop_id: int) -> ReductionOp:
    op = _by_id.get(redop_id)
    if op is None:
        raise ValueError(f"unknown redop_id {redop_id!r}: it must be the `id` of a live operator")
    return op
