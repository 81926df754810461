"""A kernel's attributes, `ctypes` structures as arguments, and advice on a wrong call."""

import ctypes

import numpy as np
import pytest

from unigpu.testing.conformance.support import module_of

ONE = {"grid": 1, "block": 1}


def structure(*fields, base=ctypes.Structure, **settings):
    return type("Given", (base,), {**settings, "_fields_": fields})


Inner = structure(("flag", type("Flag", (ctypes.c_uint8,), {})), ("taps", ctypes.c_short * 3))
FIELDS = ("count", ctypes.c_int), ("size", ctypes.c_double), ("inner", Inner)
Step = structure(*FIELDS, ("data", ctypes.POINTER(ctypes.c_float)))


@pytest.fixture
def module(unigpu_device):
    return module_of(unigpu_device, "interface.cu")


def test_attributes(unigpu_device, module):
    plain, hungry = module["by_value"].attributes, module["hungry"].attributes
    assert (plain.static_shared_bytes, hungry.static_shared_bytes) == (0, 512)
    assert plain.max_threads_per_block == unigpu_device.properties.max_threads_per_block
    assert hungry.max_threads_per_block >= 128
    if unigpu_device.backend in ("cuda", "hip"):
        assert hungry.max_threads_per_block == 128
        assert hungry.local_bytes >= 4096 > plain.local_bytes
        assert 0 < plain.registers <= 256
    elif unigpu_device.backend == "cpu":
        assert (hungry.local_bytes, hungry.registers) == (None, None)


def test_a_ctypes_structure_passes_by_value(unigpu_device, module):
    out, data = unigpu_device.zeros(1, np.float64), unigpu_device.asarray([0.25], np.float32)
    pointer = ctypes.cast(data.ptr, ctypes.POINTER(ctypes.c_float))
    step = Step(3, 0.5, Inner(True, (10, 20, 30)), pointer)
    module["by_value"](out, step, **ONE)
    step.count = 100
    assert out.item() == 3 * 0.5 + 30 + 0.25
    module["pair"](out, structure(("x", ctypes.c_float), ("y", ctypes.c_float))(5, 2), **ONE)
    assert out.item() == 3


def test_a_structure_that_would_be_misread_is_refused(unigpu_device, module):
    out, words = unigpu_device.zeros(1, np.float64), ("words", ctypes.c_int64 * 4)
    packed = structure(*FIELDS, ("rest", ctypes.c_char * 12), _pack_=1, _layout_="ms")
    refused = {
        "24 bytes, not 32": structure(*FIELDS),
        "size is misaligned": packed,
        "byte order": structure(words, base=ctypes.BigEndianStructure),
        "Python object": structure(*FIELDS, ("data", ctypes.py_object)),
    }
    for message, cls in refused.items():
        with pytest.raises(TypeError, match=f"argument 2.*{message}"):
            module["by_value"](out, cls(), **ONE)
    with pytest.raises(TypeError, match="y is no float32"):
        module["pair"](out, structure(("x", ctypes.c_float), ("y", ctypes.c_int))(), **ONE)


def test_errors_say_what_to_write(unigpu_device, module):
    out, kernel = unigpu_device.zeros((2, 2), np.float64), module["pair"]
    with pytest.raises(ValueError, match=r"copy\(\)"):
        kernel(out.T, (1, 2), **ONE)
    ours = r"kernel\(\*args, grid=grid, block=block"
    for options in ({}, {"shared_mem": 8}, {"stream": None}):
        with pytest.raises(TypeError, match=f"CuPy's form.*{ours}"):
            kernel((1,), (1,), (out, (1, 2)), **options)
    with pytest.raises(TypeError, match=f"CuPy's form.*{ours}"):
        kernel(args=(out, (1, 2)), **ONE)
    with pytest.raises(TypeError, match=f"shared_mem.*{ours}"):
        kernel(out, (1, 2), shared_mem=8, **ONE)
    with pytest.raises(TypeError, match=f"grid and block.*{ours}"):
        kernel(out, (1, 2), grid=1)
