"""apply and fold on every sort of layout, beside NumPy."""

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.memory_kinds import KINDS
from unigpu.testing.conformance.reduction_support import (
    TALLY,
    Operand,
    applied,
    scaled,
    tally,
    tally_into,
)
from unigpu.testing.conformance.support import Guarded, pattern


def whole(array):
    return array


def transposed(array):
    return array.T


def every_other_of_nine_axes(array):
    return array[(slice(None, None, 2),) * 9]


# Each is the family, then the shape and the view of the left and of the right operand.
LAYOUTS = {
    "contiguous": ("basic", (5003,), whole, (5003,), whole),
    "merged": ("basic", (7, 9, 11), transposed, (7, 9, 11), transposed),
    "shifted": ("basic", (3001,), lambda a: a[1:], (3001,), lambda a: a[:-1]),
    "tiny": ("basic", (5,), lambda a: a[1:3], (2,), whole),
    "no axes": ("basic", (3,), lambda a: a[1, ...], (), whole),
    "strided": ("basic", (2000,), lambda a: a[::-2], (3000,), lambda a: a[::3]),
    "reversed": ("basic", (1001,), whole, (1001,), lambda a: a[::-1]),
    "scalar": ("basic", (33, 65), whole, (1,), whole),
    "interior": ("advanced", (5, 6, 83), lambda a: a[1:, 1:-1, 1:-1], (4, 4, 81), whole),
    "long rows": ("advanced", (2, 19, 533), lambda a: a[:, 1:-1, 2:], (2, 17, 531), whole),
    "row": ("advanced", (37, 96), whole, (96,), whole),
    "short row": ("advanced", (301, 3), whole, (3,), whole),
    "column": ("advanced", (301, 5), whole, (301, 1), whole),
    "short axis": ("advanced", (301, 4), lambda a: a[:, 1:], (301, 3), whole),
    "square": ("transpose", (144, 272), whole, (272, 144), transposed),
    "odd": ("transpose", (131, 261), whole, (261, 131), transposed),
    "odd source": ("transpose", (131, 144), whole, (144, 133), lambda a: a[:, 2:].T),
    "rotated": ("transpose", (71, 90), lambda a: a[:, 3:], (87, 71), lambda a: a[::-1, ::-1].T),
    "sparse": ("transpose", (70, 150), lambda a: a[:, ::2], (75, 140), lambda a: a[:, ::2].T),
    "permuted": ("transpose", (67, 3, 70), whole, (70, 3, 67), transposed),
    "few rows": ("transpose", (3, 1001), whole, (1001, 3), transposed),
    "few columns": ("transpose", (1001, 3), whole, (3, 1001), transposed),
    "small batch": ("transpose", (9, 11, 7), whole, (9, 7, 11), lambda a: a.transpose(0, 2, 1)),
    "rank 8": ("transpose", (2, 3) * 4, whole, (3, 2) * 4, transposed),
}


def operands(device, layout, lhs, rhs, **options):
    _, left_shape, left_view, right_shape, right_view = LAYOUTS[layout]
    return (
        Operand(device, left_shape, lhs, left_view, **options),
        Operand(device, right_shape, rhs, right_view, seed=1, **options),
    )


def check_sum(device, layout, lhs, rhs=None, *, exclusive=True, **options):
    left, right = operands(device, layout, lhs, rhs or lhs, **options)
    unigpu.reduction("sum", lhs, rhs=rhs).apply(left.array, right.array, exclusive=exclusive)
    left.host += right.host
    left.check()
    right.check()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_any_layout_takes_one_launch(unigpu_device, layout, dtype):
    left, right = operands(unigpu_device, layout, dtype, dtype)
    plan = unigpu.reduction("sum", dtype).plan(left.array, right.array)
    assert (plan.family, plan.launches) == (LAYOUTS[layout][0], 1)
    check_sum(unigpu_device, layout, dtype)


