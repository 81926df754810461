"""scatter, beside NumPy's `ufunc.at`."""

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.memory_kinds import KINDS
from unigpu.testing.conformance.reduction_support import (
    TALLY,
    TALLY_UFUNCS,
    UFUNCS,
    Operand,
    scaled,
    tally,
)
from unigpu.testing.conformance.support import Guarded


def random_index(bins, count, dtype=np.int64):
    return np.random.default_rng(bins).integers(-bins, bins, count).astype(dtype)


# Few bins get private copies, and many are updated directly.
@pytest.mark.parametrize("bins", [1, 37, 5000])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("name", "dtype"), [("diff", "f4"), ("sum", "u1"), ("max", "f8")])
def test_built_in_operators(unigpu_device, name, dtype, bins, ordered):
    index = random_index(bins, 9001)
    index = np.sort(index) if ordered else index
    left = Operand(unigpu_device, (2 * bins,), dtype, lambda a: a[::-2])
    right = Operand(unigpu_device, index.shape, dtype, seed=1)
    unigpu.reduction(name, dtype).scatter(left.array, unigpu_device.asarray(index), right.array)
    UFUNCS[name].at(left.host, index, right.host)
    left.check()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bins", [37, 5000])
@pytest.mark.parametrize(("name", "dtype"), [("min", "i4"), ("xor", "u8"), ("sum", "f8")])
def test_operators_that_have_an_instruction_on_every_memory(unigpu_device, name, dtype, bins, kind):
    index = random_index(bins, 9001)
    left = Operand(unigpu_device, (bins,), dtype, kind=kind)
    right = Operand(unigpu_device, index.shape, dtype, seed=1)
    unigpu.reduction(name, dtype).scatter(left.array, unigpu_device.asarray(index), right.array)
    UFUNCS[name].at(left.host, index, right.host)
    left.check()


@pytest.mark.parametrize("bins", [7, 3000])
def test_structured_elements(unigpu_device, bins):
    index = random_index(bins, 9001, np.int32)
    left = Operand(unigpu_device, (bins,), TALLY)
    right = Operand(unigpu_device, index.shape, TALLY, seed=1)
    tally.scatter(left.array, unigpu_device.asarray(index), right.array)
    for field, ufunc in TALLY_UFUNCS.items():
        ufunc.at(left.host[field], index, right.host[field])
    left.check()


@pytest.mark.parametrize(("bins", "offset"), [(7, 0), (3000, 0), (7, 4)])
@pytest.mark.parametrize("layout", ["i4,f4,u4", "f8,f8,i8"])
def test_a_plain_operator_updates_each_field(unigpu_device, layout, bins, offset):
    code = "lhs.f0 += rhs.f0; lhs.f1 = fmax(lhs.f1, rhs.f1); if (rhs.f2 < lhs.f2) lhs.f2 = rhs.f2;"
    identity = 0, -np.inf, np.iinfo(layout[-2:]).max
    op = unigpu.ReductionOp("plain", lhs=layout, identity=identity, apply=code)
    index = random_index(bins, 9001)
    left = Operand(unigpu_device, (bins,), layout, offset=offset)
    right = Operand(unigpu_device, index.shape, layout, seed=1, offset=offset)
    op.scatter(left.array, unigpu_device.asarray(index), right.array)
    for field, ufunc in {"f0": np.add, "f1": np.fmax, "f2": np.minimum}.items():
        ufunc.at(left.host[field], index, right.host[field])
    left.check()


@pytest.mark.parametrize("count", [100, 20_000])
def test_folding_first_keeps_what_a_plain_operator_makes_of_nan_and_zero(unigpu_device, count):
    code = "lhs.f0 = min(lhs.f0, rhs.f0); lhs.f1 += rhs.f1;"
    op = unigpu.ReductionOp("plain", lhs="f4,f4", identity=(np.inf, 0), apply=code)
    bins = unigpu_device.full(3, (np.nan, -0.0), "f4,f4")
    op.scatter(bins, unigpu_device.asarray(np.arange(count) % 2), op.identity)
    found = bins.to_numpy()
    np.testing.assert_array_equal(found["f0"], [np.inf, np.inf, np.nan])
    assert np.signbit(found["f1"]).tolist() == [False, False, True]


def test_a_plain_sum_keeps_subnormal_numbers(unigpu_device):
    op = unigpu.ReductionOp("plain", lhs=np.float32, identity=0, apply="lhs = rhs + lhs;")
    bins, values = unigpu_device.zeros(2, np.float32), np.full(600, 2.0**-140, np.float32)
    op.scatter(bins, unigpu_device.asarray(np.arange(600) % 2), unigpu_device.asarray(values))
    assert bins.to_numpy().tolist() == [300 * 2.0**-140] * 2


