// Folding along axes. The order is fixed by the plan alone, so every run gives the same bits.
#pragma once

#include <unigpu/reduction/operators.h>
#include <unigpu/reduction_layout.h>

namespace unigpu::detail::reduction {

// `kept` maps each result to its place in the output and to its first value in the input; of
// `folded`, only the count, the shape and the source strides are used. The folded axes are cut into
// `splits` stretches. With more than one, each writes a partial result for a second pass.
struct ReducePlan {
  ReductionLayout kept, folded;
  int64_t splits, steps_per_split, split_stride;
  uint32_t width, depth;  // a block's threads across the results and along the folded axes
  uint32_t depth_is_fastest, unused;
};

// Which adjacent elements a thread loads at once.
enum class Grouping {
  kResults,  // of neighbouring results; the plan's kept axis 0 counts packs
  kSteps,    // of one result; the plan's folded axis 0 counts packs
  kRagged,   // of one result, whose only folded axis counts elements and starts anywhere
};

template <bool Flat>
UNIGPU_DETAIL_INLINE int64_t offset_of(const ReductionLayout& axes, const int64_t* strides,
                                       int64_t index) {
  if constexpr (Flat) return index * strides[0];
  int64_t offset = 0;
  int axis = 0;
#pragma unroll 1
  for (; axis + 1 < int(axes.rank); ++axis) {
    offset += split_off(index, axes.shape[axis]) * strides[axis];
  }
  return offset + index * strides[axis];
}

// The offsets of every `depth`th value along the folded axes. It divides only when it leaves the
// first two of them.
template <bool Flat>
class Stepper {
  const ReductionLayout& axes_;
  const int64_t depth_;
  int64_t step_, offset_, column_, row_, columns_per_step_, rows_per_step_, bytes_per_step_;

 public:
  UNIGPU_DETAIL_INLINE Stepper(const ReductionLayout& axes, int64_t step, int64_t depth)
      : axes_(axes), depth_(depth), step_(step), bytes_per_step_(depth * axes.source_strides[0]) {
    if constexpr (!Flat) {
      rows_per_step_ = depth;
      columns_per_step_ = split_off(rows_per_step_, axes.shape[0]);
      bytes_per_step_ =
          columns_per_step_ * axes.source_strides[0] + rows_per_step_ * axes.source_strides[1];
    }
    seek();
  }

  UNIGPU_DETAIL_INLINE int64_t next() {
    const int64_t offset = offset_;
    offset_ += bytes_per_step_;
    if constexpr (!Flat) {
      step_ += depth_;
      column_ += columns_per_step_;
      row_ += rows_per_step_;
      if (column_ >= axes_.shape[0]) {
        column_ -= axes_.shape[0];
        ++row_;
        offset_ += axes_.source_strides[1] - axes_.shape[0] * axes_.source_strides[0];
      }
      if (axes_.rank > 2 && row_ >= axes_.shape[1]) seek();
    }
    return offset;
  }

 private:
  UNIGPU_DETAIL_INLINE void seek() {
    offset_ = offset_of<Flat>(axes_, axes_.source_strides, step_);
    if constexpr (!Flat) {
      int64_t rest = step_;
      column_ = split_off(rest, axes_.shape[0]);
      row_ = axes_.rank > 2 ? split_off(rest, axes_.shape[1]) : 0;
    }
  }
};

// `Fold` is an operator with `identity()`, whose type also holds the partial results.
template <class Fold, class Output, int Alignment>
UNIGPU_DETAIL_INLINE void write_result(const ReducePlan& plan, int64_t offset, int64_t split,
                                       const typename Fold::Lhs& value) {
  char* const address = reinterpret_cast<char*>(plan.kept.destination) + offset;
  if (plan.splits > 1) {
    store<Alignment>(address + split * plan.split_stride, value);
  } else {
    store<Alignment>(address, convert<Output>(value));
  }
}

template <class Fold, class Input, int Alignment, int Lanes, Grouping G, bool Flat, int Loads>
struct Totals {
  using Value = typename Fold::Lhs;
  using Data = typename Fold::Data;
  using Loaded = Stored<Input, Lanes, Alignment>;
  static constexpr int kCount = G == Grouping::kResults ? Lanes : 1;

  Value values[kCount];

  UNIGPU_DETAIL_INLINE void clear() {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = Fold::identity();
  }

