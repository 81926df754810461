// Copies from global to shared memory, with many under way at once.
#pragma once

#include <unigpu/reduction/bits.h>

namespace unigpu::detail::reduction {

struct Move {
  const char* from;
  char* to;
  bool exists;
};

#if defined(UNIGPU_CUDA) && __CUDA_ARCH__ >= 800
// These copies take no registers, so any number can be under way.
template <class Piece>
constexpr bool kCopiesDirectly = sizeof(Piece) == alignof(Piece) && sizeof(Piece) >= 4;

template <int Size>
UNIGPU_DETAIL_INLINE void copy_directly(const Move& move) {
  const unsigned to = unsigned(__cvta_generic_to_shared(move.to));
  if constexpr (Size == kPackBytes) {
    // The rest of the cache line is wanted too, if not by this block then by its neighbour.
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(move.from));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(move.from), "n"(Size));
  }
}

constexpr bool kCanPrefetch = true;

UNIGPU_DETAIL_INLINE void prefetch_line(const char* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

UNIGPU_DETAIL_INLINE void finish_staging() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}
#else
template <class Piece>
constexpr bool kCopiesDirectly = false;

template <int Size>
UNIGPU_DETAIL_INLINE void copy_directly(const Move& move);

constexpr bool kCanPrefetch = false;

UNIGPU_DETAIL_INLINE void prefetch_line(const char*) {}

UNIGPU_DETAIL_INLINE void finish_staging() { __syncthreads(); }
#endif

// The block's threads share out the copies `find(0)` to `find(count - 1)`.
template <class Piece, class Find>
UNIGPU_DETAIL_INLINE void stage_each(int count, Find find) {
  if constexpr (kCopiesDirectly<Piece>) {
#pragma unroll 1
    for (int slot = threadIdx.x; slot < count; slot += blockDim.x) {
      const Move move = find(slot);
      if (move.exists) copy_directly<sizeof(Piece)>(move);
    }
  } else {
    constexpr int kBatch = sizeof(Piece) > kPackBytes ? 1 : 4;
#pragma unroll 1
    for (int first = threadIdx.x; first < count; first += kBatch * blockDim.x) {
      Move moves[kBatch];
      InFlight<Piece, kBatch> loaded UNIGPU_DETAIL_UNSET;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int slot = first + i * blockDim.x;
        moves[i] = find(smaller(slot, count - 1));
        moves[i].exists &= slot < count;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (moves[i].exists) loaded.packs[i] = at<Piece>(global_pointer(moves[i].from));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (moves[i].exists) at<Piece>(moves[i].to) = loaded.packs[i];
      }
    }
  }
}

}  // namespace unigpu::detail::reduction
