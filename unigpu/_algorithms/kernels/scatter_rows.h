// Updates of whole rows at computed indices. Blocks of any size are right, down to one host thread.
#pragma once

#include <unigpu/reduction/loops.h>
#include <unigpu/reduction/scatter.h>

namespace unigpu::detail::reduction {

// Neighbouring threads take neighbouring elements of a row. The plan's `count` and `per_block`
// count elements, and its strides step from row to row. `row` has the offsets of the first elements
// in place of addresses.
template <class U, class Index, class Input>
__global__ void __launch_bounds__(256)
    scatter_rows_kernel(const ScatterPlan plan, typename U::Data data, const ReductionLayout row) {
  const int64_t begin = blockIdx.x * plan.per_block;
  const int64_t end = smaller(plan.count, begin + plan.per_block);
  int64_t update = begin + threadIdx.x, updates_a_step = blockDim.x;
  int64_t column = split_off(update, row.count);
  const int64_t columns_a_step = split_off(updates_a_step, row.count);
#pragma unroll 1
  for (int64_t element = begin + threadIdx.x; element < end; element += blockDim.x) {
    const Index index =
        load<Index, U::kAlignment>(global_pointer(plan.indices) + update * plan.index_stride);
    const int64_t from =
        row.source + update * plan.value_stride + offset_of(row, row.source_strides, column);
    const Input value = load<Input, U::kAlignment>(global_pointer(plan.values) + from);
    const int64_t bin = bin_of(plan, index);
    if (!is_in_range(plan, bin)) {
      report_bad_index(plan, index);
    } else {
      const int64_t to =
          row.destination + bin * plan.bin_stride + offset_of(row, row.destination_strides, column);
      U::one(global_pointer(plan.bins) + to, convert<typename U::Rhs>(value), data);
    }
    update += updates_a_step, column += columns_a_step;
    if (column >= row.count) ++update, column -= row.count;
  }
}

// Each thread owns some of the bins, and goes through all the indices for those that it owns. The
// plan's `count` counts rows.
template <class U, class Index, class Input>
__global__ void scatter_in_turn_kernel(const ScatterPlan plan, typename U::Data data,
                                       const ReductionLayout row) {
  const Range own = own_range(plan.bin_count);
  for (int64_t update = 0; update < plan.count; ++update) {
    const Index index =
        load<Index, U::kAlignment>(global_pointer(plan.indices) + update * plan.index_stride);
    const int64_t bin = bin_of(plan, index);
    if (!is_in_range(plan, bin) && own.begin == 0) report_bad_index(plan, index);
    if (bin < own.begin || bin >= own.end) continue;
    char* const to = global_pointer(plan.bins) + row.destination + bin * plan.bin_stride;
    const char* const from = global_pointer(plan.values) + row.source + update * plan.value_stride;
    for (int64_t column = 0; column < row.count; ++column) {
      const Input value =
          load<Input, U::kAlignment>(from + offset_of(row, row.source_strides, column));
      U::one(to + offset_of(row, row.destination_strides, column), convert<typename U::Rhs>(value),
             data);
    }
  }
}

}  // namespace unigpu::detail::reduction
