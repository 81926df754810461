"""Arguments that look right, and would give wrong answers or lose data if they were taken."""

import functools
import weakref

import numpy as np
import pytest

import unigpu

SOURCE = """
struct Pair { float x[2]; };
__global__ void by_value(Pair p, float* out) { *out = p.x[1]; }
__global__ void by_pointer(const Pair* p, float* out) { *out = p->x[1]; }
__global__ void extended(const long double* x, float* out) { *out = *x; }
__global__ void extended_value(long double x) {}
__global__ void copy(const float* x, float* out) { *out = *x; }
"""
ONE = {"grid": 1, "block": 1}


@pytest.fixture(scope="module")
def cpu():
    return unigpu.device("cpu")


@pytest.fixture(scope="module")
def module(cpu):
    return cpu.compile(SOURCE)


def test_a_structs_array_field_must_be_in_the_machines_byte_order(cpu, module):
    out, pair = cpu.zeros(1, np.float32), np.array(([1, 2],), [("x", "f4", 2)])
    swapped = pair.astype([("x", ">f4", 2)])
    for name, place in (("by_value", np.asarray), ("by_pointer", cpu.asarray)):
        module[name](place(pair), out, **ONE)
        assert out.to_numpy()[0] == 2
        with pytest.raises(TypeError, match="byte order"):
            module[name](place(swapped), out, **ONE)


def test_a_masked_struct_is_refused(module):
    pair = np.ma.array(np.zeros(1, [("x", "f4"), ("y", "f4")]), mask=[(False, True)])
    for value in (pair, pair[0]):
        with pytest.raises(TypeError, match="mask"):
            module["by_value"](value, None, **ONE)


def test_long_double_is_refused_by_name(cpu, module):
    for dtype in (np.longdouble, np.float64, "f8,f8"):
        with pytest.raises(TypeError, match=r"const long double\* x.*declare it double"):
            module["extended"](cpu.zeros(1, dtype), None, **ONE)
    with pytest.raises(TypeError, match=r"declare it double$"):
        module["extended_value"](1.0, **ONE)


def test_the_advice_for_a_strided_array_keeps_const(cpu, module):
    with pytest.raises(ValueError, match="View<const float, 1>"):
        module["copy"](cpu.zeros(4, np.float32)[::2], None, **ONE)


def test_a_selection_of_fields_is_copied_but_never_shared(cpu):
    with cpu.managed_numpy():
        host = np.ones(4, [("x", "f4"), ("y", "f4"), ("z", "f4")])
    selection = host[["x", "z"]][1:]
    with pytest.raises(TypeError, match="overwrite the others"):
        unigpu.from_dlpack(selection)
    assert cpu.asarray(selection).to_numpy().tolist() == [(1, 1)] * 3
    assert unigpu.from_dlpack(host[1:]).ptr == selection.ctypes.data


def test_a_read_only_flag_counts_in_whichever_protocol_has_one(cpu, module):
    data, out = cpu.full(1, 3, np.float32), cpu.zeros(1, np.float32)

    class LikeJax:
        __dlpack__, __dlpack_device__ = data.__dlpack__, data.__dlpack_device__

        @property
        def __cuda_array_interface__(self):
            return {"version": 2, "data": (data.ptr, True), "shape": (1,), "typestr": "<f4"}

    module["copy"](LikeJax(), out, **ONE)
    assert out.to_numpy()[0] == 3
    with pytest.raises(ValueError, match="read-only"):
        module["copy"](out, LikeJax(), **ONE)
    with pytest.raises(ValueError, match="read-only"):
        cpu.asarray(LikeJax()).fill(0)


def test_arrays_are_keys_by_identity(cpu):
    a, b = cpu.zeros(1, np.int8), cpu.zeros(1, np.int8)
    for mapping in (dict, weakref.WeakKeyDictionary):
        table = mapping({a: 1, b: 2})
        assert (table[a], table[b], a[:] in table) == (1, 2, False)
    assert a in [a]
    assert len({a, b, a}) == 2
    new = functools.cache(lambda *_: object())
    assert new(a, 1) is new(a, 1) is not new(b, 1)


def test_an_object_whose_call_is_stream_aware_is_given_the_stream(cpu):
    class Step:
        @unigpu.stream_aware
        def __call__(self, stream, scale=1):
            return stream is unigpu.task_stream(), scale

    with unigpu.Executor(cpu) as pool:
        assert pool.submit(Step(), 2).result() == (True, 2)
