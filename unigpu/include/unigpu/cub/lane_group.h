// Neighbouring lanes of one warp, and the folds over them on which reductions and scans are built.
#pragma once

#include <unigpu/cub/types.h>

namespace unigpu {
namespace cub_detail {

__device__ __forceinline__ int at_most(int value, int limit) {
  return value < limit ? value : limit;
}

// It has up to `Width` lanes, and the caller is the one at `position`. The folds keep the order of
// the lanes, so an operator need not be commutative. All lanes of `mask` must make the same calls.
template <int Width>
struct LaneGroup {
  mask_t mask;
  int position, size;

  __device__ __forceinline__ int first_lane() const { return lane_id() - position; }

  template <class Item>
  __device__ __forceinline__ Item from(int source, const Item& value) const {
    return exchange(mask, value, first_lane() + source);
  }

  // The first lane has no previous one, and gets its own value.
  template <class Item>
  __device__ __forceinline__ Item from_previous(const Item& value) const {
    return from(position - (position > 0), value);
  }

  // Folds from the caller to the lane before `end`. `fold` sees nothing of the later lanes.
  template <class Item, class Fold>
  __device__ __forceinline__ Item fold_until(int end, Item value, Fold& fold) const {
    for (int step = 1; step < Width; step *= 2) {
      bool has_partner = position + step < end;
      Item other = from(has_partner ? position + step : position, value);
      if (has_partner) value = fold(value, other);
    }
    return value;
  }

  // Folds from the first lane to the caller, if that is one of the first `Count`.
  template <int Count = Width, class Item, class Fold>
  __device__ __forceinline__ Item scan(Item value, Fold& fold) const {
    for (int step = 1; step < Count; step *= 2) {
      bool has_partner = position >= step && position < Count;
      Item other = from(has_partner ? position - step : position, value);
      if (has_partner) value = fold(other, value);
    }
    return value;
  }
};

// CUB cuts a warp into several logical warps only if their width is a power of two. With another
// width there is one, at the start of the warp. CUDA source expects a warp to start every 32 lanes.
template <int Width>
__device__ __forceinline__ LaneGroup<Width> logical_warp() {
  static_assert(Width >= 1 && Width <= UNIGPU_WARP_SIZE,
                "unigpu: a logical warp has from 1 to warpSize lanes");
  constexpr int spacing = (Width & (Width - 1)) == 0 ? Width : Width < 32 ? 32 : 64;
  int position = lane_id() % spacing, first = lane_id() - position;
  int size = at_most(Width, lanes_in_warp() - first);
  return {low_lanes(size) << first, position, size};
}

template <int Count, class Item, class Fold>
__device__ __forceinline__ Item fold_items(const Item* items, Fold& fold) {
  Item total = items[0];
  for (int i = 1; i < Count; ++i) total = fold(total, items[i]);
  return total;
}

}  // namespace cub_detail
}  // namespace unigpu
