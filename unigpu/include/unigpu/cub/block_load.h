// cub::BlockLoad and the LoadDirect functions.
#pragma once

#include <unigpu/cub/tile_access.h>

namespace unigpu {
namespace cub_detail {

template <class Iterator, class Item, int Count, class End = FullTile>
__device__ __forceinline__ void load_items(Places places, Iterator tile, Item (&items)[Count],
                                           End end = {}) {
  for (int i = 0; i < Count; ++i) {
    if (is_before(places[i], end)) items[i] = tile[places[i]];
  }
}
template <class Iterator, class Item, int Count, class Filler>
__device__ __forceinline__ void load_items(Places places, Iterator tile, Item (&items)[Count],
                                           int end, Filler filler) {
  for (int i = 0; i < Count; ++i) items[i] = filler;
  load_items(places, tile, items, end);
}

}  // namespace cub_detail

namespace cub_api {

// `rest` may be the number of valid items, and then the value for the others.
template <class Item, int Count, class Iterator, class... Rest>
__device__ __forceinline__ void LoadDirectBlocked(int rank, Iterator tile, Item (&items)[Count],
                                                  Rest... rest) {
  cub_detail::load_items(cub_detail::blocked<Count>(rank), tile, items, rest...);
}
template <int Threads, class Item, int Count, class Iterator, class... Rest>
__device__ __forceinline__ void LoadDirectStriped(int rank, Iterator tile, Item (&items)[Count],
                                                  Rest... rest) {
  cub_detail::load_items(cub_detail::striped<Threads>(rank), tile, items, rest...);
}
template <class Item, int Count, class Iterator, class... Rest>
__device__ __forceinline__ void LoadDirectWarpStriped(int rank, Iterator tile, Item (&items)[Count],
                                                      Rest... rest) {
  cub_detail::load_items(cub_detail::warp_striped<Count>(rank), tile, items, rest...);
}
template <class Item, int Count>
__device__ __forceinline__ void LoadDirectBlockedVectorized(int rank, const Item* tile,
                                                            Item (&items)[Count]) {
  using Chunk = cub_detail::Chunk<Item, Count>;
  if (!Chunk::can_start_at(tile)) return LoadDirectBlocked(rank, tile, items);
  Chunk chunk = reinterpret_cast<const Chunk*>(tile)[rank];
  for (int i = 0; i < Count; ++i) items[i] = chunk.items[i];
}

enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT,
  BLOCK_LOAD_STRIPED,
  BLOCK_LOAD_VECTORIZE,
  BLOCK_LOAD_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED,
};

template <class Item, int DimX, int Count, BlockLoadAlgorithm Algorithm = BLOCK_LOAD_DIRECT,
          int DimY = 1, int DimZ = 1>
class BlockLoad {
  using Access =
      cub_detail::TileAccess<Item, DimX, Count, cub_detail::TileAlgorithm(Algorithm), DimY, DimZ>;
  using Exchange = typename Access::Exchange;

 public:
  struct TempStorage : Access::Storage {};

  __device__ __forceinline__ BlockLoad() : BlockLoad(cub_detail::private_storage<TempStorage>()) {}
  __device__ __forceinline__ BlockLoad(TempStorage& storage) : storage_(storage) {}

  template <class Iterator, class End = cub_detail::FullTile, class... Filler>
  __device__ __forceinline__ void Load(Iterator tile, Item (&items)[Count], End valid_items = {},
                                       Filler... filler) {
    if constexpr (Access::template moves_chunks<Iterator, End>) {
      LoadDirectBlockedVectorized(Access::Shape::rank(), tile, items);
    } else {
      cub_detail::load_items(Access::places(), tile, items, valid_items, filler...);
    }
    if constexpr (Access::transposes_block) Exchange(storage_).StripedToBlocked(items);
    if constexpr (Access::transposes_warps) Exchange(storage_).WarpStripedToBlocked(items);
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub_api
}  // namespace unigpu
