"""The same source through NVIDIA's headers and hardware, and through ours, on random inputs."""

import functools
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance import test_device_cub as cub
from unigpu.testing.conformance import test_device_random as random
from unigpu.testing.conformance.support import KERNELS
from unigpu.testing.conformance.test_device_complex import assert_close, from_parts
from unigpu.testing.conformance.test_textures import drawn_reads, read

OUR_CURAND = Path(unigpu.__file__).parent / "include/libraries/nvidia/curand_kernel.h"
FUNCTIONS = ["sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
COMPLEX = f"""
#include <cuda/std/complex>
template <class Part>
__global__ void k(const cuda::std::complex<Part>* in, cuda::std::complex<Part>* out) {{
    auto z = in[threadIdx.x], w = in[blockDim.x - 1 - threadIdx.x];
    out += threadIdx.x;
    {"".join(f"*out = {name}(z), out += blockDim.x; " for name in FUNCTIONS)}
    *out = z * w, out[blockDim.x] = z / w;
}}"""


def require_nvidias(device, header, macro):
    """Without this, our header might be compared with itself."""
    source = f"#include <{header}>\n#ifdef {macro}\n__global__ void nvidias() {{}}\n#endif"
    try:
        device.compile(source)["nvidias"]
    except KeyError:
        pytest.skip(f"NVIDIA's {header} is not installed")


@pytest.fixture(params=["cuda", "cpu"])
def ours(cuda, request):
    """Where our headers run."""
    return cuda if request.param == "cuda" else unigpu.device("cpu")


@pytest.mark.parametrize("generator", list(random.STATE))
def test_random_numbers(cuda, ours, generator, monkeypatch):
    require_nvidias(cuda, "curand_kernel.h", "CURAND_KERNEL_H_")
    starts, steps = random.random_walks(generator)
    wanted, wanted_states = random.walk(cuda, generator, steps, starts=starts)
    module = ours.compile(
        KERNELS / "random.cu",
        kernels=list(random.WALK.values()),
        headers={"curand_kernel.h": OUR_CURAND.read_text()},
    )
    monkeypatch.setattr(random, "module_for", lambda _: module)
    got, states = random.walk(ours, generator, steps, starts=starts)
    digest = functools.partial(random.digest_of, generator, steps)
    assert digest(got, states) == digest(wanted, wanted_states)
    is_double = np.array(["double" in call for call in random.CALLS])[steps["call"]]
    for chosen, error in ((is_double, 1e-13), (~is_double, 1e-5)):
        np.testing.assert_allclose(got[chosen], wanted[chosen], rtol=error, atol=error)


def cub_answers(device, module, seed):
    """Only the places that CUB defines."""
    run, rng = functools.partial(cub.launch, device, module), np.random.default_rng(seed)
    x, initial, valid = cub.words(1024, seed), rng.integers(2**32) | 1 << 16, rng.integers(1, 106)
    keys, order = rng.normal(0, 3, 210).round(1).astype(np.float32), device.empty(210, np.int32)
    places = device.asarray(rng.permutation(1024), np.int32)
    warps = run("warps<8>", x, (13, 128), valid % 8 + 1, initial, block=(16, 8))
    return [
        *(warps[:3, ::8], warps[5:]),
        run("reductions<5, 7, 3>", x, (4, 105), valid, block=cub.BLOCK)[:, 0],
        run("scans<5, 7, 3>", x, (10, 105), initial, block=cub.BLOCK),
        run("tiles<48, 2, 2, 0, 1, 2, 3, 4, 5>", x, (6, 2, 192), valid, block=(48, 2)),
        run("exchanges<128, 8, false>", x, (4, 1024), places, 3 * valid, block=128),
        run("differences<70>", x, (2, 210), valid, initial, block=70),
        run("sorts<float, 35, 2, 3>", keys, 210, order, 0, 32, block=(35, 2)).view(np.uint32),
        order.to_numpy(),
    ]


def test_cub(cuda, ours):
    require_nvidias(cuda, "cub/cub.cuh", "CUB_NAMESPACE_BEGIN")
    module = ours.compile(KERNELS / "cub.cuh", kernels=cub.INSTANCES, defines={"AS_HIPCUB": 1})
    for seed in range(20):
        wanted = cub_answers(cuda, cub.compile_cub(cuda), seed)
        np.testing.assert_equal(cub_answers(ours, module, seed), wanted)


@pytest.mark.parametrize(("part", "dtype"), [("float", np.complex64), ("double", np.complex128)])
def test_complex_functions(cuda, part, dtype):
    """On ordinary numbers. The conformance suite has the hard ones, against a wider type."""
    require_nvidias(cuda, "cuda/std/complex", "CCCL_VERSION")
    z = from_parts(*np.random.default_rng(0).uniform(-8, 8, (2, 256)), dtype)

    def answers(device):
        out = device.empty((len(FUNCTIONS) + 2, z.size), dtype)
        kernel = device.compile(COMPLEX, kernels=[f"k<{part}>"])[f"k<{part}>"]
        kernel(device.asarray(z), out, grid=1, block=z.size)
        return out.to_numpy()

    names = [*FUNCTIONS, "product", "quotient"]
    for name, got, wanted in zip(names, answers(unigpu.device("cpu")), answers(cuda), strict=True):
        assert_close(name, z, got, wanted, by_part=False, tolerance=64)


@pytest.mark.parametrize("seed", range(1, 11))
def test_textures(cuda, seed):
    computed = drawn_reads(unigpu.device("cpu"), seed, 3000)
    for (name, got, unit), (_, wanted, _) in zip(
        computed, drawn_reads(cuda, seed, 3000), strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=unit, err_msg=name)


def test_a_1d_texture_is_both_fetched_and_sampled(cuda):
    texels = np.float32([3, 5, 8, 13])
    for settings, scale in [({}, 1), ({"filter": "linear"}, 1), ({"normalized": True}, 4)]:
        texture = cuda.texture(texels, **settings)
        assert read(texture, np.arange(5)).ravel().tolist() == [*texels, 0]
        centres = (np.arange(5)[:, None] + 0.5) / scale
        assert read(texture, centres).ravel().tolist() == [*texels, 13]


@pytest.mark.parametrize(
    ("call", "settings"), [("tex1Dfetch", {}), ("tex1D", {"filter": "linear"})]
)
def test_code_compiled_elsewhere_reads_a_1d_texture(cuda, call, settings):
    source = f"""
    #undef {call}
    __global__ void k(cudaTextureObject_t t, float* out) {{ *out = {call}<float>(t, 1.5f); }}"""
    out, texture = cuda.zeros(1, np.float32), cuda.texture(np.float32([3, 5, 8]), **settings)
    cuda.compile(source)["k"](texture, out, grid=1, block=1)
    assert out.item() == 5
