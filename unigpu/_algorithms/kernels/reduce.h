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
  int64_t splits, steps, steps_per_split, split_stride;
  int64_t segments_per_row;
  uint32_t packs_per_segment;
  uint32_t width, depth;  // a block's threads across the results and along the folded axes
  uint32_t depth_is_fastest;
};

// Which adjacent elements a thread loads at once.
enum class Grouping {
  kResults,  // of neighbouring results; the plan's kept axis 0 counts packs
  kSteps,    // of one result; the plan's folded axis 0 counts packs
  kRagged,   // of one result; folded axis 0 is a row of at least a pack, which counts elements and
             // starts anywhere, and a step is a segment of a row
};

template <bool Flat>
UNIGPU_DETAIL_INLINE int64_t offset_of(const ReductionLayout& axes, const int64_t* strides,
                                       int64_t index, int axis = 0) {
  if constexpr (Flat) return index * strides[0];
  int64_t offset = 0;
#pragma unroll 1
  for (; axis + 1 < int(axes.rank); ++axis) {
    offset += split_off(index, axes.shape[axis]) * strides[axis];
  }
  return offset + index * strides[axis];
}

// `Fold` is an operator with `identity()`, whose type also holds the partial results.
template <class Fold, class Output, int Alignment>
UNIGPU_DETAIL_INLINE void write_result(const ReducePlan& plan, int64_t offset, int64_t split,
                                       const typename Fold::Lhs& value) {
  char* const address = global_pointer(plan.kept.destination) + offset;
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
    const auto pack = unpack<Input, Lanes>(loaded);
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
    const ReductionLayout& axes = plan.folded;
    const int64_t begin = split * plan.steps_per_split;
    const int64_t end = smaller(plan.steps, begin + plan.steps_per_split);
    if constexpr (G != Grouping::kRagged) {
      add_packs(totals, rows, begin + level, end, plan.depth, data,
                [&](int64_t step) { return offset_of<Flat>(axes, axes.source_strides, step); });
    } else {
      static_assert(Results == 1);
#pragma unroll 1
      for (int64_t step = begin; step < end; ++step) {
        int64_t row = Flat ? 0 : step;
        const int64_t segment = Flat ? step : split_off(row, plan.segments_per_row);
        const int64_t offset = Flat ? 0 : offset_of<false>(axes, axes.source_strides, row, 1);
        add_segment(totals, rows[0] + offset, segment, plan, level, data);
      }
    }
  }

  // A row's first segment also takes the single elements before and after its aligned packs.
  static UNIGPU_DETAIL_INLINE void add_segment(Totals (&totals)[1], const char* row,
                                               int64_t segment, const ReducePlan& plan, int level,
                                               const Data& data) {
    const int64_t length = plan.folded.shape[0];
    const int head = bytes_until(row, sizeof(Loaded)) / sizeof(Input);
    const int64_t packs = uint64_t(length - head) / Lanes;
#pragma unroll 1
    for (int i = level; segment == 0 && i < int(length - packs * Lanes); i += plan.depth) {
      const char* address = row + (i < head ? i : i + packs * Lanes) * sizeof(Input);
      Fold::apply(totals[0].values[0], convert<Value>(load<Input, Alignment>(address)), data);
    }
    const char* aligned[] = {row + head * sizeof(Input)};
    const int64_t begin = segment * plan.packs_per_segment;
    add_packs(totals, aligned, begin + level, smaller(packs, begin + plan.packs_per_segment),
              plan.depth, data, [](int64_t pack) { return pack * int64_t(sizeof(Loaded)); });
  }

  template <int Results, class Offset>
  static UNIGPU_DETAIL_INLINE void add_packs(Totals (&totals)[Results],
                                             const char* (&rows)[Results], int64_t first,
                                             int64_t end, int spacing, const Data& data,
                                             Offset offset_of_step) {
#pragma unroll 1
    for (; first < end; first += Loads * spacing) {
      const int remaining = int(smaller<int64_t>(end - first, Loads * spacing));
      InFlight<Loaded[Results], Loads> loaded UNIGPU_DETAIL_UNSET;
#pragma unroll
      for (int i = 0; i < Loads; ++i) {
        if (i * spacing >= remaining) continue;
        const int64_t offset = offset_of_step(first + i * spacing);
#pragma unroll
        for (int r = 0; r < Results; ++r) loaded.packs[i][r] = at<Loaded>(rows[r] + offset);
      }
#pragma unroll
      for (int i = 0; i < Loads; ++i) {
        if (i * spacing >= remaining) continue;
#pragma unroll
        for (int r = 0; r < Results; ++r) totals[r].add(loaded.packs[i][r], data);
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
      rows[r] = global_pointer(plan.kept.source) +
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
