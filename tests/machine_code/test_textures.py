"""What a read of a texture costs on AMD, where the header samples ordinary memory."""

import pytest
from amd_code import ARCHITECTURES, kernels_of

import unigpu

SOURCE = """
__global__ void project(hipTextureObject_t texture, float* rays, int steps) {
    float sum = 0;
    for (int i = 0; i < steps; ++i) sum += tex3D<float>(texture, rays[i], i, threadIdx.x);
    rays[threadIdx.x] = sum;
}"""


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_read_needs_no_texture_unit_and_stays_in_registers(architecture):
    binary = unigpu.compile("#include <hip/hip_runtime.h>" + SOURCE, target=f"hip:{architecture}")
    kernel = kernels_of(binary)["project"]
    assert len(kernel.matching("global_load_(dword|b32) ")) >= 8
    assert not kernel.matching("image_|flat_|s_swappc")
    assert kernel.scratch_bytes == 0
    assert kernel.registers <= 64