@pytest.mark.parametrize(
    ("row", "view"),
    [
        ((3,), lambda a: a),
        ((1,), lambda a: a[::-1]),
        ((700,), lambda a: a[:, ::-2]),
        ((4, 5, 3), lambda a: a.transpose(0, 3, 1, 2)[:, :, 1:]),
    ],
)
@pytest.mark.parametrize("is_broadcast", [False, True])
def test_whole_rows(unigpu_device, row, view, is_broadcast):
    index = random_index(11, 53)
    left = Operand(unigpu_device, (11, *row), "f4", view)
    shape = left.host.shape[-1:] if is_broadcast else (53, *left.host.shape[1:])
    right = Operand(unigpu_device, shape, "f4", lambda a: a[::-1], seed=1)
    unigpu.reduction("diff", "f4").scatter(left.array, unigpu_device.asarray(index), right.array)
    np.subtract.at(left.host, index, np.broadcast_to(right.host, (53, *left.host.shape[1:])))
    left.check()


def test_rows_of_structured_elements_with_a_bad_index(unigpu_device):
    index = np.uint64([2, 0, 2**64 - 1, 2])
    left, right = Operand(unigpu_device, (3, 5), TALLY), Operand(unigpu_device, (4, 5), TALLY)
    tally.scatter(left.array, unigpu_device.asarray(index), right.array)
    with pytest.raises(IndexError, match=f"index {2**64 - 1} is out of bounds for size 3"):
        unigpu_device.synchronize()
    for field, ufunc in TALLY_UFUNCS.items():
        ufunc.at(left.host[field], [2, 0, 2], right.host[field][[0, 1, 3]])
    left.check()


@pytest.mark.parametrize(("dtype", "bins"), [("i1", 128), ("u1", 256), ("u2", 60_000), ("u8", 9)])
def test_other_types_of_index(unigpu_device, dtype, bins):
    index = random_index(bins, 9001)
    index = (index if dtype[0] == "i" else index % bins).astype(dtype)
    left, right = Operand(unigpu_device, (bins,), "i4"), Operand(unigpu_device, (9000,), "i4")
    unigpu.reduction("sum", "i4").scatter(left.array, unigpu_device.asarray(index)[1:], right.array)
    np.add.at(left.host, index[1:], right.host)
    left.check()


def test_elements_that_are_no_whole_words(unigpu_device):
    code = "lhs.f0 += rhs.f0; lhs.f2 += rhs.f2;"
    op = unigpu.ReductionOp("pixels", lhs="u1,u1,u1", identity=0, apply=code, fold=code)
    index = random_index(7, 9001)
    left, right = Operand(unigpu_device, (7,), op.lhs), Operand(unigpu_device, index.shape, op.lhs)
    op.scatter(left.array, unigpu_device.asarray(index), right.array)
    for field in ("f0", "f2"):
        np.add.at(left.host[field], index, right.host[field])
    left.check()


def test_narrow_values_are_not_folded_in_their_own_type(unigpu_device):
    bins, index = unigpu_device.zeros(2, np.int64), unigpu_device.zeros(1000, np.int32)
    unigpu.reduction("sum", np.int64, rhs=np.uint8).scatter(bins, index, 1)
    assert bins.to_numpy().tolist() == [1000, 0]
    scaled.scatter(bins.view(np.uint64), index, np.uint32(2**31))
    assert bins.to_numpy().tolist() == [1000 + 3000 * 2**31, 0]


def test_an_apply_that_is_no_fold_is_applied_in_turn(unigpu_device):
    squares = unigpu.ReductionOp("squares", lhs="f4", identity=0, apply="lhs += rhs * rhs;")
    bins, index = unigpu_device.zeros(1, np.float32), unigpu_device.zeros(2, np.int32)
    squares.scatter(bins, index, unigpu_device.asarray(np.float32([2, 3])))
    assert bins.to_numpy().tolist() == [13]


def test_integer_division_is_applied_in_turn(unigpu_device):
    bins = unigpu_device.asarray(np.int8([127, -128]))
    index = unigpu_device.asarray(np.int32([0, 0, 1, 1]))
    unigpu.reduction("div", np.int8).scatter(
        bins, index, unigpu_device.asarray(np.int8([3, 86, 2, 3]))
    )
    assert bins.to_numpy().tolist() == [0, -21]


