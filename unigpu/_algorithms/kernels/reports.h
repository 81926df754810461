// How a kernel tells the host of a bad index. _runtime/queue/pending.py reads it at the next wait.
#pragma once

#include <unigpu/reduction/atomic.h>

namespace unigpu::detail::reduction {

enum class Fault { kIndex = 2, kOffset = 4, kOrder = 6 };

template <class Index>
UNIGPU_DETAIL_INLINE bool is_negative(Index index) {
  return Index(-1) < Index(1) && int64_t(index) < 0;
}

// The first fault is the one that stays.
template <class Index>
UNIGPU_DETAIL_INLINE void report(uint64_t address, Fault fault, Index index, int64_t limit) {
  using Field = unsigned long long;
  Field* const fields = global_pointer<Field>(address);
  if (peek(fields) == 0 && atomicCAS(fields, Field(0), Field(fault) - is_negative(index)) == 0) {
    atomicExch(fields + 1, Field(index));
    atomicExch(fields + 2, Field(limit));
  }
}

}  // namespace unigpu::detail::reduction
