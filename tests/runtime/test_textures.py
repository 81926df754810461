"""What a texture refuses, and the path for drivers that have a texture unit."""

import gc
import types

import numpy as np
import pytest

import unigpu
from unigpu._runtime.arrays.texture_formats import checked_format
from unigpu.cuda.textures import CudaTextures
from unigpu.testing.conformance.support import Latch, pattern

FLOATS = np.zeros((3, 4), np.float32)
DEFAULTS = {"filter": "nearest", "address": "clamp", "normalized": False}
DEFAULTS |= {"channels": 1, "scaled": False}


def of_shape(*shape):
    return np.broadcast_to(np.float32(0), shape)


@pytest.mark.parametrize(
    ("array", "settings", "error", "message"),
    [
        (FLOATS.astype(np.float64), {}, TypeError, "not float64. Convert"),
        (FLOATS.astype(">f4"), {}, TypeError, "f4"),
        (FLOATS.astype(np.complex64), {}, TypeError, "channels=2"),
        (FLOATS, {"filter": "cubic"}, ValueError, "not 'cubic'"),
        (FLOATS, {"address": "repeat"}, ValueError, "not 'repeat'"),
        (FLOATS, {"address": ("clamp",)}, ValueError, "a tuple of 2"),
        (FLOATS, {"address": ("clamp", "wrap")}, ValueError, "needs normalized=True"),
        (FLOATS, {"normalized": "no"}, TypeError, "True or False"),
        (FLOATS, {"channels": 3}, ValueError, "1, 2 or 4"),
        (FLOATS, {"channels": 2}, ValueError, r"not the shape \(3, 4\)"),
        (FLOATS[0], {"channels": 4}, ValueError, "1, 2 or 3 axes"),
        (FLOATS, {"scaled": True}, ValueError, "8 or 16 bits"),
        (FLOATS.astype(np.uint8), {"filter": "linear"}, ValueError, "or pass scaled=True"),
        (FLOATS.astype(np.int32), {"filter": "linear"}, ValueError, "convert the array$"),
        (of_shape(), {}, ValueError, "1, 2 or 3 axes"),
        (of_shape(2, 2, 2, 2), {}, ValueError, "1, 2 or 3 axes"),
        (of_shape(3, 0), {}, ValueError, "from 1"),
        (of_shape(131073), {"filter": "linear"}, ValueError, "131072"),
        (of_shape(65537, 1), {}, ValueError, "65536"),
        (of_shape(1, 1, 16385), {}, ValueError, "16384"),
        (of_shape(2**28 + 1), {}, ValueError, str(2**28)),
    ],
)
def test_what_the_hardware_cannot_do_is_refused(array, settings, error, message):
    with pytest.raises(error, match=message):
        unigpu.device("cpu").texture(array, **settings)


MISREADINGS = """
#include <hip/hip_runtime.h>
__global__ void misread(hipTextureObject_t t, int how, float* out) {
    if (how == 0) *out = tex1D<float>(t, 0);
    if (how == 1) *out = tex2D<int>(t, 0, 0);
    if (how == 2) *out = tex2D<float2>(t, 0, 0).y;
}"""


@pytest.mark.parametrize(
    ("array", "how", "message"),
    [
        (FLOATS, 0, "as many axes"),
        (FLOATS, 1, "read as float just if"),
        (np.zeros(4, np.uint8), 0, "read as float just if"),
        (FLOATS, 2, "the channels that are read"),
        (of_shape(131073), 0, "use tex1Dfetch"),
        (None, 0, "is not 0"),
    ],
)
def test_a_read_that_would_give_meaningless_bits_is_a_fault(array, how, message):
    device = unigpu.device("cpu")
    texture, out = 0 if array is None else device.texture(array), device.zeros(1, np.float32)
    device.compile(MISREADINGS)["misread"](texture, how, out, grid=1, block=1)
    with pytest.raises(unigpu.KernelError, match=message):
        device.synchronize()


def test_another_devices_texture_is_refused():
    device, other = unigpu.device("cpu"), unigpu.device("cpu+warp64")
    with pytest.raises(TypeError, match=r"a texture of cpu:0\+warp64"):
        device.compile(MISREADINGS)["misread"](other.texture(FLOATS), 0, None, grid=1, block=1)


def test_a_files_own_tex2d_wins():
    device = unigpu.device("cpu")
    module = device.compile("""
        #ifndef UNIGPU_CUDA
        template <class T> __device__ T tex2D(cudaTextureObject_t t, float x, float y) { return y; }
        #endif
        __global__ void own(float* out) { *out = tex2D<float>(0, 1, 7); }""")
    out = device.zeros(1, np.float32)
    module["own"](out, grid=1, block=1)
    assert out.item() == 7


