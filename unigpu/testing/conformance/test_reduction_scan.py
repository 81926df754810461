"""scan and reduce_segments, beside NumPy's `accumulate` and plain loops."""

import itertools

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.reduction_support import (
    TALLY,
    TALLY_UFUNCS,
    Operand,
    composed,
    compositions,
    make_maps,
    tally,
)
from unigpu.testing.conformance.support import Guarded

# Each is a shape, a view and the axis.
LINES = {
    "one": ((1,), lambda a: a, 0),
    "short": ((77,), lambda a: a, 0),
    "long": ((40_003,), lambda a: a[1:], 0),
    "backwards": ((18_001,), lambda a: a[::-2], 0),
    "rows": ((3, 9001), lambda a: a, 1),
    "short rows": ((700, 32), lambda a: a, -1),
    "tiny rows": ((3001, 3), lambda a: a, 1),
    "columns": ((301, 77), lambda a: a[:, 2:], 0),
    "few columns": ((6001, 3), lambda a: a, 0),
    "few rows": ((5, 2001), lambda a: a, 0),
    "middle": ((7, 130, 19), lambda a: a, 1),
    "transposed": ((130, 141), lambda a: a.T, 0),
    "ten axes": ((2,) * 10, lambda a: a.T, 4),
}


def offsets_of(lengths, start=0):
    return start + np.concatenate([[0], np.cumsum(lengths)])


RANDOM = np.random.default_rng(0)
# Each is x's shape, and the offsets.
SEGMENTS = {
    "whole": ((20_001,), [0, 20_001]),
    "none": ((9,), [4]),
    "ones": ((9000,), np.arange(9001)),
    "eights": ((16_000,), np.arange(0, 16_001, 8)),
    "part": ((30_000,), offsets_of([5, 0, 9000, 1], start=8000)),
    "empty at the ends": ((9000,), [0] * 300 + [17, 4000] + [9000] * 300),
    "heavy tail": ((40_000,), np.minimum(offsets_of(RANDOM.zipf(1.5, 400) - 1), 40_000)),
    "rows": ((5000, 3), offsets_of(RANDOM.integers(0, 90, 90))),
    "wide rows": ((70, 2, 151), [1, 2, 2, 66, 70]),
    "no elements": ((0, 3), [0, 0, 0]),
}


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize("case", LINES)
def test_scan_keeps_the_order(unigpu_device, case, inclusive):
    shape, view, axis = LINES[case]
    x = Operand(unigpu_device, shape, np.uint32, view)
    make_maps(x)
    out = Operand(unigpu_device, x.host.shape, np.uint32, offset=4 * inclusive)
    assert composed.scan(x.array, axis, inclusive=inclusive, out=out.array) is out.array
    wanted = compositions(np.moveaxis(x.host, axis, 0))
    if not inclusive:
        wanted = np.roll(wanted, 1, 0)
        wanted[0] = composed.identity
    out.host[...] = np.moveaxis(wanted, 0, axis)
    out.check()
    x.check()


@pytest.mark.parametrize("case", ["long", "short rows", "columns"])
def test_scan_in_place(unigpu_device, case):
    shape, view, axis = LINES[case]
    x = Operand(unigpu_device, shape, np.uint8, view)
    unigpu.reduction("sum", np.uint8).scan(x.array, axis, out=x.array)
    x.host[...] = np.cumsum(x.host, axis, np.uint8)
    x.check()


def test_out_may_overlap_x_in_any_way(unigpu_device):
    x, op = Operand(unigpu_device, (9000,), np.uint8), unigpu.reduction("sum", np.uint8)
    op.scan(x.array[:-1], out=x.array[1:])
    x.host[1:] = np.cumsum(x.host[:-1], dtype=np.uint8)
    x.check()
    op.reduce_segments(x.array, unigpu_device.asarray([0, 2, 9000]), out=x.array[2:4])
    x.host[2:4] = np.add.reduceat(x.host, [0, 2], dtype=np.uint8)
    x.check()


@pytest.mark.parametrize(("dtype", "given"), [("i8", "?"), ("f2", "f2")])
def test_values_are_widened_as_in_reduce(unigpu_device, dtype, given):
    host = np.random.default_rng(1).integers(0, 2, 9001).astype(given)
    op, x = unigpu.reduction("sum", dtype), unigpu_device.asarray(host)
    sums = np.cumsum(host, dtype=np.int64)
    np.testing.assert_array_equal(op.scan(x).to_numpy(), sums.astype(dtype), strict=True)
    totals = op.reduce_segments(x, unigpu_device.asarray([0, 7, 9001])).to_numpy()
    np.testing.assert_array_equal(totals, np.array([sums[6], sums[-1] - sums[6]], dtype))


