"""`cupy.cuda.texture`, as CuPy has it."""

import cupy
import numpy as np
import pytest
from cupy.cuda import runtime, texture

MODULE = cupy.RawModule(
    code="""
extern "C" {
__global__ void fetch(cudaTextureObject_t t, float* out) {
    out[threadIdx.x] = tex1Dfetch<float>(t, threadIdx.x);
}
__global__ void fetch_from_table(const cudaTextureObject_t* t, float* out) {
    out[threadIdx.x] = tex1Dfetch<float>(*t, threadIdx.x);
}
__global__ void at2(cudaTextureObject_t t, float* out, float x, float y) {
    *out = tex2D<float>(t, x, y);
}
__global__ void at3(cudaTextureObject_t t, float* out, float x, float y, float z) {
    *out = tex3D<float2>(t, x, y, z).y;
}
__global__ void negate(float* x) { x[threadIdx.x] *= -1; }
}"""
)
FLOAT = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
CLAMP, BORDER = runtime.cudaAddressModeClamp, runtime.cudaAddressModeBorder
WRAP, LINEAR = runtime.cudaAddressModeWrap, runtime.cudaFilterModeLinear
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


def over(array, *settings, **keywords):
    resource = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array)
    return texture.TextureObject(resource, texture.TextureDescriptor(*settings, **keywords))


def sample(handle, *place):
    out = cupy.zeros(1, np.float32)
    MODULE.get_function(f"at{len(place)}")((1,), (1,), (handle, out, *np.float32(place)))
    return out.item()


def filled(data, channels=FLOAT):
    array = texture.CUDAarray(channels, *data.shape[::-1])
    array.copy_from(data)
    return array


@pytest.mark.parametrize(
    ("settings", "place", "expected"),
    [
        ({"addressModes": (CLAMP, CLAMP)}, (2.5, 1.5), 6),
        ({"addressModes": (CLAMP, BORDER)}, (9, 1.5), 7),
        ({"addressModes": (CLAMP, BORDER)}, (2.5, 9), 0),
        ({"addressModes": (CLAMP, CLAMP), "filterMode": LINEAR}, (1, 1.75), 5.5),
        ({"addressModes": (WRAP, WRAP), "normalizedCoords": 1}, (1.3, 0.5), 5),
        ({}, (5.5, 1.5), 7),
    ],
)
def test_a_cuda_array_is_sampled(settings, place, expected):
    assert sample(over(filled(GRID), **settings), *place) == expected


def test_channels_are_interleaved_in_a_volume():
    pairs = texture.ChannelFormatDescriptor(32, 32, 0, 0, runtime.cudaChannelFormatKindFloat)
    data, array = cupy.arange(48, dtype=np.float32), texture.CUDAarray(pairs, 4, 3, 2)
    array.copy_from(data.reshape(2, 3, 8))
    assert sample(over(array), 2.5, 1.5, 1.5) == 37
    back = np.zeros((2, 3, 8), np.float32)
    array.copy_to(back)
    assert back.ravel().tolist() == data.tolist()


def test_bytes_are_read_as_fractions():
    byte = texture.ChannelFormatDescriptor(8, 0, 0, 0, runtime.cudaChannelFormatKindUnsigned)
    scaled = over(filled(np.uint8([[0, 255]]), byte), readMode=runtime.cudaReadModeNormalizedFloat)
    assert sample(scaled, 1.5, 0.5) == 1
    with pytest.raises(runtime.CUDARuntimeError):
        over(filled(np.uint8([[0, 255]]), byte), filterMode=LINEAR)


def test_a_texture_sees_later_copies_into_its_array():
    array = texture.CUDAarray(FLOAT, 4, 3)
    handle = over(array)
    for scale in (1, 2):
        array.copy_from(cupy.asarray(GRID * scale))
        assert sample(handle, 2.5, 1.5) == sample(handle.ptr, 2.5, 1.5) == 6 * scale


@pytest.mark.parametrize("name", ["fetch", "fetch_from_table"])
def test_a_texture_sees_later_writes_to_linear_memory(name):
    x, out = cupy.arange(4, dtype=np.float32), cupy.zeros((2, 4), np.float32)
    resource = texture.ResourceDescriptor(
        runtime.cudaResourceTypeLinear, arr=x, chDesc=FLOAT, sizeInBytes=x.nbytes
    )
    handle = texture.TextureObject(resource, texture.TextureDescriptor())
    argument = handle if name == "fetch" else cupy.array([handle.ptr], np.uint64)
    first, second = out
    x += 1
    MODULE.get_function(name)((1,), (4,), (argument, first))
    MODULE.get_function("negate")((1,), (4,), (x,))
    MODULE.get_function(name)((1,), (4,), (argument, second))
    assert out.tolist() == [[1, 2, 3, 4], [-1, -2, -3, -4]]


def test_a_texture_may_be_dropped_while_a_kernel_has_its_number():
    out = cupy.zeros(9, np.float32)
    for place, scale in zip(out, range(9), strict=True):
        handle = over(filled(GRID * scale))
        MODULE.get_function("at2")((1,), (1,), (handle.ptr, place, *np.float32([1.5, 0.5])))
        del handle
    assert out.tolist() == list(range(9))


def test_pitched_rows():
    x = cupy.arange(24, dtype=np.float32).reshape(3, 8)

    def pitched(pitch):
        resource = texture.ResourceDescriptor(
            runtime.cudaResourceTypePitch2D, None, x, FLOAT, width=5, height=3, pitchInBytes=pitch
        )
        return texture.TextureObject(resource, texture.TextureDescriptor((CLAMP, CLAMP)))

    assert sample(pitched(32), 7.5, 2.5) == 20
    with pytest.raises(runtime.CUDARuntimeError):
        pitched(20)


def test_an_elementwise_kernel_takes_a_texture():
    read = cupy.ElementwiseKernel("U t", "float32 y", "y = tex2D<float>(t, i % 4, i / 4)", "read")
    assert read(over(filled(GRID)), size=12).tolist() == GRID.ravel().tolist()


@pytest.mark.parametrize("data", [GRID.T, GRID.astype(np.int32)])
def test_a_copy_must_fit(data):
    with pytest.raises(ValueError, match="mismatch"):
        texture.CUDAarray(FLOAT, 4, 3).copy_from(data)
