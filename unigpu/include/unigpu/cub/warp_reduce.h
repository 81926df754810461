// cub::WarpReduce. The first lane of each logical warp, or of each segment, gets the result.
#pragma once

#include <unigpu/cub/lane_group.h>
#include <unigpu/cub/operators.h>

namespace unigpu {
namespace cub_api {

template <class Item, int Width = UNIGPU_WARP_SIZE>
class WarpReduce {
 public:
  struct TempStorage {};

  __device__ __forceinline__ WarpReduce(TempStorage&) : lanes_(cub_detail::logical_warp<Width>()) {}

  template <class Fold>
  __device__ __forceinline__ Item Reduce(UNIGPU_MAY_BE_UNSET Item input, Fold fold,
                                         int valid_items = Width) {
    return lanes_.fold_until(cub_detail::at_most(valid_items, lanes_.size), input, fold);
  }
  template <int Count, class Fold>
  __device__ __forceinline__ Item Reduce(const Item (&inputs)[Count], Fold fold) {
    return Reduce(cub_detail::fold_items<Count>(inputs, fold), fold);
  }

#define UNIGPU_NAMED_REDUCTION(Name)                                                              \
  __device__ __forceinline__ Item Name(UNIGPU_MAY_BE_UNSET Item input, int valid_items = Width) { \
    return Reduce(input, cub_legacy::Name(), valid_items);                                        \
  }                                                                                               \
  template <int Count>                                                                            \
  __device__ __forceinline__ Item Name(const Item(&inputs)[Count]) {                              \
    return Reduce(inputs, cub_legacy::Name());                                                    \
  }
  UNIGPU_NAMED_REDUCTION(Sum)
  UNIGPU_NAMED_REDUCTION(Max)
  UNIGPU_NAMED_REDUCTION(Min)
#undef UNIGPU_NAMED_REDUCTION

  template <class Fold, class Flag>
  __device__ __forceinline__ Item HeadSegmentedReduce(Item input, Flag is_head, Fold fold) {
    return fold_segment(input, detail::ballot(lanes_.mask, bool(is_head)) >> 1, fold);
  }
  template <class Fold, class Flag>
  __device__ __forceinline__ Item TailSegmentedReduce(Item input, Flag is_tail, Fold fold) {
    return fold_segment(input, detail::ballot(lanes_.mask, bool(is_tail)), fold);
  }
  template <class Flag>
  __device__ __forceinline__ Item HeadSegmentedSum(Item input, Flag is_head) {
    return HeadSegmentedReduce(input, is_head, cub_legacy::Sum());
  }
  template <class Flag>
  __device__ __forceinline__ Item TailSegmentedSum(Item input, Flag is_tail) {
    return TailSegmentedReduce(input, is_tail, cub_legacy::Sum());
  }

 private:
  // `tails` has a bit for each lane of the warp that ends a segment.
  template <class Fold>
  __device__ __forceinline__ Item fold_segment(Item input, detail::mask_t tails, Fold& fold) {
    detail::mask_t ahead = tails >> detail::lane_id();
    return Reduce(input, fold, ahead ? lanes_.position + detail::lowest_lane(ahead) + 1 : Width);
  }

  cub_detail::LaneGroup<Width> lanes_;
};

}  // namespace cub_api
}  // namespace unigpu
