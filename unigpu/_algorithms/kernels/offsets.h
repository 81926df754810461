// The offsets of reduce_segments, which may be wrong in any way.
#pragma once

#include <unigpu/reduction/reports.h>

namespace unigpu::detail::reduction {

struct OffsetsPlan {
  uint64_t address, report;
  int64_t stride, count;
  int64_t extent;         // of the axis that they cut
  int64_t result_stride;  // from one segment's results to the next's
};

struct Segment {
  int64_t begin, end;
};

template <class Offset, int Alignment>
struct Offsets {
  const OffsetsPlan& plan;

  UNIGPU_DETAIL_INLINE Offset operator[](int64_t i) const {
    return load<Offset, Alignment>(global_pointer(plan.address) + i * plan.stride);
  }

  // The first offset that ends a segment after `position`. Even if the offsets are out of order,
  // this never falls as `position` grows, so that stretches of the axis share them out exactly.
  UNIGPU_DETAIL_INLINE int64_t first_after(int64_t position) const {
    if (position == 0) return 0;
    if (position >= plan.extent) return plan.count;
    int64_t low = 0, high = plan.count;
#pragma unroll 1
    while (low < high) {
      const int64_t middle = uint64_t(low + high) / 2;
      if (int64_t((*this)[middle]) > position) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  // The offsets of the segment that offset `i` ends, which for the first is empty.
  UNIGPU_DETAIL_INLINE Pack<Offset, 2> pair_at(int64_t i) const {
    return {{(*this)[larger<int64_t>(i - 1, 0)], (*this)[i]}};
  }

  // A bad segment is reported, and counts as empty.
  UNIGPU_DETAIL_INLINE Segment checked(const Pack<Offset, 2>& pair) const {
    const Offset begin = pair.lanes[0], end = pair.lanes[1];
    if (uint64_t(end) > uint64_t(plan.extent)) {
      report(plan.report, Fault::kOffset, end, plan.extent);
    } else if (uint64_t(begin) <= uint64_t(end)) {
      return {int64_t(begin), int64_t(end)};
    } else if (uint64_t(begin) <= uint64_t(plan.extent)) {
      report(plan.report, Fault::kOrder, end, begin);
    }
    return {0, 0};
  }
};

}  // namespace unigpu::detail::reduction
