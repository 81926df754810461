// Running folds along one axis.
//
// Each level takes consecutive steps of its line. It goes over them once for their total, and once
// more, from the fold of all that comes before, to fill the destination's image.
#pragma once

#include <unigpu/reduction/prefixes.h>

namespace unigpu::detail::reduction {

template <class Fold, class Input, class Output, int Alignment>
__global__ void __launch_bounds__(256, 4)
    scan_kernel(const PrefixPlan plan, typename Fold::Data data, bool is_inclusive, int ahead) {
  using Value = typename Fold::Lhs;
  using Total = Partial<Fold>;
  constexpr int kSize = sizeof(Output), kUnroll = sizeof(Value) > 16 ? 1 : 4;
  constexpr int kLanes =
      Alignment == kPackBytes && is_power_of_two(kSize) ? larger(1, kPackBytes / kSize) : 1;
  const LinePlan& lines = plan.lines;
  const BoxAxis& axis = lines.box.axes[lines.axis];
  const int to_pitch = axis.pitches[kDestination], from_pitch = axis.pitches[kSource];
  const Prefixes<Fold> prefixes(plan, data);
  const Item own = lines.item(threadIdx.x);
  list_rows<kDestination>(lines.box);
  list_rows<kSource>(lines.box);
  const int64_t number = block_number(plan);
  const Share share(lines, number);
  Stretch stretch(lines, share);

  // Without totals, every line lies in one box and has one level, and a thread may take several.
  const bool has_totals = lines.depth.value > 1 || lines.boxes_per_group > 1;
  const int line = threadIdx.x;
  const bool has_carry = has_totals && line < lines.lines.value;
  // A split of several boxes is read twice: first for the total that later splits wait for.
  const int passes = lines.splits > 1 && share.count > 1 ? 2 : 1;
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) {
    for_each_box(lines.box, share.first, share.count, [&](const Corner& corner, int) {
      const Part<kDestination, Output, Alignment> destination(lines.box, corner);
      const Part<kSource, Input, Alignment> source(lines.box, corner);
      source.stage();
      // One slow load holds up every later block, so a later block's input is fetched to the cache.
      if (kCanPrefetch && ahead && number + ahead < gridDim.x) {
        const Corner later = corner_of(lines.box, Share(lines, number + ahead).first);
        Part<kSource, Input, Alignment>(lines.box, later).prefetch();
      }
      if (has_carry && pass == 0 && stretch.begins()) prefixes.carry(line) = Total::nothing();
      const int side = corner.side(axis);
      const auto steps_of = [&](const Item& item) {
        const int left = corner.has(item.first.coordinates) ? side - item.level * plan.steps : 0;
        return smaller(left, plan.steps);
      };
      const auto read = [&](const Item& item, int step) {
        const int place =
            item.first.places[kSource] + (item.level * plan.steps + step) * from_pitch;
        return convert<Value>(load<Input, Alignment>(in_shared(source.start + place)));
      };
      finish_staging();

      const bool writes = pass + 1 == passes;
      if (has_totals) {
        Total total = Total::nothing();
        const int steps = int(threadIdx.x) < lines.items ? steps_of(own) : 0;
        if (steps > 0) total = {read(own, 0), Total::kHasValue};
#pragma unroll kUnroll
        for (int step = 1; step < steps; ++step) Fold::apply(total.value, read(own, step), data);
        prefixes.join_levels(own, total);
        if (lines.splits > 1 && pass == 0 && stretch.ends()) {
          const Total earlier =
              prefixes.look_back(share, has_carry ? prefixes.through(line) : total);
          if (has_carry) prefixes.carry(line) = earlier;
          __syncthreads();
        } else if (has_carry && !writes) {
          prefixes.carry(line) = prefixes.through(line);
        }
      }
      stretch.advance();
      if (!writes) return;

      lines.for_each_item(own, [&](const Item& item) {
        const int steps = steps_of(item);
        if (steps <= 0) return;
        Total total = has_totals ? prefixes.before(item.line, item.level) : Total::nothing();
        int place = destination.start + item.first.places[kDestination] +
                    item.level * plan.steps * to_pitch;
        const auto write = [&](const Value& before) {
          store<Alignment>(in_shared(place), convert<Output>(is_inclusive ? total.value : before));
          place += to_pitch;
        };
        const Value carried = total.value;
        total = total.then({read(item, 0), Total::kHasValue}, data);
        write(carried);
        // Reads are batched by hand. The compiler cannot do so, since the two images may overlap.
        int step = 1;
        const auto take = [&](auto count) {
#pragma unroll 1
          for (; step + count.value <= steps; step += count.value) {
            Value values[count.value];
#pragma unroll
            for (int i = 0; i < count.value; ++i) values[i] = read(item, step + i);
#pragma unroll
            for (int i = 0; i < count.value; ++i) {
              const Value before = total.value;
              Fold::apply(total.value, values[i], data);
              write(before);
            }
          }
        };
        take(Count<kUnroll>());
        if (kUnroll > 1) take(Count<1>());
      });
      __syncthreads();
      if (has_carry) prefixes.carry(line) = prefixes.through(line);
      destination.template cover<kLanes>(
          [&](auto lanes, char* address, const Row& row, int column) {
            constexpr int kCount = decltype(lanes)::value;
            at<Stored<Output, kCount, Alignment>>(global_pointer(address)) =
                destination.template staged<kCount>(row, column);
          });
    });
  }
}

}  // namespace unigpu::detail::reduction
