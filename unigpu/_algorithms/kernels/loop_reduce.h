// Folding along axes as plain loops, which a host's compiler vectorises.
#pragma once

#include <unigpu/reduction/loops.h>
#include <unigpu/reduction/operators.h>

namespace unigpu::detail::reduction {

// `kept` maps each result to its place in the output and to its first value in the input; of
// `folded`, only the count, the shape and the source strides are used. The folded axes are cut into
// `splits` stretches. With more than one, each writes a partial result for a second pass.
struct LoopReducePlan {
  ReductionLayout kept, folded;
  int64_t splits, steps_per_split, split_stride;
  int width, depth, depth_is_fastest, unused;
};

// Folds `Rows` rows of `count` inputs, each column into a total of its own: a loop that vectorises
// without reordering anything. Inputs lie `stride` bytes apart, and rows `pitch`.
template <class Fold, class Input, int Alignment, int Rows>
UNIGPU_DETAIL_INLINE void fold_side_by_side(typename Fold::Lhs* __restrict__ totals,
                                            const char* input, int64_t stride, int64_t pitch,
                                            int64_t count, const typename Fold::Data& data) {
  using Value = typename Fold::Lhs;
  const auto loop = [&](int64_t step) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; ++i) {
      Value column = convert<Value>(load<Input, Alignment>(input + i * step));
#pragma GCC unroll 4
      for (int row = 1; row < Rows; ++row) {
        Fold::apply(column, convert<Value>(load<Input, Alignment>(input + i * step + row * pitch)),
                    data);
      }
      Fold::apply(totals[i], column, data);
    }
  };
  stride == sizeof(Input) ? loop(sizeof(Input)) : loop(stride);
}

// Totals that stay accurate however many values they take. A long chain of additions into one float
// loses the low bits of each addend, so the running totals move up a level every 16 rounds, and
// each level moves up after it has received four times. Levels above the first rest at the
// identity.
template <class Fold, int Most, int Levels>
struct Cascade {
  using Value = typename Fold::Lhs;

  Value (&levels)[Levels][Most];
  const typename Fold::Data& data;
  int64_t count = 0, rounds = 0;

  UNIGPU_DETAIL_INLINE void clear(int level, int64_t totals) {
    for (int64_t i = 0; i < totals; ++i) levels[level][i] = Fold::identity();
  }

  UNIGPU_DETAIL_INLINE void begin(int64_t totals) {
    count = totals, rounds = 0;
    clear(0, count);
  }

  template <class Input, int Alignment>
  UNIGPU_DETAIL_INLINE void add(const char* input, int64_t stride, int64_t pitch, int64_t rows,
                                int64_t columns) {
    int64_t row = 0;
    // Folding four rows at once saves three loads and stores of the totals. One is taken from each
    // quarter of the rows, and only if the quarters lie in different pages, since the processor
    // prefetches just one stream of addresses in each page.
    if constexpr (sizeof(Value) <= 16) {
      const int64_t quarter = larger(pitch, -pitch) * (rows / 4) >= 4096 ? rows / 4 : 0;
      for (; row < quarter; ++row) {
        fold_side_by_side<Fold, Input, Alignment, 4>(next_round(), input + row * pitch, stride,
                                                     quarter * pitch, columns, data);
      }
      row *= 4;
    }
    for (; row < rows; ++row) {
      fold_side_by_side<Fold, Input, Alignment, 1>(next_round(), input + row * pitch, stride, 0,
                                                   columns, data);
    }
  }

  UNIGPU_DETAIL_INLINE void end() {
    for (int level = 1; level < Levels && rounds > period(level - 1); ++level) {
      move(levels[level], levels[0]);
    }
  }

 private:
  static UNIGPU_DETAIL_INLINE int64_t period(int level) { return int64_t(16) << 2 * level; }

  UNIGPU_DETAIL_INLINE Value* next_round() {
    for (int level = 0; rounds && level + 1 < Levels && !(rounds & (period(level) - 1)); ++level) {
      move(levels[level], levels[level + 1]);
    }
    ++rounds;
    return levels[0];
  }

  UNIGPU_DETAIL_INLINE void move(Value* __restrict__ from, Value* __restrict__ to) {
    for (int64_t i = 0; i < count; ++i) {
      Fold::apply(to[i], from[i], data);
      from[i] = Fold::identity();
    }
  }
};

// A thread folds one split of `plan.width` neighbouring results at a time, or, if the depth is the
// fastest axis, of one result in `plan.depth` interleaved totals. Neither is more than `Most`.
template <class Fold, class Input, class Output, int Alignment, int Most, int Levels>
__global__ void loop_reduce_kernel(const LoopReducePlan plan, typename Fold::Data data) {
  constexpr bool kIsExact = kInteger<typename Fold::Lhs> || Fold::kKind >= Kind::kMin;
  constexpr int kLevels = kIsExact ? 1 : Levels;
  // Not __shared__, whose address the host's compiler would look up again in every loop.
  alignas(64) typename Fold::Lhs levels[kLevels][Most];
  Cascade<Fold, Most, kLevels> cascade{levels, data};
  for (int level = 1; level < kLevels; ++level) cascade.clear(level, plan.width * plan.depth);
  typename Fold::Lhs* const totals = levels[0];
  const ReductionLayout &kept = plan.kept, &folded = plan.folded;
  const int64_t split = blockIdx.y, begin = split * plan.steps_per_split;
  const int64_t end = smaller(folded.count, begin + plan.steps_per_split);
  const auto [first, last] = own_range(kept.count);

  for (int64_t result = first; result < last;) {
    const char* const input =
        global_pointer(kept.source) + offset_of(kept, kept.source_strides, result);
    const int64_t length = folded.shape[0], stride = folded.source_strides[0], depth = plan.depth;
    const int64_t results = plan.depth_is_fastest
                                ? 1
                                : smaller(smaller<int64_t>(plan.width, last - result),
                                          kept.shape[0] - result % kept.shape[0]);
    const int64_t across = plan.depth_is_fastest ? stride : kept.source_strides[0];
    cascade.begin(results * depth);
    for (int64_t step = begin; step < end;) {
      // What is left of a run is taken as whole rows of `depth` steps, and then as one short row.
      const int64_t left = smaller(length - step % length, end - step);
      const int64_t steps_in_row = smaller(depth, left), rows = left / steps_in_row;
      cascade.template add<Input, Alignment>(input + offset_of(folded, folded.source_strides, step),
                                             across, depth * stride, rows, results * steps_in_row);
      step += rows * steps_in_row;
    }
    cascade.end();
    for (int64_t live = depth; live > 1; live = (live + 1) / 2) {
      const int64_t half = (live + 1) / 2;
      for (int64_t i = 0; i + half < live; ++i) Fold::apply(totals[i], totals[i + half], data);
    }
    char* out = global_pointer(kept.destination) + split * plan.split_stride +
                offset_of(kept, kept.destination_strides, result);
    for (int64_t i = 0; i < results; ++i, out += kept.destination_strides[0]) {
      plan.splits > 1 ? store<Alignment>(out, totals[i])
                      : store<Alignment>(out, convert<Output>(totals[i]));
    }
    result += results;
  }
}

}  // namespace unigpu::detail::reduction
