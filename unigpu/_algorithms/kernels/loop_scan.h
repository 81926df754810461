// scan and reduce_segments as plain loops.
//
// A thread takes up to `width` neighbouring lines at a time, through one split of the axis, which
// is the grid's y. With several splits, a first launch writes what each hands on to later ones.
#pragma once

#include <unigpu/reduction/loops.h>
#include <unigpu/reduction/offsets.h>
#include <unigpu/reduction/operators.h>

namespace unigpu::detail::reduction {

struct LoopPlan {
  ReductionLayout lines;
  uint64_t partials;  // one for each line in each split
  int64_t extent, destination_stride, source_stride, steps_per_split;
  int width, writes_partials;
};

// Neighbouring lines, of which there are `Most` at most.
template <class Fold, class Input, class Output, int Alignment, int Most>
class Strip {
  using Value = typename Fold::Lhs;
  // A long chain of additions into one float loses the low bits of each addend. So stretches are
  // folded in a tree, with this many branches at each node but the top one.
  // A GPU's stretches are short, and its compiler would take minutes to inline the tree.
#ifdef UNIGPU_CPU
  static constexpr int kHeight = sizeof(Value) * Most > 8192 ? 0 : 4;
#else
  static constexpr int kHeight = 0;
#endif
  static constexpr int kBranches = 16;

  const LoopPlan& plan_;
  const typename Fold::Data& data_;
  const int64_t line_;
  char* const destination_;
  const char* const source_;

 public:
  const int count;
  const Range steps;

  struct Totals {
    Value values[Most];
    bool is_set = false;
  };

  UNIGPU_DETAIL_INLINE Strip(const LoopPlan& plan, const typename Fold::Data& data, Range lines)
      : plan_(plan),
        data_(data),
        line_(lines.begin),
        destination_(global_pointer(plan.lines.destination) +
                     offset_of(plan.lines, plan.lines.destination_strides, line_)),
        source_(global_pointer(plan.lines.source) +
                offset_of(plan.lines, plan.lines.source_strides, line_)),
        count(smaller(smaller<int64_t>(plan.width, lines.end - line_),
                      plan.lines.shape[0] - line_ % plan.lines.shape[0])),
        steps{blockIdx.y * plan.steps_per_split,
              smaller(plan.extent, (blockIdx.y + int64_t(1)) * plan.steps_per_split)} {}

  template <int Height = kHeight>
  __device__ void add_steps(Totals& totals, Range range) const {
    if constexpr (Height == 0) {
      if (range.begin < range.end && !totals.is_set) add_step(totals, range.begin++);
      if (count == 1) return add_steps_of_one_line(totals.values[0], range);
      for (; range.begin < range.end; ++range.begin) add_step(totals, range.begin);
    } else {
      constexpr int64_t kStretch = int64_t(1) << 4 * Height;
      static_assert(kBranches == 1 << 4);
      if (range.end - range.begin <= kStretch) return add_steps<Height - 1>(totals, range);
      for (; range.begin < range.end; range.begin += kStretch) {
        Totals part;
        add_apart<Height - 1>(part, {range.begin, smaller(range.end, range.begin + kStretch)});
        add(totals, [&](int i) { return part.values[i]; });
      }
    }
  }

  UNIGPU_DETAIL_INLINE void add_splits(Totals& totals, int64_t first) const {
    for (int64_t split = first; split < blockIdx.y; ++split) {
      add(totals, [&](int i) { return partials(split)[i]; });
    }
  }

  UNIGPU_DETAIL_INLINE void hand_on(const Totals& totals) const {
    for (int i = 0; i < count; ++i) partials(blockIdx.y)[i] = value_of(totals, i);
  }

  UNIGPU_DETAIL_INLINE void write(int64_t step, const Totals& totals) const {
    for (int i = 0; i < count; ++i) write(step, i, value_of(totals, i));
  }

  // Each element is read before its result is written, which may be to the same place.
  UNIGPU_DETAIL_INLINE void scan(Totals& totals, bool is_inclusive) const {
    int64_t step = steps.begin;
    if (!totals.is_set) {
      add_step(totals, step);
      write(step++, is_inclusive ? totals : Totals{});
    }
    const auto advance = [&](Value& total, int i) __attribute__((always_inline)) {
      const Value before = total;
      Fold::apply(total, read(step, i), data_);
      write(step, i, is_inclusive ? total : before);
    };
    if (count == 1) {
      for (Value total = totals.values[0]; step < steps.end; ++step) advance(total, 0);
    }
    for (; step < steps.end; ++step) {
      for (int i = 0; i < count; ++i) advance(totals.values[i], i);
    }
  }

