// CUB's shuffles of any type, and its other helpers about a thread's place.
#pragma once

#include <unigpu/cub/operators.h>

namespace unigpu {
namespace cub_api {

__device__ __forceinline__ int RowMajorTid(int dim_x, int dim_y, int dim_z) {
  return threadIdx.x + (dim_y > 1 ? threadIdx.y * dim_x : 0) +
         (dim_z > 1 ? threadIdx.z * dim_x * dim_y : 0);
}

// `first`, `last` and `source` count from the start of the logical warp of `Width` lanes.
template <int Width, class Item, class Mask>
__device__ __forceinline__ Item ShuffleIndex(UNIGPU_MAY_BE_UNSET Item input, int source,
                                             Mask mask) {
  return detail::shuffle<detail::lane_indexed>(detail::checked_mask(mask), input, source, Width);
}
template <int Width, class Item, class Mask>
__device__ __forceinline__ Item ShuffleUp(Item input, int offset, int first, Mask mask) {
  int own = LaneId() % Width;
  return ShuffleIndex<Width>(input, own - offset < first ? own : own - offset, mask);
}
template <int Width, class Item, class Mask>
__device__ __forceinline__ Item ShuffleDown(Item input, int offset, int last, Mask mask) {
  int own = LaneId() % Width;
  return ShuffleIndex<Width>(input, own + offset > last ? own : own + offset, mask);
}

}  // namespace cub_api
}  // namespace unigpu
