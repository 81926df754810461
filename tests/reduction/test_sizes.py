"""More than 2^32 elements, and elements of kilobytes."""

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.reduction_support import Operand

ROWS, COLUMNS = 65_537, 65_541


def test_more_than_2_to_the_32_bytes(unigpu_device):
    if not unigpu_device.supports("host_loops") and unigpu_device.backend == "cpu":
        pytest.skip("GPU threads on a CPU would take minutes")
    if unigpu_device.memory_info().free_bytes < 10 << 30:
        pytest.skip("needs 10 GiB of free memory")
    rng = np.random.default_rng(0)
    row, column = (rng.integers(0, 256, length, np.uint8) for length in (COLUMNS, ROWS))
    op, wide = unigpu.reduction("sum", np.uint8), unigpu.reduction("sum", np.int64)
    first, second = (unigpu_device.empty((ROWS, COLUMNS), np.uint8) for _ in range(2))
    assert first.size > 2**32

    first.copy_from(unigpu_device.asarray(row))
    op.apply(first, unigpu_device.asarray(column)[:, None])
    flat = second.reshape(-1)
    flat[::-1].fill(3)
    flat[1::2].fill(5)
    op.apply(flat, first.reshape(-1))
    for index in (0, 32_768, ROWS - 2, ROWS - 1):
        filled = np.where((index * COLUMNS + np.arange(COLUMNS)) % 2, 5, 3).astype(np.uint8)
        np.testing.assert_array_equal(second[index].to_numpy(), row + column[index] + filled)

    values = np.arange(256, dtype=np.uint8)
    pairs = np.outer(np.bincount(column, minlength=256), np.bincount(row, minlength=256))
    assert wide.reduce(first).to_numpy() == (pairs * (values[:, None] + values)).sum()

    turned = second.reshape(COLUMNS, ROWS)
    turned.copy_from(first.T)
    for index in (0, COLUMNS - 1):
        np.testing.assert_array_equal(turned[index].to_numpy(), column + row[index])
    expected = np.uint8(row.sum() % 256) + column * np.uint8(COLUMNS % 256)
    np.testing.assert_array_equal(op.reduce(turned, 0).to_numpy(), expected)

    line = first.reshape(-1)
    starts = np.array([0, 5 * COLUMNS, 65_535 * COLUMNS, line.size])
    totals = op.reduce_segments(line, unigpu_device.asarray(starts)).to_numpy()
    np.testing.assert_array_equal(
        totals, np.add.reduceat(expected, starts[:-1] // COLUMNS, 0, "u1")
    )
    op.scan(line, out=flat)
    for index in (0, 32_768, ROWS - 1):
        wanted = np.cumsum(row + column[index]) + expected[:index].sum()
        np.testing.assert_array_equal(second[index].to_numpy(), wanted.astype(np.uint8))
    first.close()
    second.close()
    unigpu_device.synchronize()
    unigpu_device.trim()


@pytest.mark.parametrize("deterministic", [False, True])
def test_more_than_2_to_the_32_updates(unigpu_device, deterministic):
    if unigpu_device.backend != "cuda":
        pytest.skip("takes a minute on two cores")
    row = np.random.default_rng(0).integers(0, 256, COLUMNS, np.uint8)
    index, bins = unigpu_device.empty((ROWS, COLUMNS), np.uint8), unigpu_device.zeros(256, np.int64)
    index.copy_from(unigpu_device.asarray(row))
    index[-1].fill(7)
    op = unigpu.reduction("sum", np.int64, rhs=np.uint8)
    op.scatter(bins, index.reshape(-1), index.reshape(-1), deterministic=deterministic)
    wanted = np.bincount(row) * (ROWS - 1) + COLUMNS * (np.arange(256) == 7)
    np.testing.assert_array_equal(bins.to_numpy(), wanted * np.arange(256))


@pytest.mark.parametrize("length", [5, 8, 600])
def test_large_elements(unigpu_device, length):
    dtype = np.dtype([("values", "i8", (length,))])
    code = f"for (int i = 0; i < {length}; ++i) lhs.values[i] += rhs.values[i];"
    op = unigpu.ReductionOp("vectors", lhs=dtype, identity=(0,), apply=code, fold=code)
    left = Operand(unigpu_device, (19, 21), dtype)
    right = Operand(unigpu_device, (21, 19), dtype, lambda a: a.T, seed=1)
    op.apply(left.array, right.array)
    left.host["values"] += right.host["values"]
    index = np.arange(21) % 4
    op.scatter(left.array[0], unigpu_device.asarray(index), right.array[0])
    np.add.at(left.host["values"][0], index, right.host["values"][0])
    op.scatter(left.array[1], unigpu_device.asarray(index), right.array[0], deterministic=True)
    np.add.at(left.host["values"][1], index, right.host["values"][0])
    op.scan(left.array, 1, out=left.array)
    left.host["values"] = left.host["values"].cumsum(1)
    left.check()
    parts = op.reduce_segments(left.array, unigpu_device.asarray([2, 7, 19])).to_numpy()
    np.testing.assert_array_equal(parts["values"], np.add.reduceat(left.host["values"], [2, 7]))
    total = op.reduce(left.array).to_numpy()
    np.testing.assert_array_equal(total["values"], left.host["values"].sum((0, 1)))
