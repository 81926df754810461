"""Warp sizes, and what the message says when a backend lacks a feature."""

import warnings

import numpy as np
import pytest

import unigpu

WIDE = "cpu+warp64"
SHUFFLE = "__global__ void k(int* p) { *p = __shfl_sync(MASK, *p, 0); }"


@pytest.fixture(autouse=True)
def _warnings_are_errors():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


def test_the_warning_points_at_the_caller_from_the_cache_too():
    for _ in range(2):
        with pytest.warns(unigpu.PortabilityWarning, match="warp_size=32") as caught:
            module = unigpu.device(WIDE).compile(SHUFFLE, defines={"MASK": "unsigned(p[1])"})
        assert (caught[0].filename, module.warp_size) == (__file__, 32)


@pytest.mark.parametrize(
    ("source", "options", "warp_size"),
    [
        (SHUFFLE, {"defines": {"MASK": "0xffffffff"}, "warp_size": 32}, 32),
        (SHUFFLE, {"defines": {"MASK": "~0ull"}}, 64),
        (
            "#if UNIGPU_WARP_SIZE == 32\n#define MASK 0xffffffff\n#else\n"
            "#define MASK ~0ull\n#endif\n" + SHUFFLE,
            {},
            64,
        ),
    ],
    ids=["asked for", "wide mask", "mask chosen by the source"],
)
def test_source_that_needs_no_adapting_gives_no_warning(source, options, warp_size):
    assert unigpu.device(WIDE).compile(source, **options).warp_size == warp_size


def test_a_late_instance_keeps_the_modules_warp_size():
    device = unigpu.device(WIDE)
    source = "template <class T> __global__ void k(T* p) { *p = __shfl_sync(MASK, *p, 0); }"
    with pytest.warns(unigpu.PortabilityWarning):
        evident = device.compile(source, defines={"MASK": "0xffffffff"})
    assert (evident.warp_size, evident["k<int>"].name) == (32, "k<int>")
    hidden = device.compile(source, defines={"MASK": "~T(0)"})
    with pytest.raises(unigpu.CompileError, match="warp_size=32"):
        hidden["k<unsigned>"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('asm("mov.u32 %0, %%smid;" : "=r"(*(int*)p));', "`mov.u32 %0, %smid` has no trans"),
        ('asm("add.rz.f32 %0, %1, %1;" : "=f"(p[0]) : "f"(p[1]));', "`add.rz.f32 .* has no trans"),
        ('asm("addc.u32 %0, %0, 1;" : "+r"(*(int*)p));', "a carry stays within it"),
        ('asm("mov.u64 %0, 1;" : "=r"(*(int*)p));', "`mov.u64 %0, 1` has no translation"),
        ('asm("mov.u32 %0, 1;" : "=r"(*p));', "type of an asm operand"),
        ("*p = tex2DLayered<float>(cudaTextureObject_t(), 0.f, 0.f, 0);", "no surfaces.* layers"),
        ("*p = surf2Dread<float>(cudaSurfaceObject_t(), 0, 0);", "no surfaces"),
        ("nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> f;", "Tensor cores"),
        ("k<<<1, 1>>>(p);", "launch the kernels from Python"),
    ],
)
def test_what_a_backend_cannot_do_is_named(body, message):
    with pytest.raises(unigpu.CompileError, match=rf"(?s)<source>:2.*{message}"):
        unigpu.compile(f"__global__ void k(float* p) {{\n{body}\n}}", target="cpu")


def test_ptx_in_a_file_with_host_code_keeps_its_lines_and_asks_for_32_lanes():
    source = """
        #include <vector>
        __global__ void k(int* out) {
            if (out) asm("mov.u32 %0, "
                         "%%laneid;"
                         : "=r"(out[threadIdx.x]));
            else LAST;
        }
        int main() { asm("rdtsc"); k<<<1, 64>>>(std::vector<int>(64).data()); }"""
    device = unigpu.device("cpu+warp64")
    with pytest.warns(unigpu.PortabilityWarning, match="lanes in PTX"):
        kernel = device.compile(source, defines={"LAST": "__vabs2(0)"})["k"]
    kernel(out := device.empty(64, np.int32), grid=1, block=64)
    assert out.to_numpy().tolist() == [*range(32)] * 2
    with pytest.raises(unigpu.CompileError, match=r"<source>:7.*LAST"):
        device.compile(source, warp_size=32)


def test_a_kernel_that_only_a_later_architecture_fills_is_warned_of():
    source = """
        __global__ void idle() {}
        __global__ void k(int* p) {
        #if __CUDA_ARCH__ >= 800
            *p = 1;
        #endif
        }"""
    with pytest.warns(unigpu.PortabilityWarning, match="kernel k does nothing") as caught:
        unigpu.compile(source, target="cpu")
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        unigpu.compile(source, target="cpu", defines={"__CUDA_ARCH__": 800})


def test_nvrtc_takes_designated_initialisers(nvrtc):
    source = "struct S { int a, b; }; __global__ void k(S* p) { *p = S{.a = 1, .b = 2}; }"
    assert list(unigpu.compile(source, target=nvrtc)._catalog.kernels) == ["k"]


@pytest.mark.parametrize("attribute", ["ext_vector_type(4)", "__vector_size__(16)"])
def test_a_vector_type_never_becomes_one_element(nvrtc, attribute):
    source = (
        f"typedef int V __attribute__(({attribute}));\n__global__ void k(V* p) {{ *p = p[1]; }}"
    )
    with pytest.raises(unigpu.CompileError, match=r"<source>:1.*Use float4"):
        unigpu.compile(source, target=nvrtc)
    try:
        (parameter,) = unigpu.compile(source, target="cpu")._catalog.kernels["k"].parameters()
    except unigpu.CompileError as error:
        outcome = str(error)
    else:
        outcome = f"{parameter.element.size} bytes"
    assert "Use float4" in outcome or outcome == "16 bytes"


def test_nvidia_is_not_told_that_it_lacks_inline_ptx(nvrtc):
    with pytest.raises(unigpu.CompileError, match="undeclared") as caught:
        unigpu.compile('__global__ void k() { asm("" :: "r"(undeclared)); }', target=nvrtc)
    assert "Inline PTX" not in str(caught.value)


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        ("cuda", ValueError, "cuda:sm_90"),
        ("cuda:gfx90a", ValueError, "cuda:sm_90"),
        ("cuda:sm_20", unigpu.CompileError, "cuda12"),
        ("cuda:sm_990", unigpu.CompileError, "newer NVRTC"),
        ("cuda:sm_80a", unigpu.CompileError, "sm_80a"),
        ("hip:sm_90", ValueError, "hip:gfx90a"),
    ],
)
def test_an_unknown_target_is_explained(nvrtc, target, error, message):
    with pytest.raises(error, match=message):
        unigpu.compile("", target=target)
