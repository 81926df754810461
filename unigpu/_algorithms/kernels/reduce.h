// Folding along axes. The order is fixed by the plan alone, so every run gives the same bits.
//
// Lines run along one of the folded axes, and each item keeps a total in shared memory. At the end
// of a group, those that belong to one result are joined.
#pragma once

#include <unigpu/reduction/lines.h>
#include <unigpu/reduction/loops.h>

namespace unigpu::detail::reduction {

// The destination has no image. Its pitches number the totals instead: first by the kept axes, then
// by the folded ones, and last by the level. With several splits, each writes partial results.
struct ReducePlan {
  LinePlan lines;
  int64_t split_stride;
  int results;
  // Where a box has many results and all of their values, a thread takes `kComb` of them at once,
  // which lie `teeth` apart along the axis `combed`. `kept_axes` then counts such combs.
  int combs, combed, teeth;
  int lines_per_result, unused;
  AxisList kept_axes, other_axes;
};

template <class Fold, class Input, class Output, int Alignment>
UNIGPU_DETAIL_INLINE void fold_combs(const ReducePlan& plan, const Corner& corner, int start,
                                     const typename Fold::Data& data) {
  using Value = typename Fold::Lhs;
  constexpr int kComb = sizeof(Value) > 16 ? 1 : 8;
  const BoxPlan& box = plan.lines.box;
  const BoxAxis &along = box.axes[plan.lines.axis], &combed = box.axes[plan.combed];
  const int steps = along.side.value, pitch = along.pitches[kSource];
  const int tooth = plan.teeth * combed.pitches[kSource], tooth_cut = plan.teeth * combed.cut;
  const int64_t stride = plan.teeth * combed.strides[kDestination];
#pragma unroll 1
  for (int comb = threadIdx.x; comb < plan.combs; comb += blockDim.x) {
    const Spot spot = locate<kDestination>(box, plan.kept_axes, comb);
    bool exists[kComb];
    Value totals[kComb];
#pragma unroll
    for (int i = 0; i < kComb; ++i) {
      exists[i] = corner.has(spot.coordinates + i * tooth_cut);
      totals[i] = Fold::identity();
    }
#pragma unroll 1
    for (int line = 0; line < plan.lines_per_result; ++line) {
      int place = start + spot.places[kSource];
      place += locate<kSource>(box, plan.other_axes, line).places[kSource];
#pragma unroll 1
      for (int step = 0; step < steps; ++step, place += pitch) {
#pragma unroll
        for (int i = 0; i < kComb; ++i) {
          if (!exists[i]) continue;
          const Input value = load<Input, Alignment>(in_shared(place + i * tooth));
          accumulate<Fold>(totals[i], convert<Value>(value), data);
        }
      }
    }
    char* out = global_pointer(corner.addresses[kDestination]) + spot.offset;
#pragma unroll
    for (int i = 0; i < kComb; ++i, out += stride) {
      if (exists[i]) store<Alignment>(global_pointer(out), convert<Output>(totals[i]));
    }
  }
}

// The fold of every `results`-th total.
template <class Fold>
UNIGPU_DETAIL_INLINE typename Fold::Lhs joined(const typename Fold::Lhs* totals, int result,
                                               int count, int results,
                                               const typename Fold::Data& data) {
  typename Fold::Lhs total = totals[result];
#pragma unroll 1
  for (result += results; result < count; result += results)
    accumulate<Fold>(total, totals[result], data);
  return total;
}

// Leaves at most `kFanIn` totals for each result, and returns how many are left in all.
template <class Fold>
UNIGPU_DETAIL_INLINE int thin_out(typename Fold::Lhs* totals, int count, int results,
                                  const typename Fold::Data& data) {
  constexpr int kFanIn = 8;
#pragma unroll 1
  while (count > kFanIn * results) {
    const int left = (count - 1) / (kFanIn * results) * results + results;
#pragma unroll 1
    for (int i = threadIdx.x; i < left; i += blockDim.x) {
      totals[i] = joined<Fold>(totals, i, count, left, data);
    }
    __syncthreads();
    count = left;
  }
  return count;
}

template <class Fold, class Input, class Output, int Alignment>
__global__ void __launch_bounds__(256, 4)
    reduce_kernel(const ReducePlan plan, typename Fold::Data data) {
  using Value = typename Fold::Lhs;
  constexpr int kBatch = sizeof(Value) > 16 ? 1 : 4;
  const LinePlan& lines = plan.lines;
  const BoxAxis& axis = lines.box.axes[lines.axis];
  Value* const totals = in_shared<Value>(lines.totals);
  const int depth = lines.depth.value, pitch = axis.pitches[kSource], stride = depth * pitch;
  const Share share(lines, blockIdx.x);
  Stretch stretch(lines, share);
  const Item own = lines.item(threadIdx.x);
  list_rows<kSource>(lines.box);

  for_each_box(lines.box, share.first, share.count, [&](const Corner& corner, int) {
    const Part<kSource, Input, Alignment> source(lines.box, corner);
    source.stage();
    const int side = corner.side(axis);
    finish_staging();
    if (plan.combs)
      return fold_combs<Fold, Input, Output, Alignment>(plan, corner, source.start, data);
    lines.for_each_item(own, [&](const Item& item) {
      int place = source.start + item.first.places[kSource] + item.level * pitch;
      int left = corner.has(item.first.coordinates) ? side - item.level : 0;
      const auto next = [&] {
        const Value value = convert<Value>(load<Input, Alignment>(in_shared(place)));
        place += stride;
        return value;
      };
      Value total = Fold::identity();
#pragma unroll 2
      for (; left > (kBatch - 1) * depth; left -= kBatch * depth) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) accumulate<Fold>(total, next(), data);
      }
#pragma unroll
      for (int i = 0; i + 1 < kBatch; ++i) {
        if (left > i * depth) accumulate<Fold>(total, next(), data);
      }
      Value& kept = totals[item.first.places[kDestination] + item.level * lines.lines.value];
      if (!stretch.begins()) accumulate<Fold>(total, kept, data);
      kept = total;
    });

    if (stretch.ends()) {
      __syncthreads();
      const int count = thin_out<Fold>(totals, lines.items, plan.results, data);
      char* const out =
          global_pointer(corner.addresses[kDestination]) + share.split * plan.split_stride;
#pragma unroll 1
      for (int result = threadIdx.x; result < plan.results; result += blockDim.x) {
        const Value total = joined<Fold>(totals, result, count, plan.results, data);
        const Spot spot = locate<kDestination>(lines.box, plan.kept_axes, result);
        if (!corner.has(spot.coordinates)) continue;
        if (lines.splits > 1) {
          store<Alignment>(global_pointer(out + spot.offset), total);
        } else {
          store<Alignment>(global_pointer(out + spot.offset), convert<Output>(total));
        }
      }
    }
    stretch.advance();
  });
}