def test_structs(unigpu_device):
    x, offsets = Operand(unigpu_device, (3001,), TALLY, offset=8), [0, 1500, 1501, 3001]
    running = tally.scan(x.array).to_numpy()
    totals = tally.reduce_segments(x.array, unigpu_device.asarray(offsets)).to_numpy()
    for field, ufunc in TALLY_UFUNCS.items():
        np.testing.assert_array_equal(running[field], ufunc.accumulate(x.host[field]))
        np.testing.assert_array_equal(totals[field], ufunc.reduceat(x.host[field], offsets[:-1]))


def test_floats_give_the_same_bits_every_time_and_keep_a_negative_zero(unigpu_device):
    host = np.random.default_rng(2).normal(size=50_000).astype(np.float32)
    host[:9000] = -0.0
    op, x = unigpu.reduction("sum", np.float32), unigpu_device.asarray(host)
    first, *others = (op.scan(x).to_numpy() for _ in range(3))
    assert all(other.tobytes() == first.tobytes() for other in others)
    assert np.signbit(first[:9000]).all()
    np.testing.assert_allclose(first, np.cumsum(host, dtype=float), atol=0.01)


@pytest.mark.parametrize("case", SEGMENTS)
def test_segments_keep_the_order(unigpu_device, case):
    shape, offsets = SEGMENTS[case]
    x = Operand(unigpu_device, shape, np.uint32, offset=4)
    make_maps(x)
    out = Operand(unigpu_device, (len(offsets) - 1, *shape[1:]), np.uint32, lambda a: a[::-1])
    composed.reduce_segments(x.array, unigpu_device.asarray(offsets, np.int32), out=out.array)
    for i, (begin, end) in enumerate(itertools.pairwise(offsets)):
        out.host[i] = compositions(x.host[begin:end])[-1] if begin < end else composed.identity
    out.check()


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 5, 20_001], "offset 20001 is out of bounds for size 20000"),
        ([-3, 5], "offset -3 is out of bounds"),
        ([2**31 - 1], "offset 2147483647 is out of bounds"),
        ([0, 19_000, 7, 20_000], "offset 7 follows 19000"),
        (RANDOM.integers(-9000, 30_000, 3000), "offset"),
    ],
)
def test_bad_offsets_raise_at_the_wait(unigpu_device, offsets, message):
    x = Operand(unigpu_device, (20_000,), np.uint32)
    out = Guarded(unigpu_device, np.zeros(len(offsets), np.uint32))
    given = unigpu_device.asarray([offsets[0], *offsets], np.int32)
    composed.reduce_segments(x.array, given, out=out.array)
    with pytest.raises(IndexError, match=message):
        unigpu_device.synchronize()
    assert out.read().shape == (len(offsets),)


def test_they_can_be_recorded(unigpu_device):
    op, offsets = unigpu.reduction("sum", np.uint8), unigpu_device.asarray([0, 3, 70_000])
    x, index = unigpu_device.zeros(70_000, np.uint8), unigpu_device.asarray([1, 1])
    with unigpu_device.capture() as graph:
        running = op.scan(x)
        totals = op.reduce_segments(running, offsets)
        op.scatter(totals, index, x[:2], deterministic=True)
    for value in (3, 5):
        x.fill(value)
        graph.launch()
        wanted = np.cumsum(x.to_numpy(), dtype=np.uint8)
        np.testing.assert_array_equal(running.to_numpy(), wanted)
        wanted = np.add.reduceat(wanted, [0, 3], dtype=np.uint8) + np.uint8([0, 2 * value])
        np.testing.assert_array_equal(totals.to_numpy(), wanted)


def test_bad_arguments_are_refused(unigpu_device):
    op, x = unigpu.reduction("sum", np.float32), unigpu_device.zeros((2, 3), np.float32)
    offsets = unigpu_device.zeros(2, np.int32)
    assert op.scan(x, 1).shape == (2, 3)
    assert op.scan(x[:0]).shape == (0, 3)
    for axis in (True, 1.0, None, (0,), [0]):
        with pytest.raises(TypeError, match="axis must be an int"):
            op.scan(x, axis)
    with pytest.raises(np.exceptions.AxisError):
        op.scan(x[0, 0, ...])
    for flag in ("no", np.array(True)):
        with pytest.raises(TypeError, match="inclusive must be True or False"):
            op.scan(x, inclusive=flag)
    with pytest.raises(TypeError, match="axis must be None, an int or a sequence"):
        op.reduce(x, "")
    with pytest.raises(TypeError, match="does not cast safely"):
        op.scan(offsets)
    with pytest.raises(ValueError, match=r"out has shape \(3, 2\)"):
        op.scan(x, out=x.T)
    with pytest.raises(TypeError, match="offsets has dtype float32"):
        op.reduce_segments(x, x[0])
    with pytest.raises(ValueError, match="offsets is empty"):
        op.reduce_segments(x, offsets[:0])
    with pytest.raises(ValueError, match="at least one dimension"):
        op.reduce_segments(x[0, 0, ...], offsets)
