// A stable radix sort of a scatter's updates by their bins.
//
// Each pass counts one digit in every block's stretch, sums the counts up, and moves the entries.
// A block is one warp, of any width, which goes through its stretch in order.
#pragma once

#include <unigpu/reduction/box.h>
#include <unigpu/reduction/scatter.h>

namespace unigpu::detail::reduction {

// The bin in the high bits, and the update's position in the low ones.
using Entry = unsigned long long;
constexpr Entry kNoEntry = ~Entry(0);
constexpr int kMostDigits = 256;

// The first pass reads the indices, and leaves out those that are out of range.
struct SortPlan {
  ScatterPlan scatter;
  uint64_t from, to;
  uint64_t counts;  // for each digit: one for each block
  uint64_t totals;  // one for each digit, and their sum at index `kMostDigits`
  int position_bits, shift, digit_bits, is_first;
  int blocks, unused;

  UNIGPU_DETAIL_INLINE int digit_of(Entry entry) const {
    return int(entry >> shift) & ((1 << digit_bits) - 1);
  }
  UNIGPU_DETAIL_INLINE unsigned& count(int digit, int block) const {
    return global_pointer<unsigned>(counts)[digit * blocks + block];
  }
  UNIGPU_DETAIL_INLINE unsigned& total(int digit) const {
    return global_pointer<unsigned>(totals)[digit];
  }
};

// The whole warp calls `take(entry)` together, with `kNoEntry` in the lanes that have none.
template <class Index, int Alignment, class Take>
UNIGPU_DETAIL_INLINE void for_each_entry(const SortPlan& plan, Take take) {
  constexpr int kBatch = 8;
  const ScatterPlan& scatter = plan.scatter;
  const int begin = blockIdx.x * int(scatter.per_block);
  const int count = plan.is_first ? int(scatter.count) : int(plan.total(kMostDigits));
  const int end = smaller(count, begin + int(scatter.per_block));
#pragma unroll 1
  for (int first = begin; first < end; first += kBatch * warpSize) {
    Entry entries[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int position = smaller<int>(first + i * warpSize + threadIdx.x, end - 1);
      const char* const index = global_pointer(scatter.indices) + position * scatter.index_stride;
      entries[i] = plan.is_first ? Entry(load<Index, Alignment>(index))
                                 : global_pointer<Entry>(plan.from)[position];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int position = first + i * warpSize + threadIdx.x;
      Entry entry = entries[i];
      if (plan.is_first) {
        const int64_t bin = bin_of(scatter, Index(entry));
        entry = is_in_range(scatter, bin) ? Entry(bin) << plan.position_bits | position : kNoEntry;
      }
      take(position < end ? entry : kNoEntry, position < end, Index(entries[i]));
    }
  }
}

// Replaces each number by the sum of those before it, and returns the sum of all.
UNIGPU_DETAIL_INLINE unsigned sum_up(unsigned* numbers, int count) {
  const int each = (count + warpSize - 1) / warpSize, begin = threadIdx.x * each;
  const int end = smaller(count, begin + each);
  unsigned own = 0;
#pragma unroll 8
  for (int i = begin; i < end; ++i) own += numbers[i];
  unsigned through = own;
#pragma unroll
  for (int distance = 1; distance < warpSize; distance *= 2) {
    const unsigned earlier = __shfl_up(through, distance);
    if (int(threadIdx.x) >= distance) through += earlier;
  }
  unsigned before = through - own;
#pragma unroll 8
  for (int i = begin; i < end; ++i) {
    const unsigned number = numbers[i];
    numbers[i] = before;
    before += number;
  }
  return __shfl(through, warpSize - 1);
}

template <class Index, int Alignment>
__global__ void __launch_bounds__(64) count_digits_kernel(const SortPlan plan) {
  __shared__ unsigned counts[kMostDigits];
  const int digits = 1 << plan.digit_bits;
  for (int digit = threadIdx.x; digit < digits; digit += warpSize) counts[digit] = 0;
  __syncthreads();
  bool failed = false;
  Index bad_index = 0;
  for_each_entry<Index, Alignment>(plan, [&](Entry entry, bool exists, Index index) {
    if (entry != kNoEntry) {
      atomicAdd(counts + plan.digit_of(entry), 1u);
    } else if (exists) {
      failed = true, bad_index = index;
    }
  });
  __syncthreads();
  for (int digit = threadIdx.x; digit < digits; digit += warpSize) {
    plan.count(digit, blockIdx.x) = counts[digit];
  }
  if (failed) report_bad_index(plan.scatter, bad_index);
}

// One block for each digit.
__global__ void __launch_bounds__(64) sum_counts_kernel(const SortPlan plan) {
  const unsigned total = sum_up(&plan.count(blockIdx.x, 0), plan.blocks);
  if (threadIdx.x == 0) plan.total(blockIdx.x) = total;
}

// Entries are put in order in shared memory first, so that those of a digit are written together.
template <class Index, int Alignment>
__global__ void __launch_bounds__(64) move_entries_kernel(const SortPlan plan) {
  __shared__ unsigned next[kMostDigits], moves[kMostDigits];
  Entry* const ordered = in_shared<Entry>(0);
  const int digits = 1 << plan.digit_bits, lane = threadIdx.x, block = blockIdx.x;
  unsigned earlier[kMostDigits / warpSize];
#pragma unroll
  for (int i = 0; i < kMostDigits / warpSize; ++i) {
    const int digit = i * warpSize + lane;
    if (digit >= digits) continue;
    const unsigned total = moves[digit] = plan.total(digit);
    earlier[i] = plan.count(digit, block);
    next[digit] = (block + 1 < plan.blocks ? plan.count(digit, block + 1) : total) - earlier[i];
  }
  __syncthreads();
  const unsigned total = sum_up(moves, digits), count = sum_up(next, digits);
  if (plan.is_first && block == 0 && lane == 0) plan.total(kMostDigits) = total;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kMostDigits / warpSize; ++i) {
    const int digit = i * warpSize + lane;
    if (digit < digits) moves[digit] += earlier[i] - next[digit];
  }
  __syncthreads();

  for_each_entry<Index, Alignment>(plan, [&](Entry entry, bool, Index) {
    const int digit = plan.digit_of(entry);
    mask_t alike = __ballot(entry != kNoEntry);
#pragma unroll
    for (int bit = 1; bit < kMostDigits; bit *= 2) {
      const mask_t set = __ballot(digit & bit);
      alike &= digit & bit ? set : ~set;
    }
    const unsigned place = next[digit] + __popcll(alike & ((mask_t(1) << lane) - 1));
    __syncthreads();
    if (entry != kNoEntry) {
      ordered[place] = entry;
      if (alike >> lane == 1) next[digit] = place + 1;
    }
    __syncthreads();
  });
#pragma unroll 4
  for (unsigned i = lane; i < count; i += warpSize) {
    const Entry entry = ordered[i];
    global_pointer<Entry>(plan.to)[i + moves[plan.digit_of(entry)]] = entry;
  }
}

}  // namespace unigpu::detail::reduction
