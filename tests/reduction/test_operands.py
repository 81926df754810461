"""Operands that come from NumPy, from Python or from another device or stream."""

import numpy as np
import pytest

import unigpu


def test_an_empty_reduce_fills_the_output_of_another_device():
    out = unigpu.device("cpu+warp64").empty(2, np.float32, kind="pinned")
    unigpu.reduction("prod", "f4").reduce(unigpu.device("cpu").empty((0, 2), "f4"), 0, out=out)
    assert out.to_numpy().tolist() == [1, 1]


def test_a_numpy_operand_follows_the_device_of_the_others(monkeypatch):
    monkeypatch.setenv("UNIGPU_BACKEND", "cpu")
    default, other = unigpu.device(), unigpu.device("cpu+warp64")
    host, values = np.asarray(default.zeros(1, "f4", kind="pinned")), other.full(1, 7, "f4")
    ran = unigpu.ReductionOp("lanes", lhs="f4", identity=0, apply="lhs += rhs + warpSize;")
    ran.apply(host, values)
    assert host == 7 + 64


def test_host_values_are_not_changed_on_the_way_in():
    device = unigpu.device("cpu")
    for values in ([np.int64(-3)], [np.array([300])]):
        with pytest.raises(OverflowError, match="out of"):
            device.zeros((1, 1), np.uint8).copy_from(values)
    records = np.ma.array(np.ones(2, "f4,f4"))
    assert device.asarray(records).to_numpy().tolist() == [(1, 1)] * 2
    records.mask[1] = (False, True)
    with pytest.raises(TypeError, match="lose its mask"):
        device.asarray(records)


def test_from_dlpack_orders_our_own_array_before_the_stream():
    device = unigpu.device("cpu+check")  # It raises for a race, whoever wins.
    values, stream = device.full(4, 7, np.float32), device.create_stream()
    shared = unigpu.from_dlpack(values, stream=stream)
    assert unigpu.reduction("sum", "f4").reduce(shared, stream=stream).to_numpy() == 28


def test_many_gapped_axes_are_not_taken_for_an_overlap():
    """NumPy gives up on proving that these elements are distinct."""
    dtype = np.dtype([("v", "u1", 33)])
    op = unigpu.ReductionOp("first", lhs=dtype, identity=0, apply="lhs.v[0] += rhs.v[0];")
    strides = (2144, 1072, 17168, 264, 34369, 66, 4288, 132, 8576, 528)
    host = np.ndarray((2,) * 10, dtype, np.zeros(1 << 17, np.uint8), strides=strides)
    assert op.plan(unigpu.from_dlpack(host), op.identity).family == "advanced"


@pytest.mark.parametrize("rank", [1, 12])
@pytest.mark.parametrize(
    "call",
    [
        lambda op, x, y, stream: op.apply(x, y, stream=stream),
        lambda op, x, y, stream: op.reduce(y, tuple(range(0, y.ndim, 2)), stream=stream),
        lambda op, x, y, stream: op.scan(y, out=x, stream=stream),
        lambda op, x, y, stream: x.copy_from(y, stream=stream),
    ],
    ids=["apply", "reduce", "scan", "copy"],
)
def test_a_repeated_call_still_refuses_what_is_no_stream(call, rank):
    device, op = unigpu.device("cpu"), unigpu.reduction("sum", "f4")
    x = device.zeros((2,) * rank, "f4")
    y = device.full((3,) * rank, 1, "f4")[(slice(2),) * rank]  # No two of its axes merge.
    call(op, x, y, None)
    before = x.to_numpy()
    with pytest.raises(TypeError, match="stream must be a unigpu Stream or None, not int"):
        call(op, x, y, 7)
    np.testing.assert_array_equal(x.to_numpy(), before)
