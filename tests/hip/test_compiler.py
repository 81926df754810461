"""hipRTC and AMD's image formats."""

import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unigpu
from unigpu._compiler.catalog.signature import layout
from unigpu.backend import CompileRequest
from unigpu.backend.elf import Elf
from unigpu.backend.registry import compiler_for
from unigpu.hip import compiler as hip_compiler
from unigpu.hip import isolation

pytestmark = pytest.mark.usefixtures("rocm")

SOURCE = """
struct Pair { double x; char tag; };
struct Empty {};
__device__ int calls;
extern "C" __global__ void scale(char c, Pair p, Empty e, float3 v, float* out, float factor) {
    out[threadIdx.x + blockIdx.x * blockDim.x] *= factor;
}
extern "C" __global__ void store(int* out, int value) { *out = value; }
"""


@pytest.fixture(scope="module")
def binary():
    return unigpu.compile(SOURCE, target="hip:gfx90a")


def bundle(parts, triple="amdgcn-amd-amdhsa-"):
    """What clang-offload-bundler writes: a table of names and places, and then the parts."""
    parts = {"host-x86_64-unknown-linux--": b""} | {
        f"hipv4-{triple}-{target}": image for target, image in parts.items()
    }
    table, body = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(parts)), b""
    for name, image in parts.items():
        table += struct.pack("<QQQ", 4096 + len(body), len(image), len(name)) + name.encode()
        body += image + bytes(-len(image) % 4096)
    return table.ljust(4096, b"\0") + body[: len(body) - -len(image) % 4096]


def inspect(image, architecture="gfx90a"):
    return compiler_for(f"hip:{architecture}").inspect(image)


def test_a_code_object_is_read(binary):
    contents = inspect(binary.image)
    assert contents.kernels["scale"] == ((0, 1), (8, 16), (24, 1), (28, 12), (40, 8), (48, 4))
    assert contents.kernels["scale"] == layout(binary._catalog.kernels["scale"].parameters())
    assert contents.variables["calls"] == 4


@pytest.mark.parametrize(
    "architecture",
    ["gfx9999", "gfx1100:xnack+", "gfx9-generic", "gfx90a:xnack+:xnack-", "gfx90a:nosuch+"],
)
def test_a_target_that_would_crash_hiprtc_is_a_compile_error(architecture):
    with pytest.raises(unigpu.CompileError, match="cannot compile for"):
        unigpu.compile(SOURCE, target=f"hip:{architecture}")


def test_an_image_fits_only_its_processor_and_features(binary):
    assert inspect(binary.image, "gfx90a:sramecc+:xnack-").kernels
    with pytest.raises(unigpu.CompileError, match=r"hip:gfx90a.*hip:gfx942"):
        inspect(binary.image, "gfx942")
    with_xnack = unigpu.compile(SOURCE, target="hip:gfx90a:xnack+").image
    with pytest.raises(unigpu.CompileError, match=r"xnack\+.*xnack-"):
        inspect(with_xnack, "gfx90a:sramecc+:xnack-")


@pytest.mark.parametrize(
    "triple", ["amdgcn-amd-amdhsa", "amdgcn-amd-amdhsa-unknown", "amdgpu9.0a-amd-amdhsa-"]
)
def test_a_bundles_triple_may_be_spelt_in_any_way(binary, triple):
    image = bundle({"gfx90a:xnack-": binary.image}, triple)
    assert inspect(image) == inspect(binary.image)
    with pytest.raises(unigpu.CompileError, match="built for hip:gfx90a:xnack-,"):
        inspect(image, "gfx90a:xnack+")


def test_a_code_object_whose_target_names_no_gpu_is_damaged(binary):
    with pytest.raises(unigpu.CompileError, match="-xyz90a' names no GPU"):
        inspect(binary.image.replace(b"-gfx90a", b"-xyz90a"))


def test_a_bundle_gives_the_devices_own_part(unigpu_device):
    if unigpu_device.backend != "hip":
        pytest.skip("only hip loads bundles")
    own = unigpu_device.target.removeprefix("hip:").partition(":")[0]
    images = {name: unigpu.compile(SOURCE, target=f"hip:{name}").image for name in ("gfx908", own)}
    out = unigpu_device.zeros(1, np.int32)
    unigpu_device.load(bundle(images)).kernel("store", signature="int*, int")(
        out, 7, grid=1, block=1
    )
    assert out.to_numpy()[0] == 7
    with pytest.raises(unigpu.CompileError, match=f"hip:gfx803.*hip:{own}"):
        unigpu_device.load(bundle({"gfx803": images["gfx908"]}))


