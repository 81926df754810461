// What BlockLoad and BlockStore share: each algorithm's arrangement in memory, and its storage.
#pragma once

#include <unigpu/cub/block_exchange.h>

namespace unigpu {
namespace cub_detail {

// In the order of CUB's two enumerations.
enum class TileAlgorithm {
  direct,
  striped,
  vectorize,
  transpose,
  warp_transpose,
  warp_transpose_sliced
};

template <class Item, int DimX, int Count, TileAlgorithm Algorithm, int DimY, int DimZ>
struct TileAccess {
  using Shape = BlockShape<DimX, DimY, DimZ>;
  using Exchange =
      cub_api::BlockExchange<Item, DimX, Count, Algorithm == TileAlgorithm::warp_transpose_sliced,
                             DimY, DimZ>;
  static constexpr bool transposes_block = Algorithm == TileAlgorithm::transpose;
  static constexpr bool transposes_warps = Algorithm >= TileAlgorithm::warp_transpose;
  using Storage = conditional_t<transposes_block || transposes_warps,
                                typename Exchange::TempStorage, cub_api::NullType>;

  template <class Iterator, class End>
  static constexpr bool moves_chunks =
      Algorithm == TileAlgorithm::vectorize && is_one_of<Iterator, Item*, const Item*>::value &&
      is_one_of<End, FullTile>::value;

  __device__ __forceinline__ static Places places() {
    if (transposes_warps) return warp_striped<Count>(Shape::rank(), Shape::lanes().size);
    if (transposes_block || Algorithm == TileAlgorithm::striped)
      return striped<Shape::threads>(Shape::rank());
    return blocked<Count>(Shape::rank());
  }
};

}  // namespace cub_detail
}  // namespace unigpu
