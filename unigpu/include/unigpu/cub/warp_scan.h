// cub::WarpScan. An aggregate leaves out the initial value. Without an initial value, the first
// lane's exclusive result is undefined.
#pragma once

#include <unigpu/cub/lane_group.h>
#include <unigpu/cub/operators.h>

namespace unigpu {
namespace cub_api {

template <class Item, int Width = UNIGPU_WARP_SIZE>
class WarpScan {
 public:
  struct TempStorage {};

  __device__ __forceinline__ WarpScan(TempStorage&) : lanes_(cub_detail::logical_warp<Width>()) {}

  __device__ __forceinline__ Item Broadcast(UNIGPU_MAY_BE_UNSET Item input, unsigned source) {
    return lanes_.from(source, input);
  }

  __device__ __forceinline__ void InclusiveSum(Item input, Item& output) {
    InclusiveScan(input, output, Sum());
  }
  __device__ __forceinline__ void InclusiveSum(Item input, Item& output, Item& aggregate) {
    InclusiveScan(input, output, Sum(), aggregate);
  }
  __device__ __forceinline__ void ExclusiveSum(Item input, Item& output) {
    ExclusiveScan(input, output, Item{}, Sum());
  }
  __device__ __forceinline__ void ExclusiveSum(Item input, Item& output, Item& aggregate) {
    ExclusiveScan(input, output, Item{}, Sum(), aggregate);
  }

  template <class Fold>
  __device__ __forceinline__ void InclusiveScan(Item input, Item& output, Fold fold) {
    output = lanes_.scan(input, fold);
  }
  template <class Fold>
  __device__ __forceinline__ void InclusiveScan(Item input, Item& output, Fold fold,
                                                Item& aggregate) {
    output = scan(input, fold, aggregate);
  }
  template <class Fold>
  __device__ __forceinline__ void InclusiveScan(Item input, Item& output, Item initial, Fold fold) {
    output = fold(initial, lanes_.scan(input, fold));
  }
  template <class Fold>
  __device__ __forceinline__ void InclusiveScan(Item input, Item& output, Item initial, Fold fold,
                                                Item& aggregate) {
    output = fold(initial, scan(input, fold, aggregate));
  }

  template <class Fold>
  __device__ __forceinline__ void ExclusiveScan(Item input, Item& output, Fold fold) {
    output = lanes_.from_previous(lanes_.scan(input, fold));
  }
  template <class Fold>
  __device__ __forceinline__ void ExclusiveScan(Item input, Item& output, Fold fold,
                                                Item& aggregate) {
    output = lanes_.from_previous(scan(input, fold, aggregate));
  }
  template <class Fold>
  __device__ __forceinline__ void ExclusiveScan(Item input, Item& output, Item initial, Fold fold) {
    Scan(input, input, output, initial, fold);
  }
  template <class Fold>
  __device__ __forceinline__ void ExclusiveScan(Item input, Item& output, Item initial, Fold fold,
                                                Item& aggregate) {
    output = shifted(fold(initial, scan(input, fold, aggregate)), initial);
  }

  template <class Fold>
  __device__ __forceinline__ void Scan(Item input, Item& inclusive, Item& exclusive, Fold fold) {
    InclusiveScan(input, inclusive, fold);
    exclusive = lanes_.from_previous(inclusive);
  }
  template <class Fold>
  __device__ __forceinline__ void Scan(Item input, Item& inclusive, Item& exclusive, Item initial,
                                       Fold fold) {
    inclusive = fold(initial, lanes_.scan(input, fold));
    exclusive = shifted(inclusive, initial);
  }

 private:
  template <class Fold>
  __device__ __forceinline__ Item scan(Item input, Fold& fold, Item& aggregate) {
    Item inclusive = lanes_.scan(input, fold);
    aggregate = lanes_.from(lanes_.size - 1, inclusive);
    return inclusive;
  }
  __device__ __forceinline__ Item shifted(Item inclusive, Item initial) {
    Item previous = lanes_.from_previous(inclusive);
    return lanes_.position == 0 ? initial : previous;
  }

  cub_detail::LaneGroup<Width> lanes_;
};

}  // namespace cub_api
}  // namespace unigpu
