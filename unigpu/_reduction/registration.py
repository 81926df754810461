"""Installing the user's own kernels for an operator."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from unigpu._operators.descriptor import RedOpDesc, check_slot, slots
from unigpu._reduction.operator import ReductionOp, operator_with_id
from unigpu._runtime.device import Device

_lock = threading.Lock()


def register_reduction(descs: RedOpDesc | Iterable[RedOpDesc], *, replace: bool = False) -> None:
    """Makes each descriptor's kernels the ones that `apply` and `fold` run on its device.

    The operator keeps the kernels alive. Raises `ValueError`, and registers nothing, for an unknown
    id, a missing basic kernel, a kernel of another device, a wrong signature, or an operator that
    is already registered on the device, unless `replace` is set.
    """
    batch: dict[tuple[ReductionOp, Device], RedOpDesc] = {}
    for desc in [descs] if isinstance(descs, RedOpDesc) else descs:
        if not isinstance(desc, RedOpDesc):
            raise TypeError(f"register_reduction takes RedOpDesc, not {type(desc).__name__}")
        if not isinstance(desc.device, Device):
            raise TypeError(f"a RedOpDesc's device must be a Device, not {desc.device!r}")
        op = operator_with_id(desc.redop_id)
        if (op, desc.device) in batch:
            raise ValueError(f"the batch has a duplicate descriptor of {op.name} on {desc.device}")
        for slot in slots():
            check_slot(desc, slot, op._definition)
        batch[op, desc.device] = desc

    with _lock:
        for op, device in batch:
            if op._apply.is_registered(device) and not replace:
                raise ValueError(
                    f"duplicate registration: {op.name} is already registered on {device}; "
                    "pass replace=True to install other kernels"
                )
        for (op, device), desc in batch.items():
            for action, updater in (("apply", op._apply), ("fold", op._fold)):
                kernels = {
                    (slot.family, slot.exclusive): kernel
                    for slot in slots()
                    if slot.action == action and (kernel := getattr(desc, slot.field)) is not None
                }
                updater.register(device, kernels)