@pytest.mark.parametrize("count", [8, 9000])
def test_nan_and_infinities_end_and_untouched_bins_keep_their_bits(unigpu_device, count):
    start = np.array([0, np.nan, -np.inf, 1, -0.0])
    index = np.resize([0, 0, 1, 1, 2, 2, 3, 3], count)
    values = np.resize([np.nan, 5, 5, np.nan, -np.inf, -np.inf, np.inf, 2], count)
    bins = Guarded(unigpu_device, start)
    op = unigpu.reduction("max", np.float64)
    op.scatter(bins.array, unigpu_device.asarray(index), unigpu_device.asarray(values))
    np.testing.assert_array_equal(bins.read(), [np.nan, np.nan, -np.inf, np.inf, 0])
    assert np.signbit(bins.read()[4])


@pytest.mark.parametrize("count", [10, 9000])
@pytest.mark.parametrize("bad", [37, -38, 2**40])
def test_an_index_out_of_range_writes_nothing_and_raises_at_the_wait(unigpu_device, count, bad):
    index = random_index(37, count)
    index[5] = bad
    left = Operand(unigpu_device, (37,), np.uint8)
    right = Operand(unigpu_device, (count,), np.uint8, seed=1)
    device_index, stream = unigpu_device.asarray(index), unigpu_device.create_stream()
    unigpu_device.synchronize()
    unigpu.reduction("sum", np.uint8).scatter(left.array, device_index, right.array, stream=stream)
    with pytest.raises(IndexError, match=rf"{bad}\b.*\b37"):
        stream.synchronize()
    stream.synchronize()
    np.add.at(left.host, np.delete(index, 5), np.delete(right.host, 5))
    left.check()


@pytest.mark.parametrize(
    ("shape", "count"),
    [((1,), 5000), ((37,), 5000), ((70_000,), 3000), ((5, 3), 2500), ((9, 70), 99)],
)
def test_a_deterministic_sum_has_the_bits_of_numpys(unigpu_device, shape, count):
    index, rng = random_index(shape[0], count), np.random.default_rng(count)
    values = (rng.normal(size=(count, *shape[1:])) * 1e3).astype(np.float32)
    left = Operand(unigpu_device, shape, np.float32, lambda a: a[::-1])
    given = unigpu_device.asarray(index), unigpu_device.asarray(values)
    unigpu.reduction("sum", np.float32).scatter(left.array, *given, deterministic=True)
    np.add.at(left.host, index, values)
    left.check()


def test_a_deterministic_scatter_leaves_out_a_bad_index(unigpu_device):
    index, left = random_index(300, 2000), Operand(unigpu_device, (300,), np.float32)
    index[[5, 1999]] = 300
    op = unigpu.reduction("sum", np.float32)
    op.scatter(left.array, unigpu_device.asarray(index), 0.1, deterministic=True)
    with pytest.raises(IndexError, match="index 300 is out of bounds for size 300"):
        unigpu_device.synchronize()
    np.add.at(left.host, index[index != 300], np.float32(0.1))
    left.check()


def test_values_may_overlap_the_bins(unigpu_device):
    index, both = random_index(500, 500), Operand(unigpu_device, (500,), np.uint8)
    unigpu.reduction("sum", np.uint8).scatter(both.array, unigpu_device.asarray(index), both.array)
    np.add.at(both.host, index, both.host.copy())
    both.check()


def test_bad_arguments_are_refused(unigpu_device):
    op, values = unigpu.reduction("sum", np.float32), unigpu_device.zeros(6, np.float32)
    index = unigpu_device.zeros(6, np.int32)
    with pytest.raises(TypeError, match="index has dtype float32"):
        op.scatter(values, values, values)
    with pytest.raises(ValueError, match=r"lhs has shape .* one dimension"):
        op.scatter(values[0, ...], index, values)
    with pytest.raises(ValueError, match=r"does not broadcast to \(6, 3\)"):
        op.scatter(values.reshape(2, 3), index, values)
    with pytest.raises(ValueError, match="does not broadcast"):
        op.scatter(values, index, values[:4])
    with pytest.raises(TypeError, match="rhs has dtype int32"):
        op.scatter(values, index, index)
    with pytest.raises(TypeError, match="deterministic must be True or False"):
        op.scatter(values, index, 1, deterministic="yes")
    with pytest.raises(ValueError, match="lhs overlaps itself"):
        op.scatter(values[:1].broadcast_to(6), index, 1, deterministic=True)
