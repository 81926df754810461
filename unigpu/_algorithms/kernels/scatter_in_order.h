// Updates at computed indices that reach each bin in the order of their positions.
#pragma once

#include <unigpu/reduction/box.h>
#include <unigpu/reduction/scatter_rows.h>
#include <unigpu/reduction/sort.h>

namespace unigpu::detail::reduction {

// A block takes `height` sorted entries, and `width` columns of their rows. The thread that finds
// the start of a bin's run applies all of it, and the block fetches more until its last run ends.
// `row` is as for `scatter_rows_kernel`.
template <class U, class Input>
__global__ void __launch_bounds__(256)
    apply_runs_kernel(const SortPlan plan, typename U::Data data, const ReductionLayout row,
                      int height, Divisor width) {
  using Lhs = typename U::Lhs;
  using Rhs = typename U::Rhs;
  constexpr int kUnroll = sizeof(Rhs) > 16 ? 1 : 8;
  const ScatterPlan& scatter = plan.scatter;
  const Entry* const entries = global_pointer<Entry>(plan.from);
  const Entry positions = (Entry(1) << plan.position_bits) - 1;
  Entry* const bins = in_shared<Entry>(0);
  Rhs* const values = in_shared<Rhs>((height + 1) / 2 * 2 * sizeof(Entry));
  const int count = plan.total(kMostDigits), first = blockIdx.x * height;
  if (first >= count) return;
  const auto bin_at = [&](int i) {
    return i < 0 || i >= count ? kNoEntry : entries[i] >> plan.position_bits;
  };
  const Entry earlier = bin_at(first - 1), last = bin_at(smaller(first + height, count) - 1);
  if (last == earlier) return;

#pragma unroll 1
  for (int64_t left = int64_t(blockIdx.y) * width.value; left < row.count;
       left += gridDim.y * width.value) {
#pragma unroll 1
    for (int start = first; start == first || bin_at(start) == last; start += height) {
      const int length = smaller(height, count - start);
      const auto is_wanted = [&](Entry bin, int column) {
        return bin != earlier && bin <= last && left + column < row.count;
      };
#pragma unroll 4
      for (int slot = threadIdx.x; slot < length * width.value; slot += blockDim.x) {
        int i = slot;
        const int column = width.split_off(i);
        const Entry entry = entries[start + i], bin = entry >> plan.position_bits;
        if (column == 0) bins[i] = bin;
        if (!is_wanted(bin, column)) continue;
        const int64_t from = row.source + int64_t(entry & positions) * scatter.value_stride +
                             offset_of(row, row.source_strides, left + column);
        values[slot] =
            convert<Rhs>(load<Input, U::kAlignment>(global_pointer(scatter.values) + from));
      }
      __syncthreads();
#pragma unroll 1
      for (int slot = threadIdx.x; slot < length * width.value; slot += blockDim.x) {
        int i = slot;
        const int column = width.split_off(i);
        const Entry bin = bins[i];
        if (!is_wanted(bin, column) || (i > 0 && bins[i - 1] == bin)) continue;
        char* const address = global_pointer(scatter.bins) + row.destination +
                              int64_t(bin) * scatter.bin_stride +
                              offset_of(row, row.destination_strides, left + column);
        Lhs lhs = load<Lhs, U::kAlignment>(address);
        int end = i + 1;
        for (int high = length; end < high;) {
          const int middle = (end + high) / 2;
          bins[middle] == bin ? end = middle + 1 : high = middle;
        }
#pragma unroll kUnroll
        for (; i < end; ++i) U::Operation::apply(lhs, values[i * width.value + column], data);
        store<U::kAlignment>(address, lhs);
      }
      __syncthreads();
    }
  }
}

}  // namespace unigpu::detail::reduction