  UNIGPU_DETAIL_INLINE void add(const Totals& other, const Data& data) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) Fold::apply(values[i], other.values[i], data);
  }

  UNIGPU_DETAIL_INLINE void add(const Loaded& loaded, const Data& data) {
    const auto pack = bit_cast<Pack<Input, Lanes>>(loaded);
    Totals part;
#pragma unroll
    for (int i = 0; i < Lanes; ++i) {
      if (i < kCount) {
        part.values[i % kCount] = convert<Value>(pack.lanes[i]);
      } else {
        Fold::apply(part.values[0], convert<Value>(pack.lanes[i]), data);
      }
    }
    add(part, data);
  }

  // Folds in one thread's share of one split, for `Results` results with the given first values.
  template <int Results>
  static UNIGPU_DETAIL_INLINE void gather(Totals (&totals)[Results], const char* (&rows)[Results],
                                          const ReducePlan& plan, int64_t split, int level,
                                          const Data& data) {
    static_assert(G != Grouping::kRagged || Results == 1);
    int64_t steps = plan.folded.count;
    if constexpr (G == Grouping::kRagged) {
      const int64_t head =
          smaller<int64_t>(bytes_until(rows[0], sizeof(Loaded)) / sizeof(Input), steps);
      const int64_t packs = uint64_t(steps - head) / Lanes, singles = steps - packs * Lanes;
#pragma unroll 1
      for (int i = level; split == 0 && i < singles; i += plan.depth) {
        const char* address = rows[0] + (i < head ? i : i + packs * Lanes) * sizeof(Input);
        Fold::apply(totals[0].values[0], convert<Value>(load<Input, Alignment>(address)), data);
      }
      rows[0] += head * sizeof(Input);
      steps = packs;
    }
    const int64_t end = smaller(steps, (split + 1) * plan.steps_per_split);
    int64_t first = split * plan.steps_per_split + level;
    Stepper<Flat> stepper(plan.folded, first, plan.depth);
#pragma unroll 1
    for (; first < end; first += Loads * plan.depth) {
      const int remaining = int(smaller<int64_t>(end - first, Loads * plan.depth));
      Loaded loaded[Loads][Results];
#pragma unroll
      for (int i = 0; i < Loads; ++i) {
        if (int(i * plan.depth) >= remaining) continue;
        const int64_t offset = G == Grouping::kRagged
                                   ? (first + i * plan.depth) * int64_t(sizeof(Loaded))
                                   : stepper.next();
#pragma unroll
        for (int r = 0; r < Results; ++r) loaded[i][r] = at<Loaded>(rows[r] + offset);
      }
#pragma unroll
      for (int i = 0; i < Loads; ++i) {
        if (int(i * plan.depth) >= remaining) continue;
#pragma unroll
        for (int r = 0; r < Results; ++r) totals[r].add(loaded[i][r], data);
      }
    }
  }

  // Leaves the fold of all levels in level 0. Threads of one result are `spacing` apart.
  UNIGPU_DETAIL_INLINE void join_levels(Totals* slot, int spacing, int level, int depth,
                                        const Data& data) {
#pragma unroll 1
    for (int live = depth; live > 1;) {
      const int half = (live + 1) / 2;
      if (level >= half && level < live) *slot = *this;
      __syncthreads();
      if (level + half < live) add(slot[half * spacing], data);
      live = half;
    }
    if (depth > 1) __syncthreads();
  }
};

extern __shared__ Bits<kPackBytes, kPackBytes> reduce_scratch[];

// A thread has `Loads` loads in flight for each of `Results` results. `Flat` is for plans with at
// most one axis of each sort.
template <class Fold, class Input, class Output, int Alignment, int Lanes, Grouping G, bool Flat,
          int Loads, int Results>
__global__ void __launch_bounds__(256)
    reduce_kernel(const ReducePlan plan, typename Fold::Data data) {
  using Sums = Totals<Fold, Input, Alignment, Lanes, G, Flat, Loads>;
  const int width = plan.width, depth = plan.depth, thread = threadIdx.x;
  const int across = plan.depth_is_fastest ? thread / depth : thread % width;
  const int level = plan.depth_is_fastest ? thread % depth : thread / width;
  const int64_t count = plan.kept.count;
  const int64_t split = blockIdx.y, per_block = width * Results;

#pragma unroll 1
  for (int64_t first = blockIdx.x * per_block; first < count; first += gridDim.x * per_block) {
    Sums totals[Results];
    const char* rows[Results];
#pragma unroll
    for (int r = 0; r < Results; ++r) {
      // Threads past the end repeat the last result, which spares every load a test.
      const int64_t result = smaller(first + r * width + across, count - 1);
      rows[r] = reinterpret_cast<const char*>(plan.kept.source) +
                offset_of<Flat>(plan.kept, plan.kept.source_strides, result);
      totals[r].clear();
    }
    Sums::gather(totals, rows, plan, split, level, data);
#pragma unroll
    for (int r = 0; r < Results; ++r) {
      totals[r].join_levels(reinterpret_cast<Sums*>(reduce_scratch) + thread,
                            plan.depth_is_fastest ? 1 : width, level, depth, data);
      const int64_t result = first + r * width + across;
      if (level > 0 || result >= count) continue;
      const int64_t offset = offset_of<Flat>(plan.kept, plan.kept.destination_strides, result);
      const int64_t lane_stride = plan.kept.destination_strides[0] / Sums::kCount;
#pragma unroll
      for (int i = 0; i < Sums::kCount; ++i) {
        write_result<Fold, Output, Alignment>(plan, offset + i * lane_stride, split,
                                              totals[r].values[i]);
      }
    }
  }
}

}  // namespace unigpu::detail::reduction
