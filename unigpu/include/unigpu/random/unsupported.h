// The rest of cuRAND's device API. A kernel that uses it gets a clear error, while host code and
// templates that are never instantiated may still name it.
#pragma once

namespace unigpu {
namespace detail {
namespace rng {

enum class Generator { mrg32k3a, mtgp32 };

// Each generator has a type of its own, since source may overload on them.
template <Generator>
struct UnsupportedState {
  static_assert(sizeof(UnsupportedState*) == 0,
                "unigpu: the generators MRG32k3a and MTGP32 need NVIDIA's curand_kernel.h, "
                "on cuda. XORWOW, Philox4_32_10 and Sobol work on every backend");
};

template <class Result, class State>
__device__ Result unsupported_distribution(State*) {
  static_assert(sizeof(State*) == 0,
                "unigpu: Poisson and discrete distributions need NVIDIA's curand_kernel.h, on "
                "cuda. Uniform, normal and log-normal ones work on every backend");
  return {};
}

}  // namespace rng
}  // namespace detail
}  // namespace unigpu

#define UNIGPU_UNSUPPORTED_STATE(name, generator)                                                \
  typedef unigpu::detail::rng::UnsupportedState<unigpu::detail::rng::Generator::generator> name, \
      name##_t;
UNIGPU_UNSUPPORTED_STATE(curandStateMRG32k3a, mrg32k3a)
UNIGPU_UNSUPPORTED_STATE(curandStateMtgp32, mtgp32)
#undef UNIGPU_UNSUPPORTED_STATE

// Without this, a kernel would fail at its parameters, before it came to the errors above.
typedef struct curandDiscreteDistribution_st* curandDiscreteDistribution_t;

#define UNIGPU_UNSUPPORTED_DRAW(Result, name, Parameter)                 \
  template <class State>                                                 \
  __device__ Result name(State* state, Parameter) {                      \
    return unigpu::detail::rng::unsupported_distribution<Result>(state); \
  }
UNIGPU_UNSUPPORTED_DRAW(unsigned, curand_poisson, double)
UNIGPU_UNSUPPORTED_DRAW(uint4, curand_poisson4, double)
UNIGPU_UNSUPPORTED_DRAW(unsigned, curand_discrete, curandDiscreteDistribution_t)
UNIGPU_UNSUPPORTED_DRAW(uint4, curand_discrete4, curandDiscreteDistribution_t)
#undef UNIGPU_UNSUPPORTED_DRAW
