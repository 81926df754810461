// Element-wise updates that follow the destination's rows, with no shared memory.
#pragma once

#include <unigpu/reduction/update.h>
#include <unigpu/reduction_layout.h>

namespace unigpu::detail::reduction {

constexpr int kThreads = 256;

enum class Walk {
  kRun,   // there is one row
  kRows,  // a row is axis 0
};

struct Cursor {
  char* destination;
  const char* source;

  UNIGPU_DETAIL_INLINE void advance(const ReductionLayout& layout, int axis, int64_t steps) {
    destination += steps * layout.destination_strides[axis];
    source += steps * layout.source_strides[axis];
  }

  // `index` counts through the axes from `first_axis` on.
  UNIGPU_DETAIL_INLINE void seek(const ReductionLayout& layout, int first_axis, int64_t index) {
    const int last_axis = int(layout.rank) - 1;
#pragma unroll 1
    for (int axis = first_axis; axis < last_axis; ++axis) {
      advance(layout, axis, split_off(index, layout.shape[axis]));
    }
    if (first_axis <= last_axis) advance(layout, last_axis, index);
  }
};

UNIGPU_DETAIL_INLINE Cursor origin(const ReductionLayout& layout) {
  return {global_pointer(layout.destination), global_pointer(layout.source)};
}

UNIGPU_DETAIL_INLINE int64_t count_from(const ReductionLayout& layout, int first_axis) {
  int64_t count = 1;
#pragma unroll 1
  for (int axis = first_axis; axis < int(layout.rank); ++axis) count *= layout.shape[axis];
  return count;
}

// A row's work is cut into items: first its aligned packs, then the single elements at both ends.
template <class U, int Lanes, Walk W>
class Rows {
  using Rhs = typename U::Rhs;
  static constexpr int kCacheLine = 128;

  // Where a row's first pack starts. One long row can afford to keep whole warps aligned.
  static constexpr int kBoundary = W == Walk::kRun ? kCacheLine : Lanes * U::kLhsBytes;

  // Whether `fetch` only finds an item, and leaves its loads to `finish`.
  static constexpr bool kDefers = kLoadsNeedStraightPath && Lanes > 1;

  const ReductionLayout& layout_;
  int64_t length_, items_per_row_;

 public:
  struct Item {
    char* destination;
    const char* first_source;
    int lanes;  // Lanes, 1, or 0 where there is nothing to do
    typename U::template Old<Lanes> old;
    typename U::template Source<Lanes> source;
    typename U::template Old<1> single_old;
    typename U::template Source<1> single_source;
  };

  UNIGPU_DETAIL_INLINE explicit Rows(const ReductionLayout& layout) : layout_(layout) {
    length_ = layout.shape[0];
    items_per_row_ = length_;
    if constexpr (Lanes > 1) {
      uint64_t starts = layout.destination;
#pragma unroll 1
      for (int axis = 1; W == Walk::kRows && axis < int(layout.rank); ++axis) {
        starts |= layout.destination_strides[axis];
      }
      const int spare = starts & (kBoundary - 1) ? kBoundary / U::kLhsBytes : 0;
      items_per_row_ = uint64_t(length_) / Lanes + uint64_t(length_) % Lanes + spare;
    }
  }

  UNIGPU_DETAIL_INLINE int64_t item_count() const {
    return (W == Walk::kRun ? 1 : count_from(layout_, 1)) * items_per_row_;
  }

  UNIGPU_DETAIL_INLINE void fetch(int64_t index, Item& item) const {
    Cursor row = origin(layout_);
    int64_t place = index;
    if (W == Walk::kRows && layout_.rank > 1) {
      place = split_off(index, items_per_row_);
      row.seek(layout_, 1, index);
    }
    fetch_from_row(row, place, item);
  }

  template <int Count>
  UNIGPU_DETAIL_INLINE void finish(Item (&items)[Count], const typename U::Data& data) const {
    if constexpr (kDefers) {
      const int64_t stride = layout_.source_strides[0];
      bool all_whole = stride == U::kRhsBytes;
#pragma unroll
      for (Item& item : items) {
        item.destination = global_pointer(item.destination);
        item.first_source = global_pointer(item.first_source);
        all_whole &= item.lanes == Lanes && misalignment(item.first_source, sizeof(Whole)) == 0;
      }
      if (all_whole) return update_whole(items, data);
#pragma unroll
      for (Item& item : items) {
        if (item.lanes) load_elements(item.first_source, stride, item);
      }
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) commit(items[i], data);
  }

