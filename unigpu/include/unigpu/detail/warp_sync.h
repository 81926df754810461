// The warp functions that take a mask, for the targets that are not NVIDIA's.
#pragma once

__device__ __forceinline__ unigpu::detail::Lanes __activemask(unigpu::detail::Site site = {}) {
  return unigpu::detail::Lanes(unigpu::detail::active_lanes(site));
}

template <class Mask = unigpu::detail::mask_t>
__device__ __forceinline__ void __syncwarp(Mask mask = unigpu::detail::full_mask) {
  unigpu::detail::sync_warp(unigpu::detail::checked_mask(mask));
}

#define UNIGPU_SHUFFLE(name, source)                                                          \
  template <class Mask, class T>                                                              \
  __device__ __forceinline__ T name(Mask mask, UNIGPU_MAY_BE_UNSET T value, unsigned operand, \
                                    int width = warpSize) {                                   \
    using namespace unigpu::detail;                                                           \
    return shuffle<source>(checked_mask(mask), value, operand, width);                        \
  }
UNIGPU_SHUFFLE(__shfl_sync, lane_indexed)
UNIGPU_SHUFFLE(__shfl_up_sync, lane_up)
UNIGPU_SHUFFLE(__shfl_down_sync, lane_down)
UNIGPU_SHUFFLE(__shfl_xor_sync, lane_xor)
#undef UNIGPU_SHUFFLE

template <class Mask>
__device__ __forceinline__ unigpu::detail::lanes_t<Mask> __ballot_sync(Mask mask, int vote) {
  using namespace unigpu::detail;
  return Lanes(ballot(checked_mask(mask), vote));
}
template <class Mask>
__device__ __forceinline__ int __any_sync(Mask mask, int vote) {
  return __ballot_sync(mask, vote) != 0u;
}
template <class Mask>
__device__ __forceinline__ int __all_sync(Mask mask, int vote) {
  return !__any_sync(mask, !vote);
}
template <class Mask>
__device__ __forceinline__ int __uni_sync(Mask mask, int vote) {
  return __any_sync(mask, vote) != __any_sync(mask, !vote);
}

template <class Mask, class T>
__device__ __forceinline__ unigpu::detail::lanes_t<Mask> __match_any_sync(Mask mask, T value) {
  using namespace unigpu::detail;
  return Lanes(match_bits(checked_mask(mask), bit_cast<bits_t<T>>(value)));
}
template <class Mask, class T>
__device__ __forceinline__ unigpu::detail::lanes_t<Mask> __match_all_sync(Mask mask, T value,
                                                                          int* all_equal) {
  using namespace unigpu::detail;
  *all_equal = __match_any_sync(mask, value) == __ballot_sync(mask, 1);
  return Lanes(*all_equal ? mask_t(mask) : 0);
}

#define UNIGPU_REDUCE(name, Operation)                                               \
  template <class Mask, class T>                                                     \
  __device__ __forceinline__ auto name(Mask mask, T value) -> decltype(+value) {     \
    using namespace unigpu::detail;                                                  \
    using Promoted = decltype(+value);                                               \
    return fold_lanes(checked_mask(mask), +value,                                    \
                      [](Promoted a, Promoted b) { return Operation::next(a, b); }); \
  }
UNIGPU_REDUCE(__reduce_add_sync, Add)
UNIGPU_REDUCE(__reduce_min_sync, Min)
UNIGPU_REDUCE(__reduce_max_sync, Max)
UNIGPU_REDUCE(__reduce_and_sync, And)
UNIGPU_REDUCE(__reduce_or_sync, Or)
UNIGPU_REDUCE(__reduce_xor_sync, Xor)
#undef UNIGPU_REDUCE
