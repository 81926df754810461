// What the kernels share in which each thread loops over a stretch of its own.
//
// They suit a device whose threads are the host's, and elements too large for shared memory.
#pragma once

#include <unigpu/reduction/bits.h>
#include <unigpu/reduction_layout.h>

namespace unigpu::detail::reduction {

struct Range {
  int64_t begin, end;
};

// This thread's even share of `count` things, among the threads of the grid's x axis.
UNIGPU_DETAIL_INLINE Range own_range(int64_t count) {
  const int64_t share = divide_up(count, int64_t(gridDim.x) * blockDim.x);
  const int64_t begin = (int64_t(blockIdx.x) * blockDim.x + threadIdx.x) * share;
  return {begin, smaller(count, begin + share)};
}

// `index` counts through all axes.
UNIGPU_DETAIL_INLINE int64_t offset_of(const ReductionLayout& axes, const int64_t* strides,
                                       int64_t index) {
  int64_t offset = 0;
  int axis = 0;
#pragma unroll 1
  for (; axis + 1 < int(axes.rank); ++axis) {
    offset += split_off(index, axes.shape[axis]) * strides[axis];
  }
  return offset + index * strides[axis];
}

}  // namespace unigpu::detail::reduction
