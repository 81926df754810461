// cuRAND's uniform, normal and log-normal numbers. Each takes as many of the generator's words as
// it does in cuRAND, so any mix of calls stays in step with NVIDIA's.
#pragma once

#include <unigpu/random/philox.h>
#include <unigpu/random/spare_normals.h>
#include <unigpu/random/xorwow.h>

#if defined(UNIGPU_CUDA)
// CUDA 13 deprecates double4.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1444
#endif

namespace unigpu {
namespace detail {
namespace rng {

// These two give numbers in (0, 1]. A product with a power of two is exact, so the bits are the
// same whether or not the compiler fuses it with the sum.
__device__ __forceinline__ float uniform(unsigned word) {
  return float(word) * 0x1p-32f + 0x1p-33f;
}
__device__ __forceinline__ double uniform(unsigned low, unsigned high) {
  return double(low ^ (1ull * high << 21)) * 0x1p-53 + 0x1p-54;
}

// The Box-Muller transform. The inexact products in this file are fused by hand, as NVIDIA's
// compiler does by default, so that they do not depend on the compiler either.
__device__ __forceinline__ float2 normal_pair(unsigned for_radius, unsigned for_angle) {
  constexpr float angle_step = 6.2831855f * 0x1p-32f;
  float radius = ::sqrtf(-2 * ::logf(uniform(for_radius))), sine, cosine;
  __sincosf(::fmaf(float(for_angle), angle_step, angle_step / 2), &sine, &cosine);
  return {radius * sine, radius * cosine};
}
__device__ __forceinline__ double2 normal_pair(uint4 words) {
  double radius = ::sqrt(-2 * ::log(uniform(words.x, words.y))), sine, cosine;
  ::sincospi(2 * uniform(words.z, words.w), &sine, &cosine);
  return {radius * sine, radius * cosine};
}

template <class Vector, class Real>
__device__ __forceinline__ Vector log_normal(Vector normal, Real mean, Real deviation) {
  auto one = [=](Real value) { return ::exp(::fma(value, deviation, mean)); };
  if constexpr (vector_traits<Vector>::lanes == 2) {
    return {one(normal.x), one(normal.y)};
  } else {
    return {one(normal.x), one(normal.y), one(normal.z), one(normal.w)};
  }
}

__device__ __forceinline__ uint4 four_words(curandStatePhilox4_32_10* state) {
  return curand4(state);
}
__device__ __forceinline__ uint4 four_words(curandStateXORWOW* state) {
  unsigned first = curand(state), second = curand(state), third = curand(state);
  return {first, second, third, curand(state)};
}

}  // namespace rng
}  // namespace detail
}  // namespace unigpu

// For both generators.

template <class State>
__device__ __forceinline__ float curand_uniform(State* state) {
  return unigpu::detail::rng::uniform(curand(state));
}

__device__ __forceinline__ double curand_uniform_double(curandStateXORWOW* state) {
  unsigned low = curand(state);
  return unigpu::detail::rng::uniform(low, curand(state));
}
// cuRAND gives this one only 32 random bits, unlike its wider forms.
__device__ __forceinline__ double curand_uniform_double(curandStatePhilox4_32_10* state) {
  return (curand(state) + 1.0) * 0x1p-32;
}

template <class State>
__device__ __forceinline__ float2 curand_normal2(State* state) {
  unsigned for_radius = curand(state);
  return unigpu::detail::rng::normal_pair(for_radius, curand(state));
}
template <class State>
__device__ __forceinline__ double2 curand_normal2_double(State* state) {
  return unigpu::detail::rng::normal_pair(unigpu::detail::rng::four_words(state));
}

template <class State>
__device__ __forceinline__ float2 curand_log_normal2(State* state, float mean, float deviation) {
  return unigpu::detail::rng::log_normal(curand_normal2(state), mean, deviation);
}
template <class State>
__device__ __forceinline__ double2 curand_log_normal2_double(State* state, double mean,
                                                             double deviation) {
  return unigpu::detail::rng::log_normal(curand_normal2_double(state), mean, deviation);
}

template <class State>
__device__ __forceinline__ float curand_normal(State* state) {
  return spare_or_new(unigpu::detail::rng::spare_normal, state->boxmuller_flag,
                      state->boxmuller_extra, [=] { return curand_normal2(state); });
}
template <class State>
__device__ __forceinline__ double curand_normal_double(State* state) {
  return spare_or_new(unigpu::detail::rng::spare_normal, state->boxmuller_flag_double,
                      state->boxmuller_extra_double, [=] { return curand_normal2_double(state); });
}

template <class State>
__device__ __forceinline__ float curand_log_normal(State* state, float mean, float deviation) {
  return spare_or_new(unigpu::detail::rng::spare_log_normal, state->boxmuller_flag,
                      state->boxmuller_extra,
                      [=] { return curand_log_normal2(state, mean, deviation); });
}
template <class State>
__device__ __forceinline__ double curand_log_normal_double(State* state, double mean,
                                                           double deviation) {
  return spare_or_new(unigpu::detail::rng::spare_log_normal, state->boxmuller_flag_double,
                      state->boxmuller_extra_double,
                      [=] { return curand_log_normal2_double(state, mean, deviation); });
}

// For Philox alone, as in cuRAND.

__device__ __forceinline__ float4 curand_uniform4(curandStatePhilox4_32_10* state) {
  using unigpu::detail::rng::uniform;
  uint4 words = curand4(state);
  return {uniform(words.x), uniform(words.y), uniform(words.z), uniform(words.w)};
}
__device__ __forceinline__ double2 curand_uniform2_double(curandStatePhilox4_32_10* state) {
  using unigpu::detail::rng::uniform;
  uint4 words = curand4(state);
  return {uniform(words.x, words.y), uniform(words.z, words.w)};
}
__device__ __forceinline__ double4 curand_uniform4_double(curandStatePhilox4_32_10* state) {
  double2 first = curand_uniform2_double(state), second = curand_uniform2_double(state);
  return {first.x, first.y, second.x, second.y};
}

__device__ __forceinline__ float4 curand_normal4(curandStatePhilox4_32_10* state) {
  using unigpu::detail::rng::normal_pair;
  uint4 words = curand4(state);
  float2 first = normal_pair(words.x, words.y), second = normal_pair(words.z, words.w);
  return {first.x, first.y, second.x, second.y};
}
__device__ __forceinline__ double4 curand_normal4_double(curandStatePhilox4_32_10* state) {
  double2 first = curand_normal2_double(state), second = curand_normal2_double(state);
  return {first.x, first.y, second.x, second.y};
}

__device__ __forceinline__ float4 curand_log_normal4(curandStatePhilox4_32_10* state, float mean,
                                                     float deviation) {
  return unigpu::detail::rng::log_normal(curand_normal4(state), mean, deviation);
}
__device__ __forceinline__ double4 curand_log_normal4_double(curandStatePhilox4_32_10* state,
                                                             double mean, double deviation) {
  return unigpu::detail::rng::log_normal(curand_normal4_double(state), mean, deviation);
}

#if defined(UNIGPU_CUDA)
#pragma nv_diagnostic pop
#endif