 private:
  using Single = typename U::template Source<1>;
  using Whole = typename U::template Source<Lanes>;

  template <int Count>
  static UNIGPU_DETAIL_INLINE void update_whole(Item (&items)[Count],
                                                const typename U::Data& data) {
#pragma unroll
    for (Item& item : items) {
      item.old = U::template fetch<Lanes>(item.destination);
      item.source = at<Whole>(item.first_source);
      item.lanes = Lanes;  // It is already, but the compiler does not see that.
    }
#pragma unroll
    for (const Item& item : items) commit(item, data);
  }

  static UNIGPU_DETAIL_INLINE void commit(const Item& item, const typename U::Data& data) {
    if (item.lanes == Lanes) {
      U::template commit<Lanes>(global_pointer(item.destination), item.old,
                                unpack<Rhs, Lanes>(item.source), data);
    } else if (Lanes > 1 && item.lanes == 1) {
      U::template commit<1>(global_pointer(item.destination), item.single_old,
                            bit_cast<Pack<Rhs, 1>>(item.single_source), data);
    }
  }

  UNIGPU_DETAIL_INLINE void fetch_from_row(const Cursor& row, int64_t place, Item& item) const {
    int64_t first = place;
    item.lanes = Lanes;
    if constexpr (Lanes > 1) {
      const int head = bytes_until(row.destination, kBoundary) / U::kLhsBytes;
      const int64_t packs = uint64_t(larger<int64_t>(length_ - head, 0)) / Lanes;
      first = head + place * Lanes;
      if (place >= packs) {
        first = place - packs < head ? place - packs : place + packs * (Lanes - 1);
        item.lanes = 1;
      }
    }
    if (first >= length_) {
      item.lanes = 0;
      return;
    }
    item.destination =
        row.destination + first * (Lanes > 1 ? U::kLhsBytes : layout_.destination_strides[0]);
    item.first_source = row.source + first * layout_.source_strides[0];
    if constexpr (!kDefers) load_elements(item.first_source, layout_.source_strides[0], item);
  }

  UNIGPU_DETAIL_INLINE void load_elements(const char* source, int64_t stride, Item& item) const {
    if (item.lanes != Lanes) {
      item.single_old = U::template fetch<1>(item.destination);
      item.single_source = at<Single>(source);
      return;
    }
    item.old = U::template fetch<Lanes>(item.destination);
    if (Lanes == 1 || (stride == U::kRhsBytes && misalignment(source, sizeof(Whole)) == 0)) {
      item.source = at<Whole>(source);
      return;
    }
    Pack<Single, Lanes> gathered;
#pragma unroll
    for (int i = 0; i < Lanes; ++i) {
      gathered.lanes[i] = at<Single>(source);
      source += stride;
    }
    item.source = bit_cast<Whole>(gathered);
  }
};

// With more than one lane, the destination's rows must be contiguous. Any 1-D launch is right.
template <class U, int Lanes, Walk W, int Unroll>
UNIGPU_DETAIL_INLINE void update_rows(const ReductionLayout& layout, const typename U::Data& data) {
  using Walker = Rows<U, Lanes, W>;
  const Walker rows(layout);
  const int64_t count = rows.item_count(), per_block = blockDim.x * Unroll;
#pragma unroll 1
  for (int64_t first = blockIdx.x * per_block + threadIdx.x; first < count;
       first += gridDim.x * per_block) {
    typename Walker::Item items[Unroll] UNIGPU_DETAIL_UNSET;
#pragma unroll
    for (int i = 0; i < Unroll; ++i) {
      items[i].lanes = 0;
      if (first + i * blockDim.x < count) rows.fetch(first + i * blockDim.x, items[i]);
    }
    rows.finish(items, data);
  }
}

}  // namespace unigpu::detail::reduction
