// What the block-wide classes share: the caller's place in the block, and their default storage.
#pragma once

#include <unigpu/cub/lane_group.h>
#include <unigpu/cub/shuffles.h>

namespace unigpu {
namespace cub_detail {

// The shape comes from the template's arguments, as in CUB, and not from blockDim. Each row of a
// block can then use a one-dimensional class with storage of its own.
template <int DimX, int DimY, int DimZ>
struct BlockShape {
  static constexpr int threads = DimX * DimY * DimZ;
  static_assert(threads >= 1 && threads <= 1024, "unigpu: a block has from 1 to 1024 threads");
  static constexpr int warps = (threads + UNIGPU_WARP_SIZE - 1) / UNIGPU_WARP_SIZE;
  static constexpr int warp_width = warps > 1 ? UNIGPU_WARP_SIZE : threads;

  __device__ __forceinline__ static unsigned rank() {
    return cub_api::RowMajorTid(DimX, DimY, DimZ);
  }
  __device__ __forceinline__ static int warp() { return rank() / UNIGPU_WARP_SIZE; }

  // The mask is that of the real warp, since BlockReduce is often launched with fewer threads than
  // its arguments say, and told how many there are.
  __device__ __forceinline__ static LaneGroup<warp_width> lanes() {
    return {low_lanes(lanes_in_warp()), int(rank() % UNIGPU_WARP_SIZE),
            at_most(warp_width, threads - warp() * UNIGPU_WARP_SIZE)};
  }
};

// For an object that is constructed without storage.
template <class Storage>
__device__ __forceinline__ Storage& private_storage() {
  static __shared__ Storage storage;
  return storage;
}

}  // namespace cub_detail
}  // namespace unigpu
