"""Devices and reductions across the ranks of an mpi4py communicator."""

from __future__ import annotations

import contextlib
import hashlib
import os
from typing import TYPE_CHECKING, Any

from unigpu import _selection
from unigpu._algorithms.operands import first_operand
from unigpu._reduction.operator import ReductionOp
from unigpu._runtime.config import current_config
from unigpu.backend import registry
from unigpu.backend.errors import UnavailableError
from unigpu.backend.specs import Spec, parse_spec
from unigpu.mpi._exchange import Exchange, Group
from unigpu.mpi._library import check_communicator, mpi, private_duplicate

if TYPE_CHECKING:
    from unigpu._runtime.device import Device
    from unigpu._runtime.queue.stream import Stream

__all__ = ["allreduce", "local_device"]


def local_device(comm: Any) -> Device:
    """This rank's device: the ranks on one machine take its devices in turn.

    Collective, and blocks until the machine's ranks have called it. It chooses the backend and
    raises as `unigpu.device()` does, and opens only that one device.
    """
    check_communicator(comm)
    wish = "".join(os.environ.get("UNIGPU_BACKEND", "").lower().split())
    machine = comm.Split_type(mpi().COMM_TYPE_SHARED, key=comm.rank)
    try:
        turn = machine.allgather(wish)[: machine.rank].count(wish)
    finally:
        machine.Free()
    choices = _unopened_choices(wish)
    return _selection.device(str(choices[turn % len(choices)]) if choices else None)


def _unopened_choices(wish: str) -> list[Spec]:
    """The devices that `unigpu.devices()` would open, or none if it would raise or warn."""
    for spec in parse_spec(wish or "cuda,hip"):
        probe = registry.probe_backend(spec.backend)
        if probe.state == "available":
            with contextlib.suppress(UnavailableError):
                places = _selection._allowed_places(spec, probe.device_count, current_config(), [])
                if choices := list(places):
                    return choices
    return []


def allreduce(op: ReductionOp, array: Any, comm: Any, *, stream: Stream | None = None) -> None:
    """Folds `array` across all ranks with `op`, in place. Every rank gets the same bits.

    Collective, and blocks until the result is there. The dtype must be `op.rhs`. If the ranks
    disagree on the operator, shape or dtype, all raise `ValueError` and no array is changed. If one
    fails, it raises its own error and the others raise `unigpu.Error`, which quotes it.
    """
    check_communicator(comm)
    group = Group(private_duplicate(comm))
    with group.attempt():
        if not isinstance(op, ReductionOp):
            raise TypeError(f"op must be a unigpu.ReductionOp, not {type(op).__name__}")
        operand, queue = first_operand(array, stream, _selection.locate, "array")
        fold = op._definition.fold
        digest = hashlib.sha256(fold.source.encode() + fold.data).hexdigest()[:8]
        group.plan = f"{op.name} (code and data {digest}) of {operand.shape} {operand.dtype}"
        exchange = Exchange(op, operand, queue, group)
    group.agree()
    exchange.run()
    group.agree()