@pytest.mark.parametrize("layout", ["shifted", "odd"])
@pytest.mark.parametrize(
    ("lhs", "rhs", "exclusive"),
    [("f8", "f4", True), ("f4", "f4", False), ("f2", "f2", False), ("i1", "i8", False)],
)
def test_mixed_types_and_atomic_forms(unigpu_device, layout, lhs, rhs, exclusive):
    check_sum(unigpu_device, layout, lhs, rhs, exclusive=exclusive)


@pytest.mark.parametrize(("layout", "exclusive"), [("odd", True), ("shifted", False)])
def test_misaligned_elements(unigpu_device, layout, exclusive):
    check_sum(unigpu_device, layout, "float32", exclusive=exclusive, offset=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("name", "dtype"), [("sum", "f4"), ("max", "i8"), ("and", "u4")])
def test_operators_that_have_an_instruction_on_every_memory(unigpu_device, name, dtype, kind):
    left = Operand(unigpu_device, (1001,), dtype, lambda a: a[1:], kind=kind)
    right = Operand(unigpu_device, (1000,), dtype, seed=1)
    unigpu.reduction(name, dtype).apply(left.array, right.array, exclusive=False)
    left.host[:] = applied(name, left.host, right.host)
    left.check()


def test_more_axes_than_a_kernel_takes(unigpu_device):
    op = unigpu.reduction("sum", np.float32)
    left = Operand(unigpu_device, (3,) * 9, np.float32, every_other_of_nine_axes)
    right = Operand(unigpu_device, (2,) * 9, np.float32, seed=1)
    assert op.plan(left.array, right.array).launches == 2
    op.apply(left.array, right.array)
    left.host += right.host
    left.check()


@pytest.mark.parametrize("layout", ["contiguous", "odd"])
def test_structured_elements(unigpu_device, layout):
    left, right = operands(unigpu_device, layout, TALLY, TALLY)
    tally.apply(left.array, right.array)
    tally_into(left.host, right.host)
    left.check()


def test_a_packed_struct_with_nested_fields(unigpu_device):
    dtype = np.dtype([("flag", "u1"), ("inner", [("moments", "f8", (2, 2))]), ("z", "c8")])
    code = (
        "lhs.flag |= rhs.flag; lhs.inner.moments[1][0] += rhs.inner.moments[0][1]; lhs.z *= rhs.z"
    )
    op = unigpu.ReductionOp("packed", lhs=dtype, identity=(0, (0,), 1), apply=code)
    left, right = operands(unigpu_device, "strided", dtype, dtype)
    op.apply(left.array, right.array, exclusive=False)
    left.host["flag"] |= right.host["flag"]
    left.host["inner"]["moments"][:, 1, 0] += right.host["inner"]["moments"][:, 0, 1]
    left.host["z"] *= right.host["z"]
    left.check()


def test_packed_fields_can_be_passed_by_reference(unigpu_device):
    cell = np.dtype([("tag", "u1"), ("mass", "f8")])
    dtype = np.dtype([("flag", "u1"), ("cells", cell, (3,))])
    op = unigpu.ReductionOp(
        "by_reference",
        lhs=dtype,
        identity=np.zeros((), dtype),
        preamble="__device__ void add(double& total, const double& x) { total += x; }",
        apply="add(lhs.cells[rhs.flag % 3].mass, rhs.cells[1].mass);",
    )
    left, right = operands(unigpu_device, "strided", dtype, dtype)
    op.apply(left.array, right.array)
    chosen = np.arange(len(left.host)), right.host["flag"] % 3
    left.host["cells"]["mass"][chosen] += right.host["cells"]["mass"][:, 1]
    left.check()


def test_data_reaches_apply_and_fold_has_its_own_code(unigpu_device):
    left, right = operands(unigpu_device, "shifted", np.uint64, np.uint32)
    scaled.apply(left.array, right.array)
    left.host += 3 * right.host
    left.check()
    first = Operand(unigpu_device, right.host.shape, np.uint32, seed=2)
    scaled.fold(first.array, right.array)
    first.host += right.host
    first.check()


