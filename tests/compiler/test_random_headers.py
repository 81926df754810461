"""What the headers of cuRAND and hipRAND accept and refuse, beyond the conformance suite."""

import string

import numpy as np
import pytest

import unigpu
from unigpu._compiler.source import shipped
from unigpu.testing.conformance.support import KERNELS

DRAWS = """
#include <hiprand_kernel.h>

template <class State>
__global__ void draws(double* out) {
  State state;
  hiprand_init(7, threadIdx.x, 1000, &state);
  out += 4 * threadIdx.x;
  out[0] = hiprand_uniform(&state);
  out[1] = hiprand_uniform_double(&state);
  out[2] = hiprand_normal(&state);
  out[3] = hiprand_log_normal_double(&state, 0.3, 0.7);
}
"""
XORWOW, PHILOX = "draws<hiprandState>", "draws<hiprandStatePhilox4_32_10_t>"


def drawn(module, name):
    out = module.device.empty((256, 4), np.float64)
    module[name](out, grid=1, block=256)
    return out.to_numpy()


def test_no_warning_and_no_state_with_the_users_short_macros(target):
    ours = (shipped.LIBRARY_STAND_INS / "curand_kernel.h").read_text()
    binary = unigpu.compile(
        KERNELS / "random.cu",
        target=target,
        kernels=["walk<hiprandState>"],
        headers={"curand_kernel.h": ours},  # Even where NVIDIA's is installed.
        defines=dict.fromkeys(string.ascii_uppercase, "float"),
        options=["-std=c++20"],
    )
    assert binary.log == ""
    assert not binary._catalog.has_state


def test_fusing_changes_no_bit(cpu):
    fused = cpu.compile(DRAWS, kernels=[XORWOW])
    unfused = cpu.compile(DRAWS, kernels=[XORWOW], options=["--fmad=false"])
    np.testing.assert_array_equal(drawn(fused, XORWOW), drawn(unfused, XORWOW))


def test_the_table_of_jumps_forbids_no_late_instance(cpu):
    module = cpu.compile(DRAWS, kernels=[XORWOW])
    assert (drawn(module, PHILOX) != drawn(module, XORWOW)).all()


def test_source_may_define_curands_names_by_hiprands(cpu, value_of):
    source = """
        #include <hiprand/hiprand_kernel.h>
        typedef hiprandState curandState;
        #define curand_init hiprand_init
        __device__ float curand_uniform(curandState* state) { return hiprand_uniform(state); }

        __global__ void k(float* out) {
          curandState state;
          curand_init(1234, 0, 2, &state);
          *out = curand_uniform(&state);
        }"""
    assert value_of(cpu.compile(source), dtype=np.float32) == np.float32(0.870710075)


@pytest.mark.parametrize(
    ("parameters", "body", "message"),
    [
        ("", "curandStateMRG32k3a state; curand_init(1, 2, 3, &state)", "MRG32k3a"),
        ("hiprandStateMtgp32_t* state", "hiprand_normal(state)", "MTGP32"),
        ("curandState* state", "curand_poisson(state, 4)", "Poisson"),
    ],
)
def test_a_refusal_names_its_cause(parameters, body, message):
    source = f"#include <hiprand_kernel.h>\n__global__ void k({parameters}) {{ {body}; }}"
    with pytest.raises(unigpu.CompileError, match=f"unigpu: .*{message}"):
        unigpu.compile(source, target="cpu")


def test_host_code_may_use_the_rest_of_the_library(cpu, value_of):
    source = """
        #include <curand.h>
        #include <curand_kernel.h>

        __global__ void k(unsigned* out) {
          curandState state;
          curand_init(1234, 0, 0, &state);
          *out = curand(&state);
        }

        int main() {
          curandGenerator_t generator;
          curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_MRG32K3A);
          return sizeof(curandStateMRG32k3a);
        }"""
    assert value_of(cpu.compile(source), dtype=np.uint32) == 624778773