@pytest.fixture
def unit(monkeypatch):
    """Gives the cpu's driver textures whose handle is the address of their texels."""
    device, live, refusals = unigpu.device("cpu"), {}, []
    driver = device._context.driver

    def create(texture_format):
        if refusals:
            raise refusals.pop()
        nbytes = 4 * int(np.prod(texture_format.extent))
        address = driver.allocate(nbytes, "device")
        live[address] = nbytes
        return address

    def destroy(texture):
        del live[texture]
        driver.free(texture, "device")

    def fill(texture, source, stream):
        driver.copy(texture, source, live[texture], stream)

    for name, method in {"create": create, "fill": fill, "destroy": destroy}.items():
        monkeypatch.setattr(driver, f"{name}_texture", method, raising=False)
    source = "__global__ void k(cudaTextureObject_t t, float* o) { *o = ((float*)t)[5]; }"
    yield types.SimpleNamespace(
        device=device, live=live, refusals=refusals, sixth=device.compile(source)["k"]
    )
    gc.collect()
    device.synchronize()
    assert not live


def test_a_units_texture_outlasts_its_copy_and_its_reader(unit):
    device, data = unit.device, pattern((4, 3), np.float32)
    stream, out, array = device.create_stream(), device.zeros(1, np.float32), device.asarray(data)
    array.T.copy()
    device.synchronize()
    with Latch(stream):
        device.texture(array, stream=stream)
        unit.sixth(device.texture(array.T, stream=stream), out, grid=1, block=1, stream=stream)
        device.texture(array, stream=stream)
        assert len(unit.live) == 3
    assert out.item() == data.T.flat[5]


def test_a_units_dropped_textures_do_not_pile_up(unit):
    out = unit.device.zeros(1, np.float32)
    for value in range(10):
        unit.sixth(unit.device.texture(np.full(6, value, np.float32)), out, grid=1, block=1)
        assert (out.item(), len(unit.live)) == (value, 1)


def test_a_unit_that_is_out_of_memory_is_asked_once_more(unit):
    unit.refusals.append(unigpu.OutOfMemoryError("full"))
    assert unit.device.texture(FLOATS).shape == (3, 4)
    unit.refusals += [unigpu.OutOfMemoryError("full")] * 2
    with pytest.raises(unigpu.OutOfMemoryError):
        unit.device.texture(FLOATS)


def cuda_calls(shape, dtype, failing="", **settings):
    """The calls that a texture's life makes of NVIDIA's driver, with the bindings' real structs."""
    from cuda.bindings import driver as bindings

    calls = {}
    results = {"Array3DCreate": bindings.CUarray(64), "MemAlloc": 512, "TexObjectCreate": 7}

    def call(name, *arguments):
        if name == failing:
            raise unigpu.OutOfMemoryError(name)
        calls[name] = arguments
        return results.get(name)

    texture_format = checked_format(shape, np.dtype(dtype), **DEFAULTS | settings)
    textures = CudaTextures(types.SimpleNamespace(call=call, release=call), bindings)
    try:
        calls["handle"] = handle = textures.create(texture_format)
        textures.fill(handle, 4096, 1)
        textures.destroy(handle)
    except unigpu.OutOfMemoryError:
        pass
    return calls


def test_nvidias_driver_is_told_of_an_array_with_x_first():
    settings = {"address": ("mirror", "border"), "normalized": True, "channels": 2}
    calls = cuda_calls((5, 9, 2), "int16", **settings)
    (array,), (_, sampling, _) = calls["Array3DCreate"], calls["TexObjectCreate"]
    assert (array.Width, array.Height, array.Depth, array.NumChannels) == (9, 5, 0, 2)
    assert array.Format.name == "CU_AD_FORMAT_SIGNED_INT16"
    modes = [mode.name.rpartition("_")[2] for mode in sampling.addressMode]
    assert (modes, sampling.flags) == (["BORDER", "MIRROR", "CLAMP"], 1 | 2)
    copy, _ = calls["Memcpy3DAsync"]
    assert (copy.WidthInBytes, copy.Height, copy.Depth, int(copy.srcDevice)) == (36, 5, 1, 4096)
    assert int(copy.dstArray) == int(calls["ArrayDestroy"][0]) == 64


def test_nvidias_driver_is_given_linear_memory_for_a_long_texture():
    calls = cuda_calls((200_000,), "float16")
    resource, sampling, _ = calls["TexObjectCreate"]
    linear = resource.res.linear
    assert (int(linear.devPtr), linear.sizeInBytes, sampling.flags) == (512, 400_000, 0)
    assert (calls["MemcpyAsync"], calls["MemFree"]) == ((512, 4096, 400_000, 1), (512,))


@pytest.mark.parametrize(("filter", "mark"), [("nearest", 61), ("linear", 62)])
def test_nvidias_driver_is_given_both_kinds_of_memory_for_a_short_1d_texture(filter, mark):
    calls = cuda_calls((9,), "float32", filter=filter)
    assert calls["handle"] == 1 << mark | 7 << 32 | 7
    assert {"MemcpyAsync", "Memcpy3DAsync", "MemFree", "ArrayDestroy"} < set(calls)


def test_nvidias_memory_is_freed_if_a_texture_cannot_be_finished():
    assert list(cuda_calls((4, 4), "uint8", "TexObjectCreate")) == ["Array3DCreate", "ArrayDestroy"]
    made = ["MemAlloc", "TexObjectCreate"]
    assert list(cuda_calls((4,), "uint8", "Array3DCreate")) == [
        *made,
        "TexObjectDestroy",
        "MemFree",
    ]
