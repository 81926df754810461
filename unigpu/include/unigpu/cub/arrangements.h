// Which items of a tile a thread holds, in each of CUB's arrangements.
#pragma once

#include <unigpu/cub/block_shape.h>

namespace unigpu {
namespace cub_detail {

struct Places {
  int first, stride;
  __device__ __forceinline__ int operator[](int item) const { return first + item * stride; }
};

template <int Count>
__device__ __forceinline__ Places blocked(int rank) {
  return {rank * Count, 1};
}

template <int Threads>
__device__ __forceinline__ Places striped(int rank) {
  return {rank, Threads};
}

// A block of 32 or 96 threads ends in a short warp on 64 lanes, whose stripes are `lanes` wide.
template <int Count>
__device__ __forceinline__ Places warp_striped(int rank, int lanes = UNIGPU_WARP_SIZE) {
  int lane = rank % UNIGPU_WARP_SIZE;
  return {(rank - lane) * Count + lane, lanes};
}

// The end of a tile that is known to be full.
struct FullTile {};
__device__ __forceinline__ bool is_before(int, FullTile) { return true; }
__device__ __forceinline__ bool is_before(int place, int end) { return place < end; }

// A thread's items, aligned so that the compiler moves them with its widest instructions.
template <class Item, int Count, size_t Size = sizeof(Item) * Count>
struct alignas(Item) alignas(Size % 16 ? Size & -Size : 16) Chunk {
  Item items[Count];
  __device__ __forceinline__ static bool can_start_at(const Item* address) {
    return reinterpret_cast<uintptr_t>(address) % alignof(Chunk) == 0;
  }
};

}  // namespace cub_detail
}  // namespace unigpu
