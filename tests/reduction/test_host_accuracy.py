"""Long float sums on cpu, where one thread takes millions of values."""

import os

import numpy as np
import pytest

import unigpu

LAYOUTS = [
    ((4_000_037,), None),
    ((20_000,), None),
    ((3, 1_000_003), 1),
    ((1_000_003, 3), 0),
    ((20_000, 101), 0),
    ((2001, 3, 667), (0, 2)),
    ((300, 1100, 5), 1),
]


EPSILON = np.finfo(np.float32).eps


@pytest.fixture(params=[2, 64], ids="{} cores".format)
def op(request, monkeypatch):
    """The work is cut up by the number of cores. A new operator has no plans yet."""
    monkeypatch.setattr(os, "cpu_count", lambda: request.param)
    return unigpu.ReductionOp("own_sum", lhs=np.float32, identity=0, apply="lhs += rhs;")


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_tenths_are_summed_as_well_as_pairwise(op, shape, axis):
    """Equal values all round the same way. NumPy's sum is off by up to 2 epsilons where it is
    pairwise, which is along the last axis, and by thousands elsewhere."""
    host = np.full(shape, 0.1, np.float32)
    x, exact = unigpu.device("cpu").asarray(host), host.sum(axis, np.float64)
    for each in (op, unigpu.reduction("sum", np.float32)):
        found = each.reduce(x, axis).to_numpy()
        np.testing.assert_allclose(found, exact, rtol=(4 if axis == 0 else 2) * EPSILON)


def test_long_segments_stay_accurate(op):
    host, offsets = np.full(4_000_037, 0.1, np.float32), [0, 9, 3_000_000, 4_000_037]
    device = unigpu.device("cpu")
    found = op.reduce_segments(device.asarray(host), device.asarray(offsets)).to_numpy()
    exact = np.add.reduceat(host, offsets[:-1], dtype=np.float64)
    np.testing.assert_allclose(found, exact, rtol=8 * EPSILON)


@pytest.mark.parametrize("rows", [1, 16, 17, 64, 67, 68, 257, 1028, 4100, 16_391, 70_003])
def test_no_value_is_lost_or_counted_twice_between_levels(rows):
    host = np.random.default_rng(rows).integers(0, 8, (rows, 2, 17)).astype(np.float32)
    op, x = unigpu.reduction("sum", np.float32), unigpu.device("cpu").asarray(host)
    for axis in (0, (0, 2), None):
        np.testing.assert_array_equal(op.reduce(x[::-1], axis).to_numpy(), host.sum(axis, float))