struct DirectPlan {
  ReductionLayout kept;
  int64_t stride;  // of the one folded axis
  int steps, width;
  int has_partials, unused;  // whether the source holds a first pass's results
};

// The fold of every `depth`-th step from `first` on.
template <class Fold, class Input, int Alignment>
UNIGPU_DETAIL_INLINE typename Fold::Lhs fold_directly(const DirectPlan& plan, const char* line,
                                                      int first, int depth,
                                                      const typename Fold::Data& data) {
  using Value = typename Fold::Lhs;
  constexpr int kBatch = sizeof(Value) > 16 ? 1 : sizeof(Value) > 8 ? 4 : 16;
  Value total = Fold::identity();
#pragma unroll 1
  for (; first < plan.steps; first += kBatch * depth) {
    Input values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int step = smaller(first + i * depth, plan.steps - 1);
      values[i] = load<Input, Alignment>(line + step * plan.stride);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i * depth < plan.steps) accumulate<Fold>(total, convert<Value>(values[i]), data);
    }
  }
  return total;
}

// For the second pass, and for an input so small that a second launch would cost more than it
// saves. A block takes `width` neighbouring results, straight from memory.
template <class Fold, class Input, class Output, int Alignment>
__global__ void __launch_bounds__(1024)
    direct_kernel(const DirectPlan plan, typename Fold::Data data) {
  using Value = typename Fold::Lhs;
  const ReductionLayout& kept = plan.kept;
  const int width = plan.width, depth = blockDim.x / width, level = threadIdx.x / width;
  const int64_t result = int64_t(blockIdx.x) * width + threadIdx.x % width;
  const char* const line = global_pointer(kept.source) +
                           offset_of(kept, kept.source_strides, smaller(result, kept.count - 1));
  const Value total = !kSame<Input, Value> && plan.has_partials
                          ? fold_directly<Fold, Value, Alignment>(plan, line, level, depth, data)
                          : fold_directly<Fold, Input, Alignment>(plan, line, level, depth, data);
  Value* const totals = in_shared<Value>(0);
  totals[threadIdx.x] = total;
  __syncthreads();
  const int count = thin_out<Fold>(totals, blockDim.x, width, data);
  if (level > 0 || result >= kept.count) return;
  store<Alignment>(
      global_pointer(kept.destination) + offset_of(kept, kept.destination_strides, result),
      convert<Output>(joined<Fold>(totals, threadIdx.x, count, width, data)));
}

}  // namespace unigpu::detail::reduction
