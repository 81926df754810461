// How reduce, scan and reduce_segments share out boxes, and the lines in them. lines.py plans it.
//
// A line is the elements of a box along one axis, and is shared by `depth` threads, each a level of
// it. The boxes whose lines continue each other are a group. A block takes several whole groups,
// or one split of one.
#pragma once

#include <unigpu/reduction/box.h>
#include <unigpu/reduction/operators.h>

namespace unigpu::detail::reduction {

// One level of one line.
struct Item {
  Spot first;  // of the line
  int line, level;
};

struct LinePlan {
  BoxPlan box;
  int64_t boxes_per_group, splits, groups;
  int boxes_per_block, axis;
  Divisor lines;
  Divisor faster_lines;  // those that lie between one step along the axis and the next
  Divisor depth;
  int totals;  // where they lie in shared memory
  int items;
  AxisList line_axes;

  // Items are numbered as the source is laid out, so that neighbours read different banks.
  UNIGPU_DETAIL_INLINE Item item(int number) const {
    const int faster = faster_lines.split_off(number), level = depth.split_off(number);
    const int line = number * faster_lines.value + faster;
    return {locate<kDestination>(box, line_axes, line), line, level};
  }

  // Calls `work(item)` for this thread's items. `own` is its first, which it works out only once.
  template <class Work>
  UNIGPU_DETAIL_INLINE void for_each_item(const Item& own, Work work) const {
    Item next = own;
#pragma unroll 1
    for (int number = threadIdx.x; number < items;) {
      work(next);
      number += blockDim.x;
      if (number < items) next = item(number);
    }
  }
};

// The boxes of one block. Blocks that start together take the same split of neighbouring groups.
struct Share {
  int64_t group = 0, split = 0, first;
  int count;

  UNIGPU_DETAIL_INLINE Share(const LinePlan& plan, int64_t block) {
    int64_t end = plan.box.count;
    first = block * plan.boxes_per_block;
    if (plan.splits > 1) {
      split = block;
      group = split_off(split, plan.groups);
      first = group * plan.boxes_per_group + split * plan.boxes_per_block;
      end = (group + 1) * plan.boxes_per_group;
    }
    count = smaller<int64_t>(plan.boxes_per_block, end - first);
  }
};

// Counts a block's boxes, to tell where its part of each group begins and ends.
struct Stretch {
  int length, done = 0;

  UNIGPU_DETAIL_INLINE Stretch(const LinePlan& plan, const Share& share)
      : length(plan.splits > 1 ? share.count : int(plan.boxes_per_group)) {}
  UNIGPU_DETAIL_INLINE bool begins() const { return done == 0; }
  UNIGPU_DETAIL_INLINE bool ends() const { return done + 1 == length; }
  UNIGPU_DETAIL_INLINE void advance() { done = ends() ? 0 : done + 1; }
};

}  // namespace unigpu::detail::reduction
