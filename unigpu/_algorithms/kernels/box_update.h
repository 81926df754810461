// Element-wise updates between any two layouts.
//
// Both operands are copied to shared memory. Threads then follow the destination's runs, and look
// up each element's partner, which is the source's element at the same index.
#pragma once

#include <unigpu/reduction/box.h>
#include <unigpu/reduction/update.h>

namespace unigpu::detail::reduction {

// The table `partners` has the source's places for one period of a destination's run. Each cell of
// it serves the packs that start in one stretch of `Lanes` columns, so that a pack's entries lie
// side by side. An odd number of words puts neighbouring cells in different banks.
struct UpdatePlan {
  BoxPlan box;
  int boxes_per_block, partners;
  Divisor period;
  int period_pitch, entries;
  AxisList run_axes;
};

// A pack has `Lanes` elements. If `U` updates fewer at once, it is committed in several parts.
template <class U, int Lanes>
__global__ void __launch_bounds__(256) update_kernel(const UpdatePlan plan, typename U::Data data) {
  using Rhs = typename U::Rhs;
  constexpr int kCell = Lanes == 1 ? 1 : 2 * Lanes + 2;
  const BoxPlan& box = plan.box;
  uint16_t* const partners = in_shared<uint16_t>(plan.partners);
  list_rows<kDestination, Lanes>(box);
  list_rows<kSource, Lanes>(box);
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < plan.entries; i += blockDim.x) {
    const int column = i / kCell * Lanes + i % kCell;
    partners[i] = locate<kDestination, Lanes>(box, plan.run_axes, column).places[kSource];
  }

  const int64_t first = int64_t(blockIdx.x) * plan.boxes_per_block;
  const int count = smaller<int64_t>(plan.boxes_per_block, box.count - first);
  for_each_box(box, first, count, [&](const Corner& corner, int) {
    const Part<kDestination, typename U::Lhs, U::kAlignment> destination(box, corner);
    const Part<kSource, Rhs, U::kAlignment, (Lanes > 1)> source(box, corner);
    source.stage();
    if (U::kFetches) destination.stage();
    finish_staging();
    destination.template cover<Lanes>([&](auto lanes, char* address, const Row& row, int column) {
      constexpr int kCount = decltype(lanes)::value;
      int periods = column;
      const unsigned within = plan.period.split_off(periods);
      const uint16_t* const places = partners + within / Lanes * kCell + within % Lanes;
      const int start = source.start + row.places[kSource] + periods * plan.period_pitch;
      int found[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) found[i] = start + places[i];
      if (const int shift = box.images[kSource].swizzle; Lanes > 1 && shift) {
#pragma unroll
        for (int& place : found) place = swizzled(place, shift);
      }
      Pack<Rhs, kCount> rhs;
#pragma unroll
      for (int i = 0; i < kCount; ++i) rhs.lanes[i] = load<Rhs, U::kAlignment>(in_shared(found[i]));
      typename U::template Old<kCount> old = {};
      if constexpr (U::kFetches) old = destination.template staged<kCount>(row, column);
      if constexpr (kCount <= U::kLanes) {
        U::template commit<kCount>(global_pointer(address), old, rhs, data);
      } else {
        const auto parts = bit_cast<Pack<Pack<Rhs, U::kLanes>, kCount / U::kLanes>>(rhs);
#pragma unroll
        for (int i = 0; i < kCount / U::kLanes; ++i) {
          U::template commit<U::kLanes>(global_pointer(address) + i * U::kLanes * U::kLhsBytes, {},
                                        parts.lanes[i], data);
        }
      }
    });
  });
}

}  // namespace unigpu::detail::reduction
