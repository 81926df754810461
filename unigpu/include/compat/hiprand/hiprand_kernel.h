// hipRAND's device API is cuRAND's under other names. So it gives NVIDIA's numbers on AMD too,
// which AMD's own library does not.
#pragma once

#include <hip/hip_runtime.h>
#include <curand_kernel.h>

#define UNIGPU_HIPRAND_STATE(suffix) \
  typedef curandState##suffix##_t hiprandState##suffix, hiprandState##suffix##_t;
UNIGPU_HIPRAND_STATE()
UNIGPU_HIPRAND_STATE(XORWOW)
UNIGPU_HIPRAND_STATE(Philox4_32_10)
UNIGPU_HIPRAND_STATE(MRG32k3a)
UNIGPU_HIPRAND_STATE(Mtgp32)
UNIGPU_HIPRAND_STATE(Sobol32)
UNIGPU_HIPRAND_STATE(Sobol64)
UNIGPU_HIPRAND_STATE(ScrambledSobol32)
UNIGPU_HIPRAND_STATE(ScrambledSobol64)
#undef UNIGPU_HIPRAND_STATE

typedef curandDirectionVectors32_t hiprandDirectionVectors32_t;
typedef curandDirectionVectors64_t hiprandDirectionVectors64_t;
typedef curandDiscreteDistribution_t hiprandDiscreteDistribution_t;

// Code for both vendors often defines cuRAND's names in terms of these. With `::`, a call from here
// cannot find such a later overload and call itself for ever.
template <class... Arguments>
__device__ __forceinline__ void hiprand_init(Arguments... arguments) {
  ::curand_init(arguments...);
}
#define UNIGPU_HIPRAND(suffix)                                                              \
  template <class State, class... Parameters>                                               \
  __device__ __forceinline__ auto hiprand##suffix(State* state, Parameters... parameters) { \
    return ::curand##suffix(state, parameters...);                                          \
  }
UNIGPU_HIPRAND()
UNIGPU_HIPRAND(4)
UNIGPU_HIPRAND(_uniform)
UNIGPU_HIPRAND(_uniform4)
UNIGPU_HIPRAND(_uniform_double)
UNIGPU_HIPRAND(_uniform2_double)
UNIGPU_HIPRAND(_uniform4_double)
UNIGPU_HIPRAND(_normal)
UNIGPU_HIPRAND(_normal2)
UNIGPU_HIPRAND(_normal4)
UNIGPU_HIPRAND(_normal_double)
UNIGPU_HIPRAND(_normal2_double)
UNIGPU_HIPRAND(_normal4_double)
UNIGPU_HIPRAND(_log_normal)
UNIGPU_HIPRAND(_log_normal2)
UNIGPU_HIPRAND(_log_normal4)
UNIGPU_HIPRAND(_log_normal_double)
UNIGPU_HIPRAND(_log_normal2_double)
UNIGPU_HIPRAND(_log_normal4_double)
UNIGPU_HIPRAND(_poisson)
UNIGPU_HIPRAND(_poisson4)
UNIGPU_HIPRAND(_discrete)
UNIGPU_HIPRAND(_discrete4)
#undef UNIGPU_HIPRAND

// In hipRAND this is a second name for skipahead_sequence.
template <class State>
__device__ __forceinline__ void skipahead_subsequence(unsigned long long count, State* state) {
  skipahead_sequence(count, state);
}
