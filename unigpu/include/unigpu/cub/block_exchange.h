// cub::BlockExchange, which rearranges a tile through shared memory.
#pragma once

#include <unigpu/cub/arrangements.h>
#include <unigpu/cub/types.h>

namespace unigpu {
namespace cub_api {

// With `IsSliced`, the storage holds one warp's items, and the tile passes through it in turns.
template <class Item, int DimX, int Count, bool IsSliced = false, int DimY = 1, int DimZ = 1>
class BlockExchange {
  using Shape = cub_detail::BlockShape<DimX, DimY, DimZ>;
  static constexpr int tile = Shape::threads * Count;
  static constexpr int capacity = IsSliced ? Shape::warp_width * Count : tile;
  // A gap after every 32 items keeps threads that are `Count` items apart off each other's banks.
  static constexpr bool has_gaps = Count > 4 && PowerOfTwo<Count>::VALUE;

 public:
  struct TempStorage {
    Uninitialized<Item> slots[capacity + has_gaps * (capacity / 32)];
  };

  __device__ __forceinline__ BlockExchange()
      : BlockExchange(cub_detail::private_storage<TempStorage>()) {}
  __device__ __forceinline__ BlockExchange(TempStorage& storage) : storage_(storage) {}

  template <class Output>
  __device__ __forceinline__ void BlockedToStriped(const Item (&input)[Count],
                                                   Output (&output)[Count]) {
    permute<false>(input, output, blocked(), striped());
  }
  template <class Output>
  __device__ __forceinline__ void StripedToBlocked(const Item (&input)[Count],
                                                   Output (&output)[Count]) {
    permute<false>(input, output, striped(), blocked());
  }
  template <class Output>
  __device__ __forceinline__ void BlockedToWarpStriped(const Item (&input)[Count],
                                                       Output (&output)[Count]) {
    permute<true>(input, output, blocked(), warp_striped());
  }
  template <class Output>
  __device__ __forceinline__ void WarpStripedToBlocked(const Item (&input)[Count],
                                                       Output (&output)[Count]) {
    permute<true>(input, output, warp_striped(), blocked());
  }

  template <class Output, class Rank>
  __device__ __forceinline__ void ScatterToBlocked(const Item (&input)[Count],
                                                   Output (&output)[Count], Rank (&ranks)[Count]) {
    permute<false>(input, output, ranks, blocked());
  }
  template <class Output, class Rank>
  __device__ __forceinline__ void ScatterToStriped(const Item (&input)[Count],
                                                   Output (&output)[Count], Rank (&ranks)[Count]) {
    permute<false>(input, output, ranks, striped());
  }

  // Items of a negative rank are left out. The places that nothing is sent to are undefined.
  template <class Output, class Rank>
  __device__ __forceinline__ void ScatterToStripedGuarded(const Item (&input)[Count],
                                                          Output (&output)[Count],
                                                          Rank (&ranks)[Count]) {
#if defined(UNIGPU_CPU)
    // Those places are read too, which the checker would report if they had never been written.
    for (int place = Shape::rank(); place < capacity; place += Shape::threads)
      slot(place) = input[0];
    __syncthreads();
#endif
    ScatterToStriped(input, output, ranks);
  }
  template <class Output, class Rank, class Flag>
  __device__ __forceinline__ void ScatterToStripedFlagged(const Item (&input)[Count],
                                                          Output (&output)[Count],
                                                          Rank (&ranks)[Count],
                                                          Flag (&is_valid)[Count]) {
    int guarded[Count];
    for (int i = 0; i < Count; ++i) guarded[i] = is_valid[i] ? int(ranks[i]) : -1;
    ScatterToStripedGuarded(input, output, guarded);
  }

  __device__ __forceinline__ void BlockedToStriped(Item (&items)[Count]) {
    BlockedToStriped(items, items);
  }
  __device__ __forceinline__ void StripedToBlocked(Item (&items)[Count]) {
    StripedToBlocked(items, items);
  }
  __device__ __forceinline__ void BlockedToWarpStriped(Item (&items)[Count]) {
    BlockedToWarpStriped(items, items);
  }
  __device__ __forceinline__ void WarpStripedToBlocked(Item (&items)[Count]) {
    WarpStripedToBlocked(items, items);
  }
  template <class Rank>
  __device__ __forceinline__ void ScatterToBlocked(Item (&items)[Count], Rank (&ranks)[Count]) {
    ScatterToBlocked(items, items, ranks);
  }
  template <class Rank>
  __device__ __forceinline__ void ScatterToStriped(Item (&items)[Count], Rank (&ranks)[Count]) {
    ScatterToStriped(items, items, ranks);
  }
  template <class Rank>
  __device__ __forceinline__ void ScatterToStripedGuarded(Item (&items)[Count],
                                                          Rank (&ranks)[Count]) {
    ScatterToStripedGuarded(items, items, ranks);
  }
  template <class Rank, class Flag>
  __device__ __forceinline__ void ScatterToStripedFlagged(Item (&items)[Count],
                                                          Rank (&ranks)[Count],
                                                          Flag (&is_valid)[Count]) {
    ScatterToStripedFlagged(items, items, ranks, is_valid);
  }

 private:
  __device__ __forceinline__ static cub_detail::Places blocked() {
    return cub_detail::blocked<Count>(Shape::rank());
  }
  __device__ __forceinline__ static cub_detail::Places striped() {
    return cub_detail::striped<Shape::threads>(Shape::rank());
  }
  __device__ __forceinline__ static cub_detail::Places warp_striped() {
    return cub_detail::warp_striped<Count>(Shape::rank(), Shape::lanes().size);
  }

  __device__ __forceinline__ Item& slot(int place) {
    return storage_.slots[place + has_gaps * (place / 32)].Alias();
  }

  // Sends input[i] to the place to[i] of the tile, and takes output[i] from the place from[i].
  template <bool StaysInWarp, class Output, class Targets>
  __device__ __forceinline__ void permute(const Item (&input)[Count], Output (&output)[Count],
                                          const Targets& to, cub_detail::Places from) {
    if constexpr (capacity == tile) {
      for (int i = 0; i < Count; ++i) {
        if (int(to[i]) >= 0) slot(to[i]) = input[i];
      }
      if constexpr (StaysInWarp) {
        __syncwarp(Shape::lanes().mask);
      } else {
        __syncthreads();
      }
      for (int i = 0; i < Count; ++i) output[i] = slot(from[i]);
    } else {
      Item received[Count];  // `output` may be `input`, which later turns still need.
      for (int start = 0; start < tile; start += capacity) {
        if (start > 0) __syncthreads();
        for (int i = 0; i < Count; ++i) {
          if (unsigned(to[i] - start) < capacity) slot(to[i] - start) = input[i];
        }
        __syncthreads();
        for (int i = 0; i < Count; ++i) {
          if (unsigned(from[i] - start) < capacity) received[i] = slot(from[i] - start);
        }
      }
      for (int i = 0; i < Count; ++i) output[i] = received[i];
    }
  }

  TempStorage& storage_;
};

}  // namespace cub_api
}  // namespace unigpu
