"""reduce over any axes, beside NumPy."""

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.reduction_support import TALLY, TALLY_UFUNCS, Operand, scaled, tally
from unigpu.testing.conformance.support import pattern

CASES = {
    "all": ((300, 256), lambda a: a, None),
    "all, ragged": ((70001,), lambda a: a[1:], None),
    "rows": ((37, 1024), lambda a: a, 1),
    "ragged rows": ((37, 1001), lambda a: a, -1),
    "short rows": ((3001, 4), lambda a: a, 1),
    "columns": ((1200, 72), lambda a: a, 0),
    "few columns": ((30001, 3), lambda a: a, 0),
    "middle axis": ((5, 301, 7), lambda a: a, 1),
    "outer axes": ((41, 6, 301), lambda a: a[::-1, :, ::-1], (0, 2)),
    "long ragged rows": ((3, 2, 20003), lambda a: a, (0, 2)),
    "three folded axes": ((5, 4, 3, 37), lambda a: a[:, 1:], (0, 1, 3)),
    "transposed": ((9, 301, 7), lambda a: a.T[::2], [1]),
    "no axis": ((5, 7), lambda a: a, ()),
    "one element": ((3,), lambda a: a[1, ...], None),
}


@pytest.mark.parametrize("case", CASES)
def test_sum_along_axes(unigpu_device, case):
    shape, view, axis = CASES[case]
    x = Operand(unigpu_device, shape, np.float32, view)
    found = unigpu.reduction("sum", np.float32).reduce(x.array, axis)
    expected = x.host.sum(tuple(axis) if isinstance(axis, list) else axis)
    np.testing.assert_array_equal(found.to_numpy(), expected, strict=True)
    x.check()


@pytest.mark.parametrize("axis", [None, 0])
def test_a_narrow_input_is_widened_first(unigpu_device, axis):
    x = Operand(unigpu_device, (1003, 48), np.uint8, offset=0 if axis == 0 else 3)
    found = unigpu.reduction("sum", np.int64).reduce(x.array, axis).to_numpy()
    np.testing.assert_array_equal(found, x.host.sum(axis, np.int64), strict=True)


def test_half_floats_accumulate_in_float32(unigpu_device):
    x = unigpu_device.asarray(np.float16([2048] + [1] * 2000)).broadcast_to((3, 2001))
    found = unigpu.reduction("sum", np.float16).reduce(x, 1).to_numpy()
    np.testing.assert_array_equal(found, np.float16([4048] * 3), strict=True)


def test_a_long_sum_is_accurate_and_repeats_bit_for_bit(unigpu_device):
    host = np.random.default_rng(0).random(300 * 1024, np.float32)
    op, x = unigpu.reduction("sum", np.float32), unigpu_device.asarray(host)
    results = {op.reduce(x).to_numpy().item() for _ in range(4)}
    assert len(results) == 1
    assert results.pop() == pytest.approx(host.sum(dtype=np.float64), rel=1e-6)


def test_structured_elements_into_a_strided_output(unigpu_device):
    x = Operand(unigpu_device, (2500, 6), TALLY)
    out = Operand(unigpu_device, (12,), TALLY, lambda a: a[::-2], seed=1)
    assert tally.reduce(x.array, 0, out=out.array) is out.array
    for field, ufunc in TALLY_UFUNCS.items():
        out.host[field] = ufunc.reduce(x.host[field], 0)
    out.check()


def test_a_mixed_operator_folds_in_its_right_type(unigpu_device):
    host = pattern(100, np.uint32) << 24
    found = scaled.reduce(unigpu_device.asarray(host)).to_numpy()
    np.testing.assert_array_equal(found, host.sum(dtype=np.uint32), strict=True)


def test_the_output_may_overlap_the_input(unigpu_device):
    x = Operand(unigpu_device, (37, 1024), np.float32)
    unigpu.reduction("sum", np.float32).reduce(x.array, 1, out=x.array[0, :37])
    x.host[0, :37] = x.host.sum(1)
    x.check()


def test_empty_input_gives_the_identity(unigpu_device):
    op, x = unigpu.reduction("min", np.float32), unigpu_device.empty((0, 3), np.float32)
    assert op.reduce(x, 0).to_numpy().tolist() == [np.inf] * 3
    assert op.reduce(x, 1).shape == (0,)


def test_bad_arguments_are_refused(unigpu_device):
    op, x = unigpu.reduction("sum", np.float32), unigpu_device.zeros((4, 5), np.float32)
    with pytest.raises(TypeError, match="int32, which does not cast safely to float32"):
        op.reduce(x.view(np.int32))
    with pytest.raises(np.exceptions.AxisError):
        op.reduce(x, 2)
    with pytest.raises(TypeError, match="axis must be None, an int"):
        op.reduce(x, True)
    with pytest.raises(ValueError, match="twice"):
        op.reduce(x, (1, -1))
    with pytest.raises(ValueError, match=r"out has shape \(5,\), but the result has shape \(4,\)"):
        op.reduce(x, 1, out=x[0])
    with pytest.raises(TypeError, match="out has dtype float64"):
        op.reduce(x, out=unigpu_device.zeros((), np.float64))
