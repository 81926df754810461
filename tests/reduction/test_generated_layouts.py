"""Generated shapes, strides and dtypes beside NumPy, with guard bytes."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unigpu
from unigpu.testing.conformance.reduction_support import UFUNCS, Operand

MOST_ELEMENTS = 40_000
EXTENTS = st.integers(1, 5) | st.sampled_from([16, 33, 64, 70, 129, 144])


@st.composite
def shapes(draw):
    shape = draw(st.lists(EXTENTS, max_size=8))
    while math.prod(shape) > MOST_ELEMENTS:
        shape.remove(max(shape))
    return tuple(shape)


@st.composite
def storage(draw, shape, dtype, *, broadcast=False):
    """The arguments of an `Operand` that has this shape, or one that broadcasts to it."""
    if broadcast:
        shape = tuple(draw(st.sampled_from([n, n, n, 1])) for n in shape)
    order = draw(st.permutations(range(len(shape))))
    stored, slices = [], []
    for axis in order:
        roomy = math.prod(stored) * math.prod(shape) < 50 * MOST_ELEMENTS
        step = draw(st.sampled_from([1, 1, 1, -1, 2 if roomy else 1]))
        start = draw(st.sampled_from([0, 0, 1 if roomy else 0]))
        stored.append(start + shape[axis] * abs(step))
        slices.append(slice(start, None, step) if step > 0 else slice(shape[axis] - 1, None, -1))
    size = np.dtype(dtype).itemsize
    return {
        "shape": tuple(stored),
        "dtype": dtype,
        "view": lambda a: a[(*slices, ...)].transpose(tuple(map(int, np.argsort(order)))),
        "offset": draw(st.sampled_from([0] * 6 + [size, size, 3 * size, 1])),
        "seed": draw(st.integers(0, 9)),
    }


def for_examples(device, count, check):
    """A GPU compiles and runs many more in the same time."""
    many = device.backend == "cuda"
    settings(max_examples=count * (8 if many else 1))(given(st.data())(check))()


@pytest.fixture
def device(unigpu_device):
    if unigpu_device.supports("check"):
        pytest.skip("the conformance suite runs each method under the checker")
    return unigpu_device


@pytest.mark.parametrize(
    ("name", "lhs", "rhs", "exclusive"),
    [("sum", "u1", "u1", True), ("diff", "f8", "f4", True), ("max", "i2", "i2", False)],
)
def test_apply(device, name, lhs, rhs, exclusive):
    op = unigpu.reduction(name, lhs, rhs=rhs)

    def check(data):
        shape = data.draw(shapes())
        left = Operand(device, **data.draw(storage(shape, lhs)))
        right = Operand(device, **data.draw(storage(shape, rhs, broadcast=True)))
        assert op.plan(left.array, right.array).launches == 1
        op.apply(left.array, right.array, exclusive=exclusive)
        UFUNCS[name](left.host, right.host, out=left.host)
        left.check()

    for_examples(device, 80, check)


def test_copy_from(device):
    def check(data):
        shape = data.draw(shapes())
        dtype = data.draw(st.sampled_from(["u1", "f2", "f4", "c16", "u1,u1,u1", "f8,f8,f8"]))
        left = Operand(device, **data.draw(storage(shape, dtype)))
        right = Operand(device, **data.draw(storage(shape, dtype, broadcast=True)))
        left.array.copy_from(right.array)
        left.host[...] = right.host
        left.check()

    for_examples(device, 80, check)


@pytest.mark.parametrize(
    ("name", "dtype", "given_dtype"), [("sum", "i8", "i2"), ("xor", "u1", "u1")]
)
def test_reduce(device, name, dtype, given_dtype):
    op = unigpu.reduction(name, dtype)

    def check(data):
        shape = data.draw(shapes())
        folded = [data.draw(st.booleans()) for _ in shape]
        axes = tuple(itertools.compress(range(len(shape)), folded))
        kept = tuple(extent for axis, extent in enumerate(shape) if axis not in axes)
        x = Operand(device, **data.draw(storage(shape, given_dtype, broadcast=True)))
        out = Operand(device, **data.draw(storage(kept, dtype)))
        op.reduce(x.array.broadcast_to(shape), axes, out=out.array)
        out.host[...] = UFUNCS[name].reduce(np.broadcast_to(x.host, shape), axes, dtype)
        out.check()

    for_examples(device, 50, check)


def test_scatter(device):
    op = unigpu.reduction("sum", "i2")

    def check(data):
        bins, count = data.draw(st.integers(1, 700)), data.draw(st.integers(0, 30_000))
        index = np.random.default_rng(count).integers(-bins, bins, count)
        left = Operand(device, **data.draw(storage((bins,), "i2")))
        right = Operand(device, **data.draw(storage((count or 1,), "i2", broadcast=True)))
        op.scatter(left.array, device.asarray(index)[::-1], right.array)
        np.add.at(left.host, index[::-1], np.broadcast_to(right.host, count))
        left.check()

    for_examples(device, 30, check)
