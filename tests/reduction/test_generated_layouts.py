"""Generated shapes, strides and dtypes beside NumPy, with guard bytes."""

import itertools
import math
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unigpu
from unigpu._algorithms import boxes, scatter_in_order
from unigpu._algorithms.compiling import compile_kernels
from unigpu.testing.conformance.reduction_support import (
    UFUNCS,
    Operand,
    composed,
    compositions,
    make_maps,
)

MOST_ELEMENTS = 40_000
EXTENTS = st.integers(1, 5) | st.sampled_from([16, 33, 64, 70, 129, 144, 1001, 4096])


@st.composite
def shapes(draw, most, min_rank=0):
    shape = draw(st.lists(EXTENTS, min_size=min_rank, max_size=8))
    while math.prod(shape) > min(most, MOST_ELEMENTS):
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
    """A GPU runs many more in the same time. `LAYOUT_EXAMPLES` multiplies their number."""
    count *= int(os.environ.get("LAYOUT_EXAMPLES", 8 if device.backend == "cuda" else 1))

    def with_any_boxes(data):
        """Small boxes and batches take a small array through the paths of a large one."""
        nbytes = data.draw(st.sampled_from([200, 1500, 30_000]))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(boxes, "usual_shared_bytes", lambda _: nbytes)
            patch.setattr(scatter_in_order, "_MOST_POSITION_BITS", nbytes.bit_length())
            check(data, max(30 * nbytes, 200_000 * (device.backend == "cuda")))

    settings(max_examples=count)(given(st.data())(with_any_boxes))()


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

    def check(data, most):
        shape = data.draw(shapes(most))
        left = Operand(device, **data.draw(storage(shape, lhs)))
        right = Operand(device, **data.draw(storage(shape, rhs, broadcast=True)))
        assert op.plan(left.array, right.array).launches == 1
        op.apply(left.array, right.array, exclusive=exclusive)
        UFUNCS[name](left.host, right.host, out=left.host)
        left.check()

    for_examples(device, 80, check)


def test_copy_from(device):
    def check(data, most):
        shape = data.draw(shapes(most))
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

    def check(data, most):
        shape = data.draw(shapes(most))
        folded = [data.draw(st.booleans()) for _ in shape]
        axes = tuple(itertools.compress(range(len(shape)), folded))
        kept = tuple(extent for axis, extent in enumerate(shape) if axis not in axes)
        x = Operand(device, **data.draw(storage(shape, given_dtype, broadcast=True)))
        out = Operand(device, **data.draw(storage(kept, dtype)))
        op.reduce(x.array.broadcast_to(shape), axes, out=out.array)
        out.host[...] = UFUNCS[name].reduce(np.broadcast_to(x.host, shape), axes, dtype)
        out.check()

    for_examples(device, 50, check)


@pytest.mark.parametrize("given_dtype", ["u4", "u2"])
def test_scan(device, given_dtype):
    def check(data, most):
        shape, inclusive = data.draw(shapes(most, 1)), data.draw(st.booleans())
        axis = data.draw(st.integers(0, len(shape) - 1))
        out = Operand(device, **data.draw(storage(shape, "u4")))
        x = Operand(device, **data.draw(storage(shape, given_dtype, broadcast=True)))
        op, scan = unigpu.reduction("sum", "u4"), lambda a: np.cumsum(a, 0, "u4")
        if given_dtype == "u4":
            x, op, scan = data.draw(st.sampled_from([x, out])), composed, compositions
            make_maps(x)
        op.scan(x.array.broadcast_to(shape), axis, inclusive=inclusive, out=out.array)
        wanted = scan(np.moveaxis(np.broadcast_to(x.host, shape), axis, 0))
        if not inclusive:
            wanted = np.roll(wanted, 1, 0)
            wanted[0] = op.identity
        out.host[...] = np.moveaxis(wanted, 0, axis)
        out.check()

    for_examples(device, 40, check)


@pytest.mark.parametrize(("given_dtype", "offset_dtype"), [("u4", "i8"), ("u2", "u2")])
def test_reduce_segments(device, given_dtype, offset_dtype):
    def check(data, most):
        shape, count = data.draw(shapes(most, 1)), data.draw(st.sampled_from([1, 2, 5, 40, 200]))
        count = min(count, 1 + 3 * MOST_ELEMENTS // math.prod(shape[1:]))
        rng = np.random.default_rng(data.draw(st.integers(0, 99)))
        offsets = np.sort(rng.integers(0, shape[0] + 1, count)).astype(offset_dtype)
        x = Operand(device, **data.draw(storage(shape, given_dtype, broadcast=True)))
        out = Operand(device, **data.draw(storage((count, *shape[1:]), "u4")))
        op, fold = unigpu.reduction("sum", "u4"), lambda a: a.sum(0, "u4")
        if given_dtype == "u4":
            op, fold = composed, lambda a: compositions(a)[-1]
            make_maps(x)
        given = device.asarray(offsets[::-1])[::-1]
        op.reduce_segments(x.array.broadcast_to(shape), given, out=out.array[1:])
        values = np.broadcast_to(x.host, shape)
        for i, (begin, end) in enumerate(itertools.pairwise(offsets), 1):
            out.host[i] = fold(values[begin:end]) if begin < end else op.identity
        out.check()

    for_examples(device, 40, check)


@pytest.mark.parametrize(("dtype", "deterministic"), [("i2", False), ("f4", True)])
def test_scatter(device, dtype, deterministic):
    op = unigpu.reduction("sum" if dtype == "i2" else "div", dtype)

    def check(data, most):
        row, bins = data.draw(shapes(70)), data.draw(st.sampled_from([1, 2, 37, 256, 700]))
        count = data.draw(st.integers(0, min(most, 30_000) // math.prod(row)))
        index = np.random.default_rng(count).integers(-bins, bins, count)
        left = Operand(device, **data.draw(storage((bins, *row), dtype)))
        right = Operand(device, **data.draw(storage((count or 1, *row), dtype, broadcast=True)))
        if deterministic:  # Quotients of these stay in range, and their bits depend on the order.
            right.host[...] = 1 + (right.host - 59.5) / 4000
            right.array.copy_from(right.host)
        given = device.asarray(index)[::-1]
        op.scatter(left.array, given, right.array, deterministic=deterministic)
        values = np.broadcast_to(right.host, (count, *row))
        (np.divide if deterministic else np.add).at(left.host, index[::-1], values)
        left.check()

    for_examples(device, 25, check)


def test_a_new_shape_costs_no_compile(device):
    op, rng = unigpu.reduction("sum", np.float32), np.random.default_rng(0)
    offsets = device.zeros(3, np.int64)

    def misses_after(shape):
        x, y = device.zeros(shape, np.float32), device.zeros(shape[::-1], np.float32).T
        op.apply(x, y)
        op.reduce(y, 0)
        op.scan(y, -1)
        op.reduce_segments(y, offsets)
        return compile_kernels.cache_info().misses

    misses_after((3, 5))  # The cpu has tiles only for long sides.
    known = misses_after((40, 50))
    for rank in (2, 3, 4, 5, 6) * 4:
        shape = tuple(rng.integers(2, 2 + 20_000 ** (1 / rank), rank).tolist())
        assert misses_after(shape) == known, shape
