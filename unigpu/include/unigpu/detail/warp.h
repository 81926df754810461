// Shuffles, votes and matches, with a mask (CUDA, and HIP since 6.2) and without (HIP, old CUDA).
//
// All of them work within UNIGPU_WARP_SIZE lanes, which may be half of a 64-lane wavefront.
#pragma once

#include <unigpu/detail/lanes.h>

#ifndef UNIGPU_MAY_BE_UNSET
#define UNIGPU_MAY_BE_UNSET
#endif

namespace unigpu {
namespace detail {

// The `value` of the lane `source`, for any type that can be copied as bytes.
template <class T>
__device__ __forceinline__ T exchange(mask_t mask, UNIGPU_MAY_BE_UNSET T value, unsigned source) {
  constexpr int count = (sizeof(T) + sizeof(word_t) - 1) / sizeof(word_t);
  word_t words[count] = {};
  copy_bytes<sizeof(T)>(words, &value);
  for (int i = 0; i < count; ++i) words[i] = exchange_word(mask, words[i], source);
  copy_bytes<sizeof(T)>(&value, words);
  return value;
}

// The lane that each kind of shuffle reads. The warp is cut into segments of `width` lanes, and a
// lane that would read beyond its segment reads itself.
__device__ __forceinline__ unsigned lane_indexed(unsigned index, int width) {
  return (lane_id() & -width) | (index & (width - 1));
}
__device__ __forceinline__ unsigned lane_up(unsigned delta, int width) {
  unsigned lane = lane_id();
  return (lane & (width - 1)) >= delta ? lane - delta : lane;
}
__device__ __forceinline__ unsigned lane_down(unsigned delta, int width) {
  unsigned lane = lane_id();
  return (lane & (width - 1)) + delta < unsigned(width) ? lane + delta : lane;
}
__device__ __forceinline__ unsigned lane_xor(unsigned flipped, int width) {
  unsigned lane = lane_id();
  return (lane ^ flipped) <= (lane | (width - 1)) ? lane ^ flipped : lane;
}

// As on NVIDIA, `operand` is taken modulo the warp size.
template <unsigned (*Source)(unsigned, int), class T>
__device__ __forceinline__ T shuffle(mask_t mask, UNIGPU_MAY_BE_UNSET T value, unsigned operand,
                                     int width) {
  // Without this check, HIP source that hard-codes 64 lanes would get a wrong answer on 32.
  if (width > UNIGPU_WARP_SIZE) {
    fail_assertion("a shuffle's width <= warpSize", __FILE__, __LINE__);
  }
  return exchange(mask, value, Source(operand % UNIGPU_WARP_SIZE, width) % UNIGPU_WARP_SIZE);
}

__device__ __forceinline__ unsigned lowest_lane(mask_t lanes) { return __ffsll(lanes) - 1; }

// Folds the values of any set of lanes, in order, and gives the result to all of them.
template <class T, class Fold>
__device__ __forceinline__ T fold_lanes(mask_t mask, T value, Fold fold) {
  mask_t left = ballot(mask, true);
  T total = exchange(mask, value, lowest_lane(left));
  while (left &= left - 1) total = fold(total, exchange(mask, value, lowest_lane(left)));
  return total;
}

}  // namespace detail
}  // namespace unigpu

// NVRTC declares some of these names and then refuses their use.
#if defined(UNIGPU_CUDA)
#define __shfl unigpu_shfl
#define __shfl_up unigpu_shfl_up
#define __shfl_down unigpu_shfl_down
#define __shfl_xor unigpu_shfl_xor
#define __ballot unigpu_ballot
#define __any unigpu_any
#define __all unigpu_all
#endif

// The functions without a mask involve the lanes that reach the call together.
#define UNIGPU_MASKLESS_SHUFFLE(name, source)                                               \
  template <class T>                                                                        \
  __device__ __forceinline__ T name(UNIGPU_MAY_BE_UNSET T value, unsigned operand,          \
                                    int width = warpSize, unigpu::detail::Site site = {}) { \
    using namespace unigpu::detail;                                                         \
    return shuffle<source>(active_lanes(site), value, operand, width);                      \
  }
UNIGPU_MASKLESS_SHUFFLE(__shfl, lane_indexed)
UNIGPU_MASKLESS_SHUFFLE(__shfl_up, lane_up)
UNIGPU_MASKLESS_SHUFFLE(__shfl_down, lane_down)
UNIGPU_MASKLESS_SHUFFLE(__shfl_xor, lane_xor)
#undef UNIGPU_MASKLESS_SHUFFLE

__device__ __forceinline__
    unigpu::detail::lanes_t<uint64_t> __ballot(int vote, unigpu::detail::Site site = {}) {
  using namespace unigpu::detail;
  return Lanes(ballot(active_lanes(site), vote));
}
__device__ __forceinline__ int __any(int vote, unigpu::detail::Site site = {}) {
  return __ballot(vote, site) != 0u;
}
__device__ __forceinline__ int __all(int vote, unigpu::detail::Site site = {}) {
  return !__any(!vote, site);
}

#if !defined(UNIGPU_CUDA)
#include <unigpu/detail/warp_sync.h>
#else
// HIP's form of the ballot, whose result may be shifted by 32.
template <class Mask>
__device__ __forceinline__ unigpu::detail::enable_if_t<sizeof(Mask) == 8, uint64_t> __ballot_sync(
    Mask mask, int vote) {
  return __ballot_sync(unsigned(mask), vote);
}
#endif
