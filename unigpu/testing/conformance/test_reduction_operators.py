"""Every built-in operator on every dtype, and operators called from a user's kernel."""

import importlib.util
import itertools

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.reduction_support import (
    FOLDS,
    TALLY,
    TALLY_UFUNCS,
    UFUNCS,
    applied,
    scaled,
    tally,
)
from unigpu.testing.conformance.support import KERNELS, Guarded, pattern

DTYPES = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
DTYPES += ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


def operations_of(dtype):
    if dtype == "bool":
        return [name for name in UFUNCS if name not in FOLDS]
    return [name for name in UFUNCS if "int" in dtype or name not in ("and", "or", "xor")]


def is_installed(dtype):
    return dtype != "bfloat16" or importlib.util.find_spec("ml_dtypes") is not None


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.max, 0, 1, 7, 100, *[-1, -7] * (limits.min < 0)], dtype)
    if dtype.kind == "c":
        return np.array([0, 1, 1 + 2j, 1 - 2j, -3 + 0.5j, 2j, complex(np.nan, 1), 4 + 4j], dtype)
    subnormal = np.array([3], f"u{dtype.itemsize}").view(dtype)
    ordinary = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -2.5, 0.1, 300], dtype)
    return np.concatenate([ordinary, subnormal])


@pytest.fixture(scope="module")
def table(unigpu_device):
    operators = [
        unigpu.reduction(name, dtype)
        for dtype in filter(is_installed, DTYPES)
        for name in operations_of(dtype)
    ]
    module = unigpu_device.compile(
        KERNELS / "operator_table.cu",
        defines={"OPERATORS": ",".join(op.name for op in operators)},
        reductions=operators,
    )
    return module["call_operator"], operators


@pytest.mark.parametrize("dtype", DTYPES)
def test_built_in_operators_match_numpy_exclusively_and_atomically(unigpu_device, table, dtype):
    if not is_installed(dtype):
        pytest.skip("bfloat16 needs ml_dtypes")
    kernel, operators = table
    for name in operations_of(dtype):
        op = unigpu.reduction(name, dtype)
        values = np.concatenate([edge_values(op.lhs), [op.identity]])
        lhs, rhs = np.array(list(itertools.product(values, values)), op.lhs).T.copy()
        results = Guarded(unigpu_device, np.tile(lhs, (4, 1)))
        arguments = (results.array, unigpu_device.asarray(rhs), lhs.size, lhs.nbytes)
        kernel(operators.index(op), *arguments, grid=1, block=64)

        expected = np.array(
            [applied(n, lhs, rhs) for n in [name] * 2 + [FOLDS.get(name, name)] * 2]
        )
        found = results.read()
        if op.lhs.kind == "c":  # A fused multiply-add rounds once where NumPy rounds twice.
            np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(op.lhs).eps, err_msg=name)
        else:
            wide = np.float64 if "float" in dtype else op.lhs
            np.testing.assert_array_equal(found.astype(wide), expected.astype(wide), err_msg=name)
        ordinary = np.isfinite(values.astype(complex))
        with_identity = found[2].reshape(values.size, -1)[:, -1]
        assert (with_identity[ordinary] == values[ordinary]).all(), f"identity of {op.name}"


@pytest.fixture(scope="module")
def users(unigpu_device):
    built_in = [unigpu.reduction("sum", np.complex64), unigpu.reduction("sum", "i8", rhs="u1")]
    return unigpu_device.compile(
        KERNELS / "operator_users.cu", reductions=[tally, scaled, *built_in]
    )


def test_a_kernel_calls_an_operator_with_its_data_fixed(unigpu_device, users):
    values = np.arange(2**32 - 96, 2**32, dtype=np.uint32)
    bins, folded = unigpu_device.zeros(3, np.uint64), unigpu_device.zeros(1, np.uint32)
    users["deposit_scaled"](bins, folded, unigpu_device.asarray(values), grid=1, block=96)
    assert (bins.to_numpy() == 3 * values.reshape(-1, 3).sum(0, np.uint64)).all()
    assert folded.to_numpy() == values.sum(dtype=np.uint32)


def test_a_kernel_calls_built_ins_on_a_vendor_type_and_on_mixed_types(unigpu_device, users):
    for kernel, lhs, rhs in [("deposit_complex", "c8", "c8"), ("count_bytes", "i8", "u1")]:
        values, total = pattern(100, rhs), unigpu_device.zeros(1, lhs)
        users[kernel](total, unigpu_device.asarray(values), grid=1, block=100)
        assert total.to_numpy() == values.sum(dtype=lhs)


@pytest.mark.parametrize("apply", ["lhs.count += +rhs.count;", "lhs.count += rhs.count;"])
def test_a_kernel_and_scatter_lose_nothing_in_one_array(unigpu_device, users, apply):
    """The kernel takes a lock. So does the first operator, while the second has an instruction."""
    count, rounds = 3000, 4
    index, values = pattern(count, np.int32) % 5, pattern(count, TALLY)
    bins = Guarded(unigpu_device, np.zeros(5, TALLY))
    # With a fold of its own, scatter does not fold first.
    spread = unigpu.ReductionOp(
        "unfolded", lhs=TALLY, identity=tally.identity, apply=apply, fold=";"
    )
    device_index, device_values = unigpu_device.asarray(index), unigpu_device.asarray(values)
    spread.scatter(unigpu_device.zeros(5, TALLY), device_index, device_values)
    unigpu_device.synchronize()

    ours, theirs = unigpu_device.create_stream(), unigpu_device.create_stream()
    for _ in range(rounds):
        spread.scatter(bins.array, device_index, device_values, stream=ours)
        users["deposit_tallies"](
            bins.array, device_index, device_values, count, grid=24, block=128, stream=theirs
        )

    expected = np.zeros(5, TALLY)
    for _, (field, ufunc) in itertools.product(range(rounds), TALLY_UFUNCS.items()):
        ufunc.at(expected[field], index, values[field] * (2 if field == "count" else 1))
    np.testing.assert_array_equal(bins.read(), expected)


def test_every_byte_but_zero_is_true(unigpu_device):
    left, right = (unigpu_device.asarray(np.uint8(x).view(bool)) for x in ([2, 255, 0], [1, 4, 8]))
    assert unigpu.reduction("sum", np.int64).reduce(left).to_numpy() == 2
    unigpu.reduction("and", bool).apply(left, right)
    assert left.view(np.uint8).to_numpy().tolist() == [1, 1, 0]


def test_linked_parts_may_each_use_an_operator(unigpu_device):
    if not unigpu_device.supports("linking"):
        pytest.skip("the device cannot link")
    op = unigpu.ReductionOp("wide", lhs="i8,i8,i8", identity=0, apply="lhs.f2 += rhs.f2;")
    add = "wide::apply<false>(*x, {0, 0, 1});"
    parts = [
        unigpu.compile(source, target=unigpu_device.target, relocatable=True, reductions=[op])
        for source in (
            f"__device__ void once(wide::LHS* x) {{ {add} }}",
            f"__device__ void once(wide::LHS*);"
            f"__global__ void twice(wide::LHS* x) {{ once(x); {add} }}",
        )
    ]
    total = unigpu_device.zeros(1, op.lhs)
    unigpu_device.load(unigpu.link(parts))["twice"](total, grid=2, block=8)
    assert total.to_numpy().tolist() == [(0, 0, 32)]
