// The scans of cooperative groups, for the targets that have no CUDA toolkit.
#pragma once

#include <cooperative_groups/reduce.h>

namespace cooperative_groups {

template <class Group, class Type, class Fold = plus<Type>>
__device__ __forceinline__ auto inclusive_scan(const Group& group, Type value, Fold fold = Fold()) {
  decltype(fold(value, value)) total = value;
  for (unsigned step = 1; step < group.size(); step *= 2) {
    auto before = group.shfl_up(total, step);
    if (group.thread_rank() >= step) total = fold(before, total);
  }
  return total;
}

// As in CUDA, the first thread gets a value-initialised Type whatever the operator.
template <class Group, class Type, class Fold = plus<Type>>
__device__ __forceinline__ auto exclusive_scan(const Group& group, Type value, Fold fold = Fold()) {
  auto before = group.shfl_up(inclusive_scan(group, value, fold), 1);
  return group.thread_rank() == 0 ? decltype(before)() : before;
}

}  // namespace cooperative_groups
