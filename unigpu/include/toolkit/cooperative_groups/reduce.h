// cooperative_groups::reduce and its operators, for the targets that have no CUDA toolkit.
#pragma once

#include <cooperative_groups.h>

namespace cooperative_groups {

#define UNIGPU_OPERATOR(name, result)                                                   \
  template <class Type>                                                                 \
  struct name {                                                                         \
    __device__ __forceinline__ Type operator()(Type a, Type b) const { return result; } \
  };
UNIGPU_OPERATOR(plus, a + b)
UNIGPU_OPERATOR(less, b < a ? b : a)
UNIGPU_OPERATOR(greater, a < b ? b : a)
UNIGPU_OPERATOR(bit_and, a& b)
UNIGPU_OPERATOR(bit_or, a | b)
UNIGPU_OPERATOR(bit_xor, a ^ b)
#undef UNIGPU_OPERATOR

template <class Group, class Type, class Fold>
__device__ __forceinline__ auto reduce(const Group& group, Type value, Fold fold) {
  decltype(fold(value, value)) total = value;
  unsigned rank = group.thread_rank(), count = __popcll(group.lanes_);
  for (unsigned step = 1; step < group.size(); step *= 2) {
    bool has_partner = rank + step < count;
    auto other = group.shfl(total, has_partner ? rank + step : rank);
    if (has_partner) total = fold(total, other);
  }
  return group.shfl(total, 0);
}

}  // namespace cooperative_groups
