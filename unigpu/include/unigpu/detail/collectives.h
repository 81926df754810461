// unigpu::warp_reduce and unigpu::block_reduce, which hold for any warp size and block shape.
#pragma once

namespace unigpu {
namespace detail {

struct Plus {
  template <class T>
  __device__ __forceinline__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

__device__ __forceinline__ unsigned thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
__device__ __forceinline__ unsigned block_size() { return blockDim.x * blockDim.y * blockDim.z; }

// The threads in the caller's warp: a block's last warp may be short.
__device__ __forceinline__ unsigned lanes_in_warp() {
  unsigned left = block_size() - thread_rank() / UNIGPU_WARP_SIZE * UNIGPU_WARP_SIZE;
  return left < UNIGPU_WARP_SIZE ? left : UNIGPU_WARP_SIZE;
}

// Folds the first `count` of the lanes in `mask` as a tree that keeps their order, into lane 0.
template <class T, class Fold>
__device__ __forceinline__ T fold_into_first_lane(mask_t mask, unsigned count, T value,
                                                  Fold& fold) {
  unsigned lane = lane_id();
  for (unsigned step = 1; step < UNIGPU_WARP_SIZE; step *= 2) {
    bool has_partner = lane + step < count;
    T other = exchange(mask, value, has_partner ? lane + step : lane);
    if (has_partner) value = fold(value, other);
  }
  return value;
}

}  // namespace detail

// Folds `value` over the caller's warp, in the order of its lanes, and gives every lane the same
// result. Every thread of the warp must call it. `fold` must be associative; the default adds.
template <class T, class Fold = detail::Plus>
__device__ __forceinline__ T warp_reduce(T value, Fold fold = Fold()) {
  unsigned count = detail::lanes_in_warp();
  detail::mask_t mask = detail::low_lanes(count);
  return detail::exchange(mask, detail::fold_into_first_lane(mask, count, value, fold), 0);
}

// The same over the block, in the order of its threads. Every thread of the block must call it.
// It holds barriers, and static shared memory for 33 values.
template <class T, class Fold = detail::Plus>
__device__ __forceinline__ T block_reduce(T value, Fold fold = Fold()) {
  constexpr unsigned most_warps = 1024 / UNIGPU_WARP_SIZE;
  struct alignas(T) Slot {  // T itself may have a constructor, which shared memory forbids.
    unsigned char bytes[sizeof(T)];
  };
  static __shared__ Slot partials[most_warps];
  static __shared__ Slot total;

  unsigned rank = detail::thread_rank(), lanes = detail::lanes_in_warp();
  unsigned warps = (detail::block_size() + UNIGPU_WARP_SIZE - 1) / UNIGPU_WARP_SIZE;
  detail::mask_t mask = detail::low_lanes(lanes);

  value = detail::fold_into_first_lane(mask, lanes, value, fold);
  if (rank % UNIGPU_WARP_SIZE == 0)
    partials[rank / UNIGPU_WARP_SIZE] = detail::bit_cast<Slot>(value);
  __syncthreads();
  if (rank < UNIGPU_WARP_SIZE) {
    if (rank < warps) detail::copy_bytes<sizeof(T)>(&value, &partials[rank]);
    value = detail::fold_into_first_lane(mask, warps, value, fold);
    if (rank == 0) total = detail::bit_cast<Slot>(value);
  }
  __syncthreads();
  detail::copy_bytes<sizeof(T)>(&value, &total);
  return value;
}

}  // namespace unigpu
