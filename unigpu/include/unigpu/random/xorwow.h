// XORWOW, from Marsaglia's "Xorshift RNGs" (2003): a shift register of five words, to whose output
// a counter is added. It is cuRAND's default generator.
#pragma once

#include <unigpu/random/spare_normals.h>
#include <unigpu/random/xorwow_jumps.h>

// Unrolled jumps would make every kernel that seeds a state large. g++ does not know this pragma.
#if defined(UNIGPU_CPU)
#define UNIGPU_KEEP_LOOP
#else
#define UNIGPU_KEEP_LOOP _Pragma("unroll 1")
#endif

struct curandStateXORWOW {
  unsigned d;     // The counter.
  unsigned v[5];  // The register, oldest word first.
  int boxmuller_flag;
  int boxmuller_flag_double;
  float boxmuller_extra;
  double boxmuller_extra_double;
};
typedef curandStateXORWOW curandStateXORWOW_t;
typedef curandStateXORWOW curandState;
typedef curandStateXORWOW curandState_t;

namespace unigpu {
namespace detail {
namespace rng {

constexpr unsigned xorwow_counter_step = 362437;
constexpr int xorwow_log2_subsequence_length = 67;

__device__ __forceinline__ void xorwow_shift(unsigned (&words)[5]) {
  unsigned oldest = words[0] ^ (words[0] >> 2), newest = words[4];
  for (int i = 0; i < 4; ++i) words[i] = words[i + 1];
  words[4] = oldest ^ (oldest << 1) ^ newest ^ (newest << 4);
}

// Shifts the register 2^exponent times. A shift is linear over GF(2), so the result is the XOR of
// some of the register's next 160 values. The terms of the jump's polynomial say which.
__device__ __forceinline__ void xorwow_jump(unsigned (&words)[5], int exponent) {
  const unsigned* polynomial = xorwow_jump_polynomial(exponent);
  unsigned terms[5], moving[5], sum[5] = {};
  for (int i = 0; i < 5; ++i) {
    terms[i] = polynomial[i];
    moving[i] = words[i];
  }
  // Five shifts replace every word, so in rounds of five the compiler need not move any.
  UNIGPU_KEEP_LOOP
  for (int round = 0; round < 32; ++round) {
    for (unsigned& term : terms) {
      unsigned mask = 0u - (term & 1);
      for (int i = 0; i < 5; ++i) sum[i] ^= moving[i] & mask;
      term >>= 1;
      xorwow_shift(moving);
    }
  }
  for (int i = 0; i < 5; ++i) words[i] = sum[i];
}

// Shifts the register count * 2^exponent times, with a jump for each bit of the count.
__device__ inline void xorwow_jumps(unsigned (&words)[5], unsigned long long count, int exponent) {
  UNIGPU_KEEP_LOOP
  for (; count; count &= count - 1) xorwow_jump(words, exponent + __ffsll(count) - 1);
}

}  // namespace rng
}  // namespace detail
}  // namespace unigpu

__device__ __forceinline__ unsigned curand(curandStateXORWOW* state) {
  unigpu::detail::rng::xorwow_shift(state->v);
  state->d += unigpu::detail::rng::xorwow_counter_step;
  return state->v[4] + state->d;
}

__device__ __forceinline__ void skipahead(unsigned long long count, curandStateXORWOW* state) {
  namespace rng = unigpu::detail::rng;
  constexpr int shortest = rng::xorwow_log2_shortest_jump;
  rng::xorwow_jumps(state->v, count >> shortest, shortest);
  UNIGPU_KEEP_LOOP
  for (unsigned left = count % (1u << shortest); left; --left) rng::xorwow_shift(state->v);
  state->d += unsigned(count) * rng::xorwow_counter_step;
}

// The counter has 32 bits, so a whole subsequence leaves it as it was.
__device__ __forceinline__ void skipahead_sequence(unsigned long long count,
                                                   curandStateXORWOW* state) {
  namespace rng = unigpu::detail::rng;
  rng::xorwow_jumps(state->v, count, rng::xorwow_log2_subsequence_length);
}

__device__ __forceinline__ void curand_init(unsigned long long seed, unsigned long long subsequence,
                                            unsigned long long offset, curandStateXORWOW* state) {
  // The decimal starting values are Marsaglia's. The seed is mixed in as cuRAND does it.
  unsigned low = (unsigned(seed) ^ 0xaad26b49u) * 0x4182bed5u;
  unsigned high = (unsigned(seed >> 32) ^ 0xf7dcefddu) * 0x9a7cab1bu;
  unsigned words[] = {123456789u + low, 362436069u ^ low, 521288629u + high, 88675123u ^ high,
                      5783321u + low};
  for (int i = 0; i < 5; ++i) state->v[i] = words[i];
  state->d = 6615241u + low + high;
  unigpu::detail::rng::clear_spares(state);
  skipahead_sequence(subsequence, state);
  skipahead(offset, state);
}

#undef UNIGPU_KEEP_LOOP
