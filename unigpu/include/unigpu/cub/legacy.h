// The names that CUB dropped in its version 3, and that real files still use. They have a namespace
// of their own, so that they can also be added to NVIDIA's CUB.
#pragma once

#ifndef CUB_MAX
#define CUB_MAX(a, b) ((b) > (a) ? (b) : (a))
#endif
#ifndef CUB_MIN
#define CUB_MIN(a, b) ((b) < (a) ? (b) : (a))
#endif

namespace unigpu {
namespace cub_legacy {

#define UNIGPU_OPERATOR(Name, result)                                                          \
  struct Name {                                                                                \
    template <class Left, class Right>                                                         \
    __host__ __device__ __forceinline__ auto operator()(const Left& a, const Right& b) const { \
      return result;                                                                           \
    }                                                                                          \
  };
UNIGPU_OPERATOR(Sum, a + b)
UNIGPU_OPERATOR(Difference, a - b)
UNIGPU_OPERATOR(Division, a / b)
UNIGPU_OPERATOR(Equality, a == b)
UNIGPU_OPERATOR(Inequality, a != b)
UNIGPU_OPERATOR(Max, b > a ? b : a)
UNIGPU_OPERATOR(Min, b < a ? b : a)
#undef UNIGPU_OPERATOR

template <int Number>
struct Int2Type {
  enum { VALUE = Number };
};

__device__ __forceinline__ unsigned LaneId() { return detail::lane_id(); }
__device__ __forceinline__ unsigned WarpId() { return detail::thread_rank() / UNIGPU_WARP_SIZE; }
__device__ __forceinline__ detail::Lanes LaneMaskLt() {
  return detail::Lanes(detail::low_lanes(LaneId()));
}
__device__ __forceinline__ detail::Lanes LaneMaskLe() {
  return detail::Lanes(detail::low_lanes(LaneId() + 1));
}
__device__ __forceinline__ detail::Lanes LaneMaskGt() { return detail::Lanes(~LaneMaskLe()); }
__device__ __forceinline__ detail::Lanes LaneMaskGe() { return detail::Lanes(~LaneMaskLt()); }
__device__ __forceinline__ void CTA_SYNC(detail::Site site = {}) {
#if defined(UNIGPU_CUDA)
  __syncthreads();
#else
  __syncthreads(site);
#endif
}

}  // namespace cub_legacy
}  // namespace unigpu
