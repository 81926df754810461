"""Views follow NumPy's rules, errors included."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import unigpu

SHAPES = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)


@st.composite
def pairs(draw):
    """The same strided view of an array and of its NumPy original."""
    shape = draw(SHAPES)
    host = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
    array = unigpu.device("cpu").asarray(host)
    key = draw(npst.basic_indices(shape, allow_newaxis=True))
    key = key if isinstance(key, tuple) else (key,)
    array, host = array[key], host[key if Ellipsis in key else (*key, ...)]
    axes = draw(st.permutations(range(host.ndim)))
    return array.transpose(axes), host.transpose(axes)


def assert_same_view(array, host):
    np.testing.assert_array_equal(array.to_numpy(), host, strict=True)
    assert array._contiguous == host.flags.c_contiguous
    for length, ours, theirs in zip(host.shape, array.strides, host.strides, strict=True):
        assert ours == theirs or length == 1 or host.size == 0


@settings(max_examples=200)
@given(pairs())
def test_indexing_and_transposing(pair):
    assert_same_view(*pair)


@settings(max_examples=300)
@given(pairs(), st.data())
def test_reshape_succeeds_exactly_where_numpy_needs_no_copy(pair, data):
    array, host = pair
    shape, left = [], host.size
    for _ in range(data.draw(st.integers(0, 3))):
        shape.append(data.draw(st.sampled_from([n for n in range(1, 37) if left % n == 0])))
        left //= shape[-1]
    shape.insert(data.draw(st.integers(0, len(shape))), -1)
    expected = host.reshape(shape)
    if host.size == 0 or np.shares_memory(expected, host):
        assert_same_view(array.reshape(shape), expected)
    else:
        with pytest.raises(ValueError, match="never copies"):
            array.reshape(shape)


@given(pairs(), st.sampled_from(["u1", "f4", "i8", "S12"]))
def test_view_as_another_dtype(pair, dtype):
    array, host = pair
    try:
        expected = host.view(dtype)
    except ValueError:
        with pytest.raises(ValueError, match="last axis"):
            array.view(dtype)
    else:
        assert array.view(dtype).to_numpy().tobytes() == expected.tobytes()
        assert array.view(dtype).shape == expected.shape


@given(pairs(), npst.array_shapes(min_dims=0, max_dims=4, max_side=3))
def test_broadcast(pair, outer):
    array, host = pair
    for shape in (outer, outer + tuple(3 if n == 1 else n for n in host.shape)):
        try:
            expected = np.broadcast_to(host, shape)
        except ValueError:
            with pytest.raises(ValueError, match="broadcast"):
                array.broadcast_to(shape)
        else:
            assert_same_view(array.broadcast_to(shape), expected)


@pytest.mark.parametrize("key", [3, -4, (0, 0, 0), (..., ...), [0], True, 1.0, np.arange(2)])
def test_bad_indices(key):
    with pytest.raises(IndexError):
        unigpu.device("cpu").empty((3, 2), np.int32)[key]


def test_other_mistakes():
    array = unigpu.device("cpu").zeros((3, 2), np.int32)
    assert array[:: 10**30].shape == (1, 2)
    for mistake, message in [
        (lambda: array["x"], "no field"),
        (lambda: array[::0], "zero"),
        (lambda: array.transpose(0, 0), "once"),
        (lambda: array.reshape(4), "size 6"),
        (lambda: array.reshape(-1, -1), "size 6"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