def test_what_is_not_a_whole_code_object_is_refused(binary):
    for image in (binary.image, bundle({"gfx90a": binary.image})):
        for length in [*range(0, len(image), 53), len(image) - 1]:
            with pytest.raises(unigpu.CompileError):
                inspect(image[:length])
    with pytest.raises(unigpu.CompileError, match="PTX runs only on NVIDIA"):
        inspect(b".version 8.0\n.target sm_80\n")
    with pytest.raises(unigpu.CompileError, match="--no-offload-compress"):
        inspect(b"CCOB" + bytes(100))


@settings(max_examples=300)
@given(data=st.data())
def test_fuzzed_images(binary, mutations, data):
    image = bundle({"gfx90a": binary.image}) if data.draw(st.booleans()) else binary.image
    with contextlib.suppress(unigpu.CompileError):
        assert all(isinstance(name, str) for name in inspect(data.draw(mutations(image))).kernels)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('asm("mov.u32 %0, %%smid;" : "=r"(*(int*)p));', "Inline PTX"),
        ('asm("sqrt.rz.f32 %0, %1;" : "=f"(p[0]) : "f"(p[1]));', "Inline PTX"),
        ("*p = tex2DLod<float>(hipTextureObject_t(), 0.f, 0.f, 0.f);", "mipmaps"),
        ("*p = unmarked();", "must be marked __device__"),
    ],
)
def test_what_hip_cannot_do_is_named(body, message):
    source = f"float unmarked(); __global__ void k(float* p) {{\n{body}\n}}"
    with pytest.raises(unigpu.CompileError, match=rf"(?s)<source>:2.*{message}"):
        unigpu.compile(source, target="hip:gfx90a")


def test_alignas_may_follow_shared_as_in_cuda(unigpu_device):
    source = """
        struct alignas(32) Wide { char bytes[32]; };
        __global__ void offsets(uint64_t* out) {
            __shared__ char first[3];
            __shared__ alignas(64) char second[3];
            __shared__ alignas(Wide) char third[3];
            out[0] = uint64_t(first), out[1] = uint64_t(second), out[2] = uint64_t(third);
        }"""
    out = unigpu_device.empty(3, np.uint64)
    unigpu_device.compile(source)["offsets"](out, grid=1, block=1)
    _, second, third = out.to_numpy().tolist()
    assert (second % 64, third % 32, second == third) == (0, 0, False)


@pytest.mark.parametrize("header", ["elf.h", "gnu/libc-version.h"])
def test_no_header_of_the_system_is_read(header):
    """It would be no part of the cache's key."""
    with pytest.raises(unigpu.CompileError, match=f"'{header}' file not found"):
        unigpu.compile(f"#include <{header}>", target="hip:gfx90a")


def test_fast_math_changes_the_code():
    source = "__global__ void k(float* p) { p[0] = p[1] / p[2]; }"
    exact, fast = (
        unigpu.compile(source, target="hip:gfx90a", options=options).image
        for options in ([], ["--use_fast_math"])
    )
    div_fixup = (
        b"\xde\xd1"  # The opcode of v_div_fixup_f32, which ends a correctly rounded division.
    )
    assert (div_fixup in exact, div_fixup in fast) == (True, False)


def test_fast_math_needs_no_option_that_llvm_17_lacks(monkeypatch):
    real_compile = isolation.compile

    def compile_as_llvm_17(source, *, options, **settings):
        if "-fgpu-approx-transcendentals" in options:
            raise unigpu.CompileError("unknown argument: '-fgpu-approx-transcendentals'")
        return real_compile(source, options=options, **settings)

    monkeypatch.setattr(isolation, "compile", compile_as_llvm_17)
    source = "#define __device__ __attribute__((device))\n__attribute__((global)) void k() {}"
    request = CompileRequest(source, kernels=("k",), fast_math=True)
    assert compiler_for("hip:gfx90a").compile(request).symbols == {"k": "_Z1kv"}


@pytest.mark.parametrize("function", ["sinf", "cosf", "expf", "logf"])
def test_fast_math_turns_a_function_into_its_intrinsic(function):
    def machine_code(name, *options):
        source = f'extern "C" __global__ void k(float* p) {{ *p = {name}(*p); }}'
        code = Elf(unigpu.compile(source, target="hip:gfx90a", options=options).image)
        return code.symbol_contents(next(s for s in code.symbols(dynamic=True) if s.name == "k"))

    intrinsic = machine_code(f"__{function}", "--use_fast_math")
    assert machine_code(function, "--use_fast_math") == intrinsic != machine_code(function)


def test_a_hiprtc_that_always_adds_its_own_header_is_given_an_empty_one(monkeypatch):
    monkeypatch.setattr(hip_compiler, "_can_omit_builtin_header", lambda: False)
    source = "#define __device__ __attribute__((device))\n"
    source += "struct __half {}; struct float4 {}; __attribute__((global)) void k() {}"
    result = compiler_for("hip:gfx90a").compile(CompileRequest(source, kernels=("k",)))
    assert result.symbols == {"k": "_Z1kv"}
