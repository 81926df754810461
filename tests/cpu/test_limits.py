"""What a GPU refuses is a warning on cpu, and a finding under cpu+check."""

import functools
import warnings

import numpy as np
import pytest

import unigpu

SOURCE = """
template <int A, int B> struct Sum { static constexpr unsigned long value = A + B; };
template <int Half>
__global__ void __launch_bounds__(Sum<Half, Half>::value, 2) bounded(int* out) { *out = 1; }
template <int Count> __global__ void fixed(int* out) {
    __shared__ int slots[Count];
    slots[*out] = 1;
    __syncthreads();
    *out = slots[0];
}
template <int Count> struct Table { int entries[Count]; };
template <int Count> __global__ void large(int* out, Table<Count> table) { *out = 1; }
__constant__ char most[CONSTANT - 100], rest[100];
__device__ char elsewhere[100000];
"""
NAMES = ["bounded<64>", "fixed<12288>", "fixed<12289>", "large<1022>", "large<1023>"]
# The kernel, the block, the dynamic shared bytes and the refusal.
CASES = [
    ("bounded<64>", (16, 8), 0, None),
    ("bounded<64>", (43, 3), 0, "129 threads, but its __launch_bounds__ allow 128"),
    ("fixed<12288>", 1, 16384, None),
    ("fixed<12288>", 1, 16385, "65537 bytes of shared memory, and AMD's limit"),
    ("fixed<12289>", 1, 0, "49156 bytes of static shared memory"),
    ("large<1022>", 1, 0, None),
    ("large<1023>", 1, 0, "parameters take 4100 bytes"),
]


@functools.cache
def module_for(spec, constant_bytes=65536):
    return unigpu.device(spec).compile(SOURCE, kernels=NAMES, defines={"CONSTANT": constant_bytes})


def refusals(module, name, **shape):
    out = module.device.zeros(1, np.int32)
    table = np.zeros(1, [("entries", "i4", int(name[6:-1]))])[0] if "large" in name else None
    arguments = [out] if table is None else [out, table]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module[name](*arguments, grid=1, **shape)
    assert all((w.category, w.filename) == (unigpu.PortabilityWarning, __file__) for w in caught)
    messages = [str(warning.message) for warning in caught]
    try:
        module.device.synchronize()
    except unigpu.CheckError as error:
        assert not messages
        messages = [finding.message for finding in error.findings if finding.kind == "limit"]
    assert out.item() == 1
    return messages


@pytest.mark.parametrize("spec", ["cpu+warp64", "cpu+check+warp64"])
def test_each_limit_is_exact_and_the_kernel_still_runs(spec):
    # Twice, since a launch that passes lets later ones skip the review.
    for name, block, shared_bytes, refusal in CASES * 2:
        messages = refusals(module_for(spec), name, block=block, shared_bytes=shared_bytes)
        assert [refusal in message for message in messages] == [True] * bool(refusal), name


def test_constant_memory_counts_for_the_whole_module_and_shared_memory_only_at_64_lanes():
    (message,) = refusals(module_for("cpu", 65537), "fixed<12288>", block=1, shared_bytes=99999)
    assert "65537 bytes of __constant__ variables" in message
    assert "AMD" not in message


def test_a_kernel_tells_its_bound():
    module = module_for("cpu+warp64")
    limits = [module[name].attributes.max_threads_per_block for name in NAMES[:2]]
    assert limits == [128, 1024]


def test_a_limit_can_be_allowed(monkeypatch):
    monkeypatch.setenv("UNIGPU_CHECK_ALLOW", "limit@<source>:4")
    assert not refusals(module_for("cpu+check+warp64"), "bounded<64>", block=256)


def test_parts_with_the_same_bounded_template_link():
    source = "template <int N> __global__ void __launch_bounds__(N) k() {}\n// "
    parts = [
        unigpu.compile(source + part, target="cpu", kernels=["k<96>"], relocatable=True)
        for part in "ab"
    ]
    kernel = unigpu.device("cpu").load(unigpu.link(parts))["k<96>"]
    assert kernel.attributes.max_threads_per_block == 96


@pytest.mark.parametrize(("spec", "lanes"), [("cpu", 32), ("cpu+warp64", 64)])
def test_amds_macro_tells_the_lanes(spec, lanes):
    device = unigpu.device(spec)
    source = "#ifdef __GFX9__\n#define N 64\n#else\n#define N 32\n#endif\n"
    out = device.zeros(1, np.int32)
    device.compile(source + "__global__ void k(int* out) { *out = N; }")["k"](out, grid=1, block=1)
    assert out.item() == lanes
