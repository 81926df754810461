// cub::BlockAdjacentDifference. An item that has no neighbour, or is not valid, is copied.
#pragma once

#include <unigpu/cub/block_shape.h>
#include <unigpu/cub/operators.h>

namespace unigpu {
namespace cub_api {

template <class Item, int DimX, int DimY = 1, int DimZ = 1>
class BlockAdjacentDifference {
  using Shape = cub_detail::BlockShape<DimX, DimY, DimZ>;

 public:
  struct TempStorage {
    Uninitialized<Item> edges[Shape::threads];
  };

  __device__ __forceinline__ BlockAdjacentDifference()
      : BlockAdjacentDifference(cub_detail::private_storage<TempStorage>()) {}
  __device__ __forceinline__ BlockAdjacentDifference(TempStorage& storage) : storage_(storage) {}

  template <int Count, class Output, class Subtract>
  __device__ __forceinline__ void SubtractLeft(Item (&input)[Count], Output (&output)[Count],
                                               Subtract subtract) {
    differences<-1>(input, output, subtract, Shape::threads * Count);
  }
  template <int Count, class Output, class Subtract>
  __device__ __forceinline__ void SubtractLeft(Item (&input)[Count], Output (&output)[Count],
                                               Subtract subtract, Item predecessor) {
    differences<-1>(input, output, subtract, Shape::threads * Count, &predecessor);
  }
  template <int Count, class Output, class Subtract>
  __device__ __forceinline__ void SubtractLeftPartialTile(Item (&input)[Count],
                                                          Output (&output)[Count],
                                                          Subtract subtract, int valid_items) {
    differences<-1>(input, output, subtract, valid_items);
  }
  template <int Count, class Output, class Subtract>
  __device__ __forceinline__ void SubtractLeftPartialTile(Item (&input)[Count],
                                                          Output (&output)[Count],
                                                          Subtract subtract, int valid_items,
                                                          Item predecessor) {
    differences<-1>(input, output, subtract, valid_items, &predecessor);
  }
  template <int Count, class Output, class Subtract>
  __device__ __forceinline__ void SubtractRight(Item (&input)[Count], Output (&output)[Count],
                                                Subtract subtract) {
    differences<1>(input, output, subtract, Shape::threads * Count);
  }
  template <int Count, class Output, class Subtract>
  __device__ __forceinline__ void SubtractRight(Item (&input)[Count], Output (&output)[Count],
                                                Subtract subtract, Item successor) {
    differences<1>(input, output, subtract, Shape::threads * Count, &successor);
  }
  template <int Count, class Output, class Subtract>
  __device__ __forceinline__ void SubtractRightPartialTile(Item (&input)[Count],
                                                           Output (&output)[Count],
                                                           Subtract subtract, int valid_items) {
    differences<1>(input, output, subtract, valid_items);
  }

 private:
  // `Step` leads from an item to its neighbour. `outside` is the neighbour beyond the tile, if any.
  template <int Step, int Count, class Output, class Subtract>
  __device__ __forceinline__ void differences(Item (&input)[Count], Output (&output)[Count],
                                              Subtract& subtract, int valid_items,
                                              const Item* outside = nullptr) {
    // Each item is replaced before its neighbour is, since `output` may be `input`.
    constexpr int first = Step > 0 ? 0 : Count - 1;
    int rank = Shape::rank();
    valid_items = cub_detail::at_most(valid_items, Shape::threads * Count);
    storage_.edges[rank].Alias() = input[first];
    __syncthreads();
    for (int done = 0; done < Count; ++done) {
      int i = first + done * Step, place = rank * Count + i;
      bool is_inside = place + Step >= 0 && place + Step < valid_items;
      if (place >= valid_items || !(is_inside || outside)) {
        output[i] = input[i];
      } else if (!is_inside) {
        output[i] = subtract(input[i], *outside);
      } else if (done + 1 < Count) {
        output[i] = subtract(input[i], input[i + Step]);
      } else {
        output[i] = subtract(input[i], storage_.edges[rank + Step].Alias());
      }
    }
  }

  TempStorage& storage_;
};

}  // namespace cub_api
}  // namespace unigpu
