// cub::BlockReduce. The first thread gets the result.
#pragma once

#include <unigpu/cub/block_shape.h>
#include <unigpu/cub/warp_reduce.h>

namespace unigpu {
namespace cub_api {

// All of these run the same code. It keeps the order of the threads, which is the most that any of
// CUB's algorithms promises.
enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
  BLOCK_REDUCE_RAKING,
  BLOCK_REDUCE_WARP_REDUCTIONS,
  BLOCK_REDUCE_WARP_REDUCTIONS_NONDETERMINISTIC,
};

template <class Item, int DimX, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int DimY = 1,
          int DimZ = 1>
class BlockReduce {
  using Shape = cub_detail::BlockShape<DimX, DimY, DimZ>;

 public:
  struct TempStorage {
    Uninitialized<Item> totals[Shape::warps];
  };

  __device__ __forceinline__ BlockReduce()
      : BlockReduce(cub_detail::private_storage<TempStorage>()) {}
  __device__ __forceinline__ BlockReduce(TempStorage& storage) : storage_(storage) {}

  template <class Fold>
  __device__ __forceinline__ Item Reduce(UNIGPU_MAY_BE_UNSET Item input, Fold fold,
                                         int valid_threads = Shape::threads) {
    auto lanes = Shape::lanes();
    int valid_lanes = valid_threads - Shape::warp() * UNIGPU_WARP_SIZE;
    Item total = lanes.fold_until(cub_detail::at_most(valid_lanes, lanes.size), input, fold);
    if (lanes.position == 0) storage_.totals[Shape::warp()].Alias() = total;
    __syncthreads();
    if (Shape::rank() == 0) {
      for (int warp = 1; warp < Shape::warps && warp * UNIGPU_WARP_SIZE < valid_threads; ++warp) {
        total = fold(total, storage_.totals[warp].Alias());
      }
    }
    return total;
  }
  template <int Count, class Fold>
  __device__ __forceinline__ Item Reduce(const Item (&inputs)[Count], Fold fold) {
    return Reduce(cub_detail::fold_items<Count>(inputs, fold), fold);
  }

  __device__ __forceinline__ Item Sum(UNIGPU_MAY_BE_UNSET Item input,
                                      int valid_threads = Shape::threads) {
    return Reduce(input, cub_legacy::Sum(), valid_threads);
  }
  template <int Count>
  __device__ __forceinline__ Item Sum(const Item (&inputs)[Count]) {
    return Reduce(inputs, cub_legacy::Sum());
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub_api
}  // namespace unigpu