@pytest.mark.parametrize(
    ("left", "right", "copies"),
    [
        (lambda a: a.reshape(-1)[1:], lambda a: a.reshape(-1)[:-1], True),
        (whole, transposed, True),
        (whole, lambda a: a[5], True),
        (whole, whole, False),
        (lambda a: a[:, ::2], lambda a: a[:, 1::2], False),
    ],
)
def test_overlapping_operands_give_numpys_result(unigpu_device, left, right, copies):
    op, both = unigpu.reduction("sum", np.float32), Operand(unigpu_device, (144, 144), np.float32)
    assert op.plan(left(both.array), right(both.array)).launches == 1 + copies
    for _ in range(2):  # The second call finds its launch already prepared.
        op.apply(left(both.array), right(both.array))
        left(both.host)[...] += right(both.host)
    both.check()


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128", TALLY], ids=str)
def test_eight_streams_reduce_into_one_array(unigpu_device, dtype):
    op = tally if dtype is TALLY else unigpu.reduction("sum", dtype)
    left = Operand(unigpu_device, (1503,), dtype)
    right = Operand(unigpu_device, (1503,), dtype, seed=1)
    unigpu_device.synchronize()
    streams = [unigpu_device.create_stream() for _ in range(8)]
    for _ in range(3):
        for start, stream in enumerate(streams):
            op.apply(left.array[start:], right.array[start:], exclusive=False, stream=stream)
            if dtype is TALLY:
                tally_into(left.host[start:], right.host[start:])
            else:
                left.host[start:] += right.host[start:]
    left.check()


def test_an_atomic_sum_of_floats_keeps_subnormal_numbers(unigpu_device):
    tiny = np.finfo(np.float32).smallest_subnormal
    lhs = (pattern(1000, np.float32) * tiny).astype(np.float32)
    rhs = np.where(np.arange(1000) % 3, pattern(1000, np.float32, 1) * tiny, 0).astype(np.float32)
    left = Guarded(unigpu_device, lhs)
    op = unigpu.reduction("sum", np.float32)
    op.apply(left.array, unigpu_device.asarray(rhs), exclusive=False)
    np.testing.assert_array_equal(left.read(), lhs + rhs)


def test_a_number_broadcasts_and_empty_arrays_do_nothing(unigpu_device):
    op, left = unigpu.reduction("sum", np.float32), Operand(unigpu_device, (4, 5), np.float32)
    op.apply(left.array, 2)
    op.apply(left.array[:0], left.array[1])
    assert op.plan(left.array[:0], left.array[1]).launches == 0
    left.host += 2
    left.check()


def test_bad_operands_are_refused_and_change_nothing(unigpu_device):
    op, left = unigpu.reduction("sum", np.float32), Operand(unigpu_device, (4, 5), np.float32)
    doubles = unigpu_device.zeros((4, 5), np.float64)
    with pytest.raises(TypeError, match=r"sum_float32\.apply: rhs has dtype float64"):
        op.apply(left.array, doubles)
    with pytest.raises(TypeError, match="rhs1 has dtype float64"):
        op.fold(doubles, left.array)
    with pytest.raises(TypeError, match="ordinary host memory"):
        op.apply(left.array, np.ones((4, 5), np.float32))
    with pytest.raises(ValueError, match=r"\(5, 4\), which does not broadcast to \(4, 5\)"):
        op.apply(left.array, left.array.T)
    with pytest.raises(ValueError, match="overlaps itself"):
        op.apply(left.array[0].broadcast_to((4, 5)), left.array)
    left.check()


def test_an_error_in_an_operator_names_its_part_and_line(unigpu_device):
    op = unigpu.ReductionOp("faulty", lhs="f4", identity=0, apply="lhs += rhs;\nlhs += missing;")
    values = unigpu_device.zeros(4, np.float32)
    with pytest.raises(unigpu.CompileError, match=r"faulty\.apply[:(]2"):
        op.apply(values, values)
