// Philox4x32 with ten rounds, from "Parallel random numbers: as easy as 1, 2, 3" by Salmon, Moraes,
// Dror and Shaw (2011). It scrambles a counter of 128 bits with a key, into four words at a time.
#pragma once

#include <unigpu/random/spare_normals.h>

struct curandStatePhilox4_32_10 {
  uint4 ctr;       // Lowest word first. The upper half is the subsequence.
  uint4 output;    // The scrambled counter.
  uint2 key;       // The seed.
  unsigned STATE;  // How many words of `output` are used up, from 0 to 3.
  int boxmuller_flag;
  int boxmuller_flag_double;
  float boxmuller_extra;
  double boxmuller_extra_double;
};
typedef curandStatePhilox4_32_10 curandStatePhilox4_32_10_t;

// cuRAND does not document this name, but kernels that keep no state call it.
__device__ __forceinline__ uint4 curand_Philox4x32_10(uint4 words, uint2 key) {
  for (int round = 0; round < 10; ++round) {
    unsigned long long first = 0xd2511f53ull * words.x, second = 0xcd9e8d57ull * words.z;
    words = {unsigned(second >> 32) ^ words.y ^ key.x, unsigned(second),
             unsigned(first >> 32) ^ words.w ^ key.y, unsigned(first)};
    key = {key.x + 0x9e3779b9u, key.y + 0xbb67ae85u};
  }
  return words;
}

namespace unigpu {
namespace detail {
namespace rng {

// Adds the two halves of a number to the counter, and renews the output.
__device__ __forceinline__ void philox_advance(curandStatePhilox4_32_10* state,
                                               unsigned long long low, unsigned long long high) {
  uint4 old = state->ctr;
  unsigned long long new_low = low + (old.x | 1ull * old.y << 32);
  unsigned long long new_high = high + (old.z | 1ull * old.w << 32) + (new_low < low);
  state->ctr = {unsigned(new_low), unsigned(new_low >> 32), unsigned(new_high),
                unsigned(new_high >> 32)};
  state->output = curand_Philox4x32_10(state->ctr, state->key);
}

}  // namespace rng
}  // namespace detail
}  // namespace unigpu

// Words are picked by conditions, since a variable index would move the state out of the registers.
__device__ __forceinline__ unsigned curand(curandStatePhilox4_32_10* state) {
  uint4 words = state->output;
  unsigned used = state->STATE;
  state->STATE = (used + 1) % 4;
  if (used == 3) unigpu::detail::rng::philox_advance(state, 1, 0);
  if (used & 2) words = {words.z, words.w, 0, 0};
  return used & 1 ? words.y : words.x;
}

// The same as four calls of curand.
__device__ __forceinline__ uint4 curand4(curandStatePhilox4_32_10* state) {
  uint4 words = state->output;
  unigpu::detail::rng::philox_advance(state, 1, 0);
  uint4 next = state->output;
  if (state->STATE & 2) {
    words = {words.z, words.w, next.x, next.y};
    next.x = next.z;
  }
  if (state->STATE & 1) words = {words.y, words.z, words.w, next.x};
  return words;
}

__device__ __forceinline__ void skipahead(unsigned long long count,
                                          curandStatePhilox4_32_10* state) {
  unsigned used = state->STATE + unsigned(count % 4);
  state->STATE = used % 4;
  unigpu::detail::rng::philox_advance(state, count / 4 + used / 4, 0);
}

__device__ __forceinline__ void skipahead_sequence(unsigned long long count,
                                                   curandStatePhilox4_32_10* state) {
  unigpu::detail::rng::philox_advance(state, 0, count);
}

__device__ __forceinline__ void curand_init(unsigned long long seed, unsigned long long subsequence,
                                            unsigned long long offset,
                                            curandStatePhilox4_32_10* state) {
  state->key = {unsigned(seed), unsigned(seed >> 32)};
  state->ctr = {0, 0, unsigned(subsequence), unsigned(subsequence >> 32)};
  state->STATE = 0;
  unigpu::detail::rng::clear_spares(state);
  skipahead(offset, state);
}
