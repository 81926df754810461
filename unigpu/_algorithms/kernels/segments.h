// Folds of consecutive stretches of axis 0.
//
// Blocks share out the elements and not the segments, so uneven segments cost nothing. Each level
// stores a running fold, which starts again where a segment ends. The result of a segment that ends
// in the box is then read from the place of its last element.
#pragma once

#include <unigpu/reduction/offsets.h>
#include <unigpu/reduction/prefixes.h>

namespace unigpu::detail::reduction {

// The running folds take the place of the destination's image, or of the source's if they fit it.
struct SegmentsPlan {
  PrefixPlan prefixes;
  OffsetsPlan offsets;
  Divisor steps;  // of a line, that each level takes: at most 63
  // The next three are places in shared memory.
  int ends;     // a word for each level, with a bit set for each step at which a segment ends
  int bounds;   // for each of `kCorners` boxes, the range of the offsets that end in it
  int waiting;  // each line's part of the segment that began in an earlier split
  int is_in_place;
};

template <class Fold, class Input, class Output, class Offset, int Alignment>
__global__ void __launch_bounds__(128, 7)
    segments_kernel(const SegmentsPlan plan, typename Fold::Data data) {
  using Value = typename Fold::Lhs;
  using Total = Partial<Fold>;
  constexpr int kUnroll = sizeof(Value) > 16 ? 1 : 4, kOffsetsAtOnce = 4;
  const LinePlan& lines = plan.prefixes.lines;
  const BoxAxis& axis = lines.box.axes[lines.axis];
  const int to_pitch = axis.pitches[kDestination], from_pitch = axis.pitches[kSource];
  const Offsets<Offset, Alignment> offsets{plan.offsets};
  const Prefixes<Fold> prefixes(plan.prefixes, data);
  uint64_t* const ends = in_shared<uint64_t>(plan.ends);
  int64_t* const bounds = in_shared<int64_t>(plan.bounds);
  Total* const waiting = in_shared<Total>(plan.waiting);
  const Item own = lines.item(threadIdx.x);
  const int thread = threadIdx.x, depth = lines.depth.value, side = axis.side.value;
  const bool has_item = thread < lines.items, has_carry = thread < lines.lines.value;
  list_rows<kSource>(lines.box);
  if (thread < depth) ends[thread] = 0;
  if (has_carry) waiting[thread] = Total::nothing();
  const Share share(lines, block_number(plan.prefixes));
  Stretch stretch(lines, share);
  const int64_t split_begin = share.split * lines.boxes_per_block * side;
  int64_t first_of_split = 0;

  for_each_box(lines.box, share.first, share.count, [&](const Corner& corner, int number) {
    const Part<kSource, Input, Alignment> source(lines.box, corner);
    source.stage();
    if (has_carry && stretch.begins()) prefixes.carry(thread) = Total::nothing();
    if (number % kCorners == 0) {
      if (thread < 2 * smaller(kCorners, share.count - number)) {
        const int64_t box = (number + thread / 2) % stretch.length + thread % 2;
        bounds[thread] = offsets.first_after(split_begin + box * side);
      }
      __syncthreads();
    }
    const int64_t first = bounds[number % kCorners * 2], last = bounds[number % kCorners * 2 + 1];
    const int64_t box_begin = split_begin + int64_t(stretch.done) * side;
    const int length = corner.side(axis);
    if (number == 0) first_of_split = first;
#pragma unroll 1
    for (int64_t i = first + thread; i < last; i += kOffsetsAtOnce * blockDim.x) {
      uint64_t steps[kOffsetsAtOnce];
#pragma unroll
      for (int k = 0; k < kOffsetsAtOnce; ++k) {
        const int64_t next = i + k * blockDim.x;
        steps[k] = (next < last ? uint64_t(offsets[next]) : 0) - box_begin - 1;
      }
#pragma unroll
      for (const uint64_t step : steps) {
        if (step >= uint64_t(length)) continue;
        int level = int(step);
        const unsigned bit = plan.steps.split_off(level);
        atomicOr(reinterpret_cast<unsigned*>(ends + level) + bit / 32, 1u << bit % 32);
      }
    }
    finish_staging();

    const bool exists = has_item && corner.has(own.first.coordinates);
    const int running = own.first.places[kDestination] +
                        (plan.is_in_place ? source.start : lines.box.images[kDestination].start);
    Total total = Total::nothing();
    const int top = own.level * plan.steps.value;
    const int steps = exists ? smaller(length - top, plan.steps.value) : 0;
    if (steps > 0) {
      const uint64_t own_ends = ends[own.level], starts = own_ends << 1 | 1;
      int from = source.start + own.first.places[kSource] + top * from_pitch;
      int to = running + top * to_pitch, step = 0;
      const auto take = [&](auto count) {
#pragma unroll 1
        for (; step + count.value <= steps; step += count.value) {
          Value values[count.value];
#pragma unroll
          for (int i = 0; i < count.value; ++i, from += from_pitch) {
            values[i] = convert<Value>(load<Input, Alignment>(in_shared(from)));
          }
#pragma unroll
          for (int i = 0; i < count.value; ++i, to += to_pitch) {
            if (unsigned(starts >> step) & 1 << i) {
              total.value = values[i];
            } else {
              Fold::apply(total.value, values[i], data);
            }
            store<Alignment>(in_shared(to), total.value);
          }
        }
      };
      take(Count<kUnroll>());
      if (kUnroll > 1) take(Count<1>());
      total.state =
          (own_ends ? Total::kHasEnd : 0) | (own_ends >> (steps - 1) ? 0 : Total::kHasValue);
    }
    prefixes.join_levels(own, total);
    if (thread < depth) ends[thread] = 0;

    char* const results = global_pointer(corner.addresses[kDestination]) + own.first.offset;
    const auto write = [&](int64_t i, const Value& value) {
      char* const address = global_pointer(results + (i - 1) * plan.offsets.result_stride);
      store<Alignment>(address, convert<Output>(value));
    };
    // Each turn loads the offsets for the next, so as not to wait for them.
    int64_t i = exists ? first + own.level : last;
    Pack<Offset, 2> pair = {};
    if (i < last) pair = offsets.pair_at(i);
#pragma unroll 1
    for (; i < last; i += depth) {
      const Segment segment = offsets.checked(pair);
      if (i + depth < last) pair = offsets.pair_at(i + depth);
      const uint64_t step = segment.end - box_begin - 1;
      Total result = Total::nothing();
      if (segment.begin < segment.end && step < uint64_t(length)) {
        int level = int(step);
        const int64_t level_begin = segment.end - 1 - plan.steps.split_off(level);
        result = {load<Value, Alignment>(in_shared(running + int(step) * to_pitch)),
                  Total::kHasValue};
        if (segment.begin < level_begin)
          result = prefixes.before(own.line, level).then(result, data);
      }
      if (result.state && i == first_of_split && segment.begin < split_begin) {
        waiting[own.line] = result;
      } else if (i > 0) {
        write(i, result.value);
      }
    }
    __syncthreads();
    if (has_carry) prefixes.carry(thread) = total = prefixes.through(thread);

    if (lines.splits > 1 && stretch.ends()) {
      const Total earlier = prefixes.look_back(share, total);
      if (has_carry) prefixes.carry(thread) = earlier;
      __syncthreads();
      if (exists && own.level == 0 && waiting[own.line].state) {
        write(first_of_split, prefixes.carry(own.line).then(waiting[own.line], data).value);
      }
    }
    stretch.advance();
  });
}

}  // namespace unigpu::detail::reduction
