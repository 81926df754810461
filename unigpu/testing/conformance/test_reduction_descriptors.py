"""Descriptors: an operator's own twelve kernels, and kernels that a user registers."""

import dataclasses

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.reduction_support import Operand
from unigpu.testing.conformance.support import KERNELS

BASIC = ["apply_excl", "apply_nonexcl", "fold_excl", "fold_nonexcl"]
SLOTS = [name + suffix for suffix in ("", "_advanced", "_transpose") for name in BASIC]
MARKS = {slot: 1000 * (number + 1) for number, slot in enumerate(SLOTS)}
VIEWS = {
    "": ((70, 90), lambda a: a.reshape(-1)[::-1], (6300,), lambda a: a),
    "_advanced": ((70, 90), lambda a: a[1:, 1:], (69, 89), lambda a: a),
    "_transpose": ((71, 90), lambda a: a, (90, 71), lambda a: a.T),
}


def new_sum():
    return unigpu.ReductionOp("adds", lhs=np.int32, identity=0, apply="lhs += rhs;")


def kernel_name(slot):
    return f"{'basic' if slot in BASIC else 'general'}<{MARKS[slot]}>"


@pytest.fixture(scope="module")
def marking(unigpu_device):
    """Loaded as an application would load kernels that were compiled beforehand."""
    names = [kernel_name(slot) for slot in SLOTS]
    binary = unigpu.compile(KERNELS / "registered.cu", target=unigpu_device.target, kernels=names)
    return unigpu_device.load(binary)


def descriptor(op, module, device, slots):
    kernels = {slot: module[kernel_name(slot)] for slot in slots}
    return unigpu.RedOpDesc(redop_id=op.id, device=device, **kernels)


def check_slot(device, op, slot, mark, offset=0):
    """Runs what should reach `slot`, expects a sum plus `mark`, and returns the plan."""
    action, sharing, *family = slot.split("_")
    left_shape, left_view, right_shape, right_view = VIEWS["".join(f"_{f}" for f in family)]
    left = Operand(device, left_shape, np.int32, left_view, offset=offset)
    right = Operand(device, right_shape, np.int32, right_view, seed=1)
    getattr(op, action)(left.array, right.array, exclusive=sharing == "excl")
    left.host += right.host + mark
    left.check()
    return op.plan(left.array, right.array, exclusive=sharing == "excl")


def test_an_operators_own_kernels_run_every_layout(unigpu_device):
    op = new_sum()
    desc = op.descriptor(unigpu_device)
    assert (desc.redop_id, desc.device) == (op.id, unigpu_device)
    assert all(isinstance(getattr(desc, slot), unigpu.Kernel) for slot in SLOTS)
    unigpu.register_reduction([desc])
    for slot in SLOTS:
        for offset in (0, 4, 1):
            check_slot(unigpu_device, op, slot, 0, offset)


def test_a_basic_kernel_can_be_launched_by_hand_on_any_grid(unigpu_device):
    kernel = new_sum().descriptor(unigpu_device).apply_excl
    left = Operand(unigpu_device, (1000,), np.int32, lambda a: a[::-1])
    right = Operand(unigpu_device, (2000,), np.int32, lambda a: a[::2], seed=1)
    unused = np.zeros((), [("byte", "u1")])[()]
    unigpu_device.synchronize()
    kernel(left.array.ptr, 2**64 - 4, right.array.ptr, 8, 1000, unused, grid=3, block=50)
    unigpu_device.synchronize()
    left.host += right.host
    left.check()


def test_each_registered_kernel_is_the_one_that_runs(unigpu_device, marking):
    op = new_sum()
    unigpu.register_reduction([descriptor(op, marking, unigpu_device, SLOTS)])
    for slot in SLOTS:
        assert check_slot(unigpu_device, op, slot, MARKS[slot]).launches == 1


def test_an_empty_optional_slot_falls_back_to_the_basic_kernel(unigpu_device, marking):
    op = new_sum()
    desc = descriptor(op, marking, unigpu_device, [*BASIC, "apply_excl_transpose"])
    unigpu.register_reduction([desc])
    for slot in SLOTS[4:]:
        used = slot if getattr(desc, slot) else slot.rsplit("_", 1)[0]
        plan = check_slot(unigpu_device, op, slot, MARKS[used])
        if slot.startswith("apply") and used != slot:
            assert (plan.family, plan.launches) == ("basic", 69 if "advanced" in slot else 71)


def test_a_second_registration_must_ask_to_replace(unigpu_device, marking):
    op = new_sum()
    first = descriptor(op, marking, unigpu_device, BASIC)
    second = dataclasses.replace(first, apply_excl=first.fold_excl)
    unigpu.register_reduction([first])
    with pytest.raises(ValueError, match="adds is already registered"):
        unigpu.register_reduction([second])
    check_slot(unigpu_device, op, "apply_excl", MARKS["apply_excl"])
    unigpu.register_reduction([second], replace=True)
    check_slot(unigpu_device, op, "apply_excl", MARKS["fold_excl"])


def test_a_batch_with_a_fault_registers_nothing(unigpu_device, marking):
    op, other = new_sum(), new_sum()
    good, base = (descriptor(o, marking, unigpu_device, BASIC) for o in (op, other))
    faults = {
        "duplicate": good,
        "unknown redop_id -5": dataclasses.replace(base, redop_id=-5),
        "fold_nonexcl of adds is empty": dataclasses.replace(base, fold_nonexcl=None),
        "narrow_count.*wrong signature": dataclasses.replace(
            base, fold_excl=marking["narrow_count"]
        ),
        "apply_excl_advanced .*ReductionLayout": dataclasses.replace(
            base, apply_excl_advanced=base.apply_excl
        ),
    }
    for message, bad in faults.items():
        with pytest.raises(ValueError, match=message):
            unigpu.register_reduction([good, bad])
    unigpu.register_reduction([good])
