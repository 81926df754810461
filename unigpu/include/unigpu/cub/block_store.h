// cub::BlockStore and the StoreDirect functions.
#pragma once

#include <unigpu/cub/tile_access.h>

namespace unigpu {
namespace cub_detail {

template <class Iterator, class Item, int Count, class End = FullTile>
__device__ __forceinline__ void store_items(Places places, Iterator tile, Item (&items)[Count],
                                            End end = {}) {
  for (int i = 0; i < Count; ++i) {
    if (is_before(places[i], end)) tile[places[i]] = items[i];
  }
}

}  // namespace cub_detail

namespace cub_api {

// `rest` may be the number of valid items.
template <class Item, int Count, class Iterator, class... Rest>
__device__ __forceinline__ void StoreDirectBlocked(int rank, Iterator tile, Item (&items)[Count],
                                                   Rest... rest) {
  cub_detail::store_items(cub_detail::blocked<Count>(rank), tile, items, rest...);
}
template <int Threads, class Item, int Count, class Iterator, class... Rest>
__device__ __forceinline__ void StoreDirectStriped(int rank, Iterator tile, Item (&items)[Count],
                                                   Rest... rest) {
  cub_detail::store_items(cub_detail::striped<Threads>(rank), tile, items, rest...);
}
template <class Item, int Count, class Iterator, class... Rest>
__device__ __forceinline__ void StoreDirectWarpStriped(int rank, Iterator tile,
                                                       Item (&items)[Count], Rest... rest) {
  cub_detail::store_items(cub_detail::warp_striped<Count>(rank), tile, items, rest...);
}
template <class Item, int Count>
__device__ __forceinline__ void StoreDirectBlockedVectorized(int rank, Item* tile,
                                                             Item (&items)[Count]) {
  using Chunk = cub_detail::Chunk<Item, Count>;
  if (!Chunk::can_start_at(tile)) return StoreDirectBlocked(rank, tile, items);
  Chunk chunk;
  for (int i = 0; i < Count; ++i) chunk.items[i] = items[i];
  reinterpret_cast<Chunk*>(tile)[rank] = chunk;
}

enum BlockStoreAlgorithm {
  BLOCK_STORE_DIRECT,
  BLOCK_STORE_STRIPED,
  BLOCK_STORE_VECTORIZE,
  BLOCK_STORE_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED,
};

template <class Item, int DimX, int Count, BlockStoreAlgorithm Algorithm = BLOCK_STORE_DIRECT,
          int DimY = 1, int DimZ = 1>
class BlockStore {
  using Access =
      cub_detail::TileAccess<Item, DimX, Count, cub_detail::TileAlgorithm(Algorithm), DimY, DimZ>;
  using Exchange = typename Access::Exchange;

 public:
  struct TempStorage : Access::Storage {};

  __device__ __forceinline__ BlockStore()
      : BlockStore(cub_detail::private_storage<TempStorage>()) {}
  __device__ __forceinline__ BlockStore(TempStorage& storage) : storage_(storage) {}

  // As in CUB, an algorithm that transposes leaves `items` rearranged.
  template <class Iterator, class End = cub_detail::FullTile>
  __device__ __forceinline__ void Store(Iterator tile, Item (&items)[Count], End valid_items = {}) {
    if constexpr (Access::transposes_block) Exchange(storage_).BlockedToStriped(items);
    if constexpr (Access::transposes_warps) Exchange(storage_).BlockedToWarpStriped(items);
    if constexpr (Access::template moves_chunks<Iterator, End>) {
      StoreDirectBlockedVectorized(Access::Shape::rank(), tile, items);
    } else {
      cub_detail::store_items(Access::places(), tile, items, valid_items);
    }
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub_api
}  // namespace unigpu
