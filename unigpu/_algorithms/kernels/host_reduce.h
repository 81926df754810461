// Folding along axes for a device whose blocks are host threads.
#pragma once

#include <unigpu/reduction/reduce.h>

namespace unigpu::detail::reduction {

// Folds `count` inputs, `stride` bytes apart, each into a total of its own: a loop that vectorises
// without reordering anything.
template <class Fold, class Input>
UNIGPU_DETAIL_INLINE void fold_side_by_side(typename Fold::Lhs* __restrict__ totals,
                                            const char* input, int64_t stride, int64_t count,
                                            const typename Fold::Data& data) {
  const auto loop = [&](int64_t step) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; ++i) {
      Fold::apply(totals[i], convert<typename Fold::Lhs>(load<Input, 1>(input + i * step)), data);
    }
  };
  stride == sizeof(Input) ? loop(sizeof(Input)) : loop(stride);
}

// A block folds one split of `plan.width` neighbouring results at a time, or, if the depth is the
// fastest axis, of one result in `plan.depth` interleaved totals. Neither is more than `Most`.
template <class Fold, class Input, class Output, int Most>
__global__ void host_reduce_kernel(const ReducePlan plan, typename Fold::Data data) {
  __shared__ typename Fold::Lhs totals[Most];
  const ReductionLayout &kept = plan.kept, &folded = plan.folded;
  const int64_t split = blockIdx.y, begin = split * plan.steps_per_split;
  const int64_t end = smaller(folded.count, begin + plan.steps_per_split);
  const int64_t share = divide_up(kept.count, gridDim.x);
  const int64_t last = smaller(kept.count, (blockIdx.x + 1) * share);

  for (int64_t result = blockIdx.x * share; result < last;) {
    const char* const input = reinterpret_cast<const char*>(kept.source) +
                              offset_of<false>(kept, kept.source_strides, result);
    int64_t results = 1;
    if (plan.depth_is_fastest) {
      const int64_t depth = plan.depth, length = folded.shape[0];
      for (int64_t i = 0; i < depth; ++i) totals[i] = Fold::identity();
      for (int64_t step = begin; step < end;) {
        const char* const run = input + offset_of<false>(folded, folded.source_strides, step);
        const int64_t count = smaller(length - step % length, end - step);
        for (int64_t done = 0; done < count; done += depth) {
          fold_side_by_side<Fold, Input>(totals, run + done * folded.source_strides[0],
                                         folded.source_strides[0], smaller(depth, count - done),
                                         data);
        }
        step += count;
      }
      for (int64_t live = depth; live > 1; live = (live + 1) / 2) {
        const int64_t half = (live + 1) / 2;
        for (int64_t i = 0; i + half < live; ++i) Fold::apply(totals[i], totals[i + half], data);
      }
    } else {
      results = smaller(smaller<int64_t>(plan.width, last - result),
                        kept.shape[0] - result % kept.shape[0]);
      for (int64_t i = 0; i < results; ++i) totals[i] = Fold::identity();
      for (int64_t step = begin; step < end; ++step) {
        fold_side_by_side<Fold, Input>(
            totals, input + offset_of<false>(folded, folded.source_strides, step),
            kept.source_strides[0], results, data);
      }
    }
    const int64_t offset = offset_of<false>(kept, kept.destination_strides, result);
    for (int64_t i = 0; i < results; ++i) {
      write_result<Fold, Output, 1>(plan, offset + i * kept.destination_strides[0], split,
                                    totals[i]);
    }
    result += results;
  }
}

}  // namespace unigpu::detail::reduction
