// The kernel of apply, fold and copy for operands that are one run each.
#pragma once

#include <unigpu/reduction/rows.h>

namespace unigpu::detail::reduction {

UNIGPU_DETAIL_INLINE ReductionLayout run_layout(uint64_t destination, uint64_t destination_stride,
                                                uint64_t source, uint64_t source_stride,
                                                uint64_t count) {
  return {ReductionLayout::kVersion,
          1,
          destination,
          source,
          int64_t(count),
          {int64_t(count)},
          {int64_t(destination_stride)},
          {int64_t(source_stride)}};
}

template <class U, bool Packed, int Unroll>
__global__ void __launch_bounds__(kThreads)
    run_kernel(uint64_t destination, uint64_t destination_stride, uint64_t source,
               uint64_t source_stride, uint64_t count, typename U::Data data) {
  update_rows<U, Packed ? U::kLanes : 1, Walk::kRun, Unroll>(
      run_layout(destination, destination_stride, source, source_stride, count), data);
}

}  // namespace unigpu::detail::reduction
