"""The instructions that the portability header gives a user's kernel on AMD."""

import functools
import itertools
import re

import pytest
from amd_code import ARCHITECTURES, FLOAT_ADDITIONS, kernels_of

import unigpu

# The load leaves no access under way at the fence, which is when LLVM drops its wait.
PUBLISH = "p[threadIdx.x] = 1; if (p[99]) {{ {}; atomicExch(p + 100, 1); }}"
FENCES = {
    "device_fence": PUBLISH.format("__threadfence()"),
    "system_fence": PUBLISH.format("__threadfence_system()"),
}
INTEGER_ATOMICS = ["Min", "Max", "And", "Or", "Xor", "Inc", "Dec"]
BODIES = {
    **FENCES,
    **{name: f"atomic{name}(p + threadIdx.x, p[0])" for name in INTEGER_ATOMICS},
    **{
        f"shared_{name}": f"__shared__ unsigned s[9]; *p = atomic{name}(s + threadIdx.x, p[1])"
        for name in INTEGER_ATOMICS
    },
    "system_max": "atomicMax_system(p + threadIdx.x, p[0])",
    "system_float32": "atomicAdd_system((float*)p + threadIdx.x, 1.0f)",
    "subtract": "atomicSub(p + threadIdx.x, p[0])",
    "poll": "while (atomicAdd(p + threadIdx.x, 0u) == 0) continue",
    "float32": "atomicAdd((float*)p + threadIdx.x, 1.0f)",
    "float64": "atomicAdd((double*)p + threadIdx.x, 1.0)",
    "unsafe_float32": "unsafeAtomicAdd((float*)p + threadIdx.x, 1.0f)",
    "unsafe_float64": "unsafeAtomicAdd((double*)p + threadIdx.x, 1.0)",
    "clock": "*(long long*)p = clock64()",
    "bare_clock": "*(long long*)p = __builtin_readcyclecounter()",
}
SOURCE = "#include <hip/hip_runtime.h>\n" + "".join(
    f"__global__ void {name}_kernel(unsigned* p) {{ {body}; }}\n" for name, body in BODIES.items()
)
PROMISE = "-DUNIGPU_DEVICE_MEMORY_ATOMICS"


@functools.cache
def compiled(architecture, *options):
    kernels = kernels_of(unigpu.compile(SOURCE, target=f"hip:{architecture}", options=options))
    return {name: kernels[f"{name}_kernel"] for name in BODIES}


def atomics(kernel):
    """Those on global memory, without their widths, which each family spells in its own way."""
    names = (line.split()[0] for line in kernel.matching("(global|flat)_atomic_"))
    return {re.sub(r"^\w+?_atomic_u?|_(x2|[bu]32|[bu]64)$", "", name) for name in names}


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx1100"])
def test_only_what_pcie_carries_is_used_on_unknown_memory(architecture):
    kernels = compiled(architecture)
    for name in [*INTEGER_ATOMICS, "float32", "float64"]:
        assert atomics(kernels[name]) == {"cmpswap"}, name
    assert atomics(kernels["subtract"]) == {"add"}
    # LLVM turns an addition of zero into an `or`, and must turn that into something else again.
    assert atomics(kernels["poll"]) <= {"add"}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_systems_scope_uses_only_what_pcie_carries(architecture):
    for name in ("system_max", "system_float32"):
        assert atomics(compiled(architecture, PROMISE)[name]) == {"cmpswap"}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_integer_atomics_are_instructions_wherever_those_work(architecture):
    anywhere = compiled(architecture)
    on_device = anywhere if architecture == "gfx942" else compiled(architecture, PROMISE)
    for name in INTEGER_ATOMICS:
        assert atomics(on_device[name]) == {name.lower()}
        assert anywhere[f"shared_{name}"].matching(f"ds_{name.lower()}_rtn"), name


@pytest.mark.parametrize(("architecture", "dtype"), FLOAT_ADDITIONS)
def test_floats_are_added_by_an_instruction_on_request(architecture, dtype):
    for kernel in (
        compiled(architecture, PROMISE)[f"unsafe_{dtype}"],
        compiled(architecture, PROMISE)[dtype],
        compiled(architecture, "-munsafe-fp-atomics")[dtype],
    ):
        assert atomics(kernel) == {f"add_f{dtype[-2:]}"}


@pytest.mark.parametrize(
    ("architecture", "name"),
    [("gfx90a", "system_fence"), ("gfx942", "device_fence"), ("gfx942", "system_fence")],
)
def test_a_fence_waits_for_its_write_back(architecture, name):
    kernel = compiled(architecture)[name]
    assert kernel.matching("buffer_wbl2")
    assert kernel.awaits_write_backs()


def test_a_fence_waits_for_the_stores_where_nothing_is_written_back():
    for name in ("device_fence", "system_fence"):
        lines = compiled("gfx1100")[name].instructions
        before_flag = itertools.takewhile(lambda line: "atomic_swap" not in line, lines)
        stores_and_waits = [line for line in before_flag if re.search("_store|vscnt", line)]
        assert stores_and_waits[-1] == "s_waitcnt_vscnt null, 0x0"


def test_a_missing_wait_is_noticed():
    kernel = compiled("gfx942")["system_fence"]
    assert not kernel.without("s_waitcnt vmcnt").awaits_write_backs()


def test_the_clock_is_not_the_register_of_20_bits():
    kernels, narrow = compiled("gfx1100"), r"s_getreg.*SHADER_CYCLES"
    assert kernels["bare_clock"].matching(narrow)
    assert not kernels["clock"].matching(narrow)
