// A descriptor's kernels. They take any layout and any 1-D launch, and choose their own method.
#pragma once

#include <unigpu/reduction/elementwise.h>
#include <unigpu/reduction/tiles.h>

namespace unigpu::detail::reduction {

template <class U, Walk W>
UNIGPU_DETAIL_INLINE bool elements_are_aligned(const ReductionLayout& layout) {
  uint64_t destination = layout.destination | layout.destination_strides[0];
  uint64_t source = layout.source | layout.source_strides[0];
#pragma unroll 1
  for (int axis = 1; W != Walk::kRun && axis < int(layout.rank); ++axis) {
    destination |= layout.destination_strides[axis];
    source |= layout.source_strides[axis];
  }
  return destination % alignof(typename U::template Old<1>) == 0 &&
         source % alignof(typename U::template Source<1>) == 0;
}

template <class U, Walk W>
UNIGPU_DETAIL_INLINE void update_bytewise(const ReductionLayout& layout,
                                          const typename U::Data& data) {
  update_rows<typename U::template Realigned<1>, 1, W, 1>(layout, data);
}

template <class U, Walk W, int Unroll>
UNIGPU_DETAIL_INLINE void update_any_rows(const ReductionLayout& layout,
                                          const typename U::Data& data) {
  if (!elements_are_aligned<U, W>(layout)) {
    update_bytewise<U, W>(layout, data);
  } else if (U::kLanes > 1 && layout.destination_strides[0] == U::kLhsBytes) {
    update_rows<U, U::kLanes, W, Unroll>(layout, data);
  } else {
    update_rows<U, 1, W, Unroll>(layout, data);
  }
}

template <class U, int Unroll>
__global__ void basic_kernel(uint64_t destination, uint64_t destination_stride, uint64_t source,
                             uint64_t source_stride, uint64_t count, typename U::Data data) {
  update_any_rows<U, Walk::kRun, Unroll>(
      run_layout(destination, destination_stride, source, source_stride, count), data);
}

template <class U, int Unroll>
__global__ void advanced_kernel(const ReductionLayout layout, typename U::Data data) {
  update_any_rows<U, Walk::kRows, Unroll>(layout, data);
}

// A `Width` of zero is for elements that are too large to gain from a tile.
template <class U, int Width, int Height>
__global__ void transpose_kernel(const ReductionLayout layout, typename U::Data data) {
  if (!elements_are_aligned<U, Walk::kRows>(layout))
    return update_bytewise<U, Walk::kRows>(layout, data);
  if constexpr (Width > 0) {
    const bool contiguous =
        layout.destination_strides[0] == U::kLhsBytes && layout.source_strides[1] == U::kRhsBytes;
    if (blockDim.x == kThreads && layout.rank > 1 && (contiguous || U::kLanes == 1)) {
      return update_tiles<U, Width, Height>(layout, data);
    }
  }
  update_rows<U, 1, Walk::kRows, 1>(layout, data);
}

}  // namespace unigpu::detail::reduction