 private:
  // Not inlined, since each level of the tree would then double the code.
  template <int Height>
  UNIGPU_DETAIL_APART void add_apart(Totals& totals, Range range) const {
    add_steps<Height>(totals, range);
  }

  static UNIGPU_DETAIL_INLINE Value value_of(const Totals& totals, int i) {
    return totals.is_set ? totals.values[i] : Fold::identity();
  }

  UNIGPU_DETAIL_INLINE Value* partials(int64_t split) const {
    return global_pointer<Value>(plan_.partials) + split * plan_.lines.count + line_;
  }

  UNIGPU_DETAIL_INLINE Value read(int64_t step, int i) const {
    const int64_t offset = step * plan_.source_stride + i * plan_.lines.source_strides[0];
    return convert<Value>(load<Input, Alignment>(source_ + offset));
  }

  UNIGPU_DETAIL_INLINE void write(int64_t step, int i, const Value& value) const {
    const int64_t offset = step * plan_.destination_stride + i * plan_.lines.destination_strides[0];
    store<Alignment>(destination_ + offset, convert<Output>(value));
  }

  template <class Later>
  UNIGPU_DETAIL_INLINE void add(Totals& totals, Later later) const {
    if (totals.is_set) {
      for (int i = 0; i < count; ++i) Fold::apply(totals.values[i], later(i), data_);
    } else {
      for (int i = 0; i < count; ++i) totals.values[i] = later(i);
    }
    totals.is_set = true;
  }

  UNIGPU_DETAIL_INLINE void add_step(Totals& totals, int64_t step) const {
    add(totals, [&](int i) { return read(step, i); });
  }

  // With the total in a register.
  UNIGPU_DETAIL_INLINE void add_steps_of_one_line(Value& total, Range range) const {
    if (range.begin >= range.end) return;
    Value running = total;
    for (; range.begin < range.end; ++range.begin)
      Fold::apply(running, read(range.begin, 0), data_);
    total = running;
  }
};

template <class Lines, class Data, class Work>
UNIGPU_DETAIL_INLINE void for_each_strip(const LoopPlan& plan, const Data& data, Work work) {
  for (Range lines = own_range(plan.lines.count); lines.begin < lines.end;) {
    const Lines strip(plan, data, lines);
    work(strip);
    lines.begin += strip.count;
  }
}

template <class Fold, class Input, class Output, int Alignment, int Most>
__global__ void loop_scan_kernel(const LoopPlan plan, typename Fold::Data data, bool is_inclusive) {
  using Lines = Strip<Fold, Input, Output, Alignment, Most>;
  for_each_strip<Lines>(plan, data, [&](const Lines& strip) {
    typename Lines::Totals totals;
    if (plan.writes_partials) {
      strip.add_steps(totals, strip.steps);
      return strip.hand_on(totals);
    }
    strip.add_splits(totals, 0);
    strip.scan(totals, is_inclusive);
  });
}

// A split writes the segments that end in it, and hands on its part of the one that goes on.
template <class Fold, class Input, class Output, class Offset, int Alignment, int Most>
__global__ void loop_segments_kernel(const LoopPlan plan, typename Fold::Data data,
                                     const OffsetsPlan offsets_plan) {
  using Lines = Strip<Fold, Input, Output, Alignment, Most>;
  const Offsets<Offset, Alignment> offsets{offsets_plan};
  for_each_strip<Lines>(plan, data, [&](const Lines& strip) {
    const Range steps = strip.steps;
    const int64_t last =
        steps.end == plan.extent ? offsets_plan.count : offsets.first_after(steps.end);
    if (plan.writes_partials) {
      typename Lines::Totals totals;
      const Segment open =
          last < offsets_plan.count ? offsets.checked(offsets.pair_at(last)) : Segment{};
      strip.add_steps(totals, {larger(open.begin, steps.begin), smaller(open.end, steps.end)});
      return strip.hand_on(totals);
    }
    for (int64_t i = offsets.first_after(steps.begin); i < last; ++i) {
      typename Lines::Totals totals;
      const Segment segment = offsets.checked(offsets.pair_at(i));
      if (segment.begin < smaller(segment.end, steps.begin)) {
        strip.add_splits(totals, segment.begin / plan.steps_per_split);
      }
      strip.add_steps(totals,
                      {larger(segment.begin, steps.begin), smaller(segment.end, steps.end)});
      if (i > 0) strip.write(i - 1, totals);
    }
  });
}

}  // namespace unigpu::detail::reduction
