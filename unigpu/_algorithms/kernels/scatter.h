// Updates at computed indices. Blocks of any size are right, down to one host thread.
#pragma once

#include <unigpu/reduction/reports.h>
#include <unigpu/reduction/update.h>

namespace unigpu::detail::reduction {

struct ScatterPlan {
  uint64_t bins, indices, values, report;
  uint64_t partials;  // one row of `bin_count` folded values for each block of `bins_kernel`
  int64_t bin_stride, index_stride, value_stride;
  int64_t bin_count, count;
  int64_t per_block;  // each block takes one stretch of this many updates
  int64_t copies;     // of the private bins in one block
  int64_t rows;       // of `partials`
};

template <class Index>
UNIGPU_DETAIL_INLINE void report_bad_index(const ScatterPlan& plan, Index index) {
  report(plan.report, Fault::kIndex, index, plan.bin_count);
}

template <class Index>
UNIGPU_DETAIL_INLINE int64_t bin_of(const ScatterPlan& plan, Index index) {
  return is_negative(index) ? index + plan.bin_count : index;
}

UNIGPU_DETAIL_INLINE bool is_in_range(const ScatterPlan& plan, int64_t bin) {
  return uint64_t(bin) < uint64_t(plan.bin_count);
}

template <class T, int Batch>
UNIGPU_DETAIL_INLINE bool is_one_piece(const char* first, int64_t stride, int count) {
  return Batch > 1 && count == Batch && stride == sizeof(T) &&
         !misalignment(first, alignof(Stored<T, Batch, kPackBytes>));
}

// Up to `Batch` of the elements at `address`, in one piece where the layout allows.
template <int Alignment, class T, int Batch>
UNIGPU_DETAIL_INLINE void load_batch(Pack<T, Batch>& batch, uint64_t address, int64_t stride,
                                     int count) {
  using Whole = Stored<T, Batch, kPackBytes>;
  const char* const first = global_pointer(address);
  if (is_one_piece<T, Batch>(first, stride, count)) {
    const Whole whole = at<Whole>(first);
    batch = bit_cast<Pack<T, Batch>>(whole);
    return;
  }
#pragma unroll
  for (int i = 0; i < Batch; ++i) {
    if (i < count) batch.lanes[i] = load<T, Alignment>(first + i * stride);
  }
}

// The path with no branches that `kLoadsNeedStraightPath` asks for. Returns false, having loaded
// nothing, unless both batches are in one piece.
template <class Index, class Input, int Batch>
UNIGPU_DETAIL_INLINE bool load_whole_batches(Pack<Index, Batch>& indices,
                                             Pack<Input, Batch>& values, const ScatterPlan& plan,
                                             int64_t first, int count) {
  if constexpr (kLoadsNeedStraightPath) {
    const char* const first_index = global_pointer(plan.indices + first * plan.index_stride);
    const char* const first_value = global_pointer(plan.values + first * plan.value_stride);
    if (is_one_piece<Index, Batch>(first_index, plan.index_stride, count) &&
        is_one_piece<Input, Batch>(first_value, plan.value_stride, count)) {
      indices = load<Pack<Index, Batch>, kPackBytes>(first_index);
      values = load<Pack<Input, Batch>, kPackBytes>(first_value);
      return true;
    }
  }
  return false;
}

// After a loop around an atomic, NVIDIA's compiler lets a warp's lanes go their own ways, and each
// would then make its own trip to memory for the rest of the kernel.
UNIGPU_DETAIL_INLINE void rejoin_warp() {
#ifdef UNIGPU_CUDA
  __syncwarp();
#endif
}

// Calls `deliver(bin, value)` for this block's updates. A thread loads `Batch` adjacent ones at
// once. Unless `Fold` is void, it first folds those that follow each other into the same bin, which
// is what makes sorted and skewed indices fast.
template <class Fold, class Value, class Index, class Input, int Alignment, int Batch, class Data,
          class Deliver>
UNIGPU_DETAIL_INLINE void for_each_update(const ScatterPlan& plan, const Data& data,
                                          Deliver deliver) {
  const int64_t end = smaller(plan.count, (blockIdx.x + int64_t(1)) * plan.per_block);
  int64_t held_bin = -1;
  Value held;
  bool failed = false;
  Index bad_index = 0;
#pragma unroll 1
  for (int64_t start = blockIdx.x * plan.per_block; start < end; start += blockDim.x * Batch) {
    const int64_t first = start + threadIdx.x * Batch;
    const int count = int(smaller<int64_t>(end - first, Batch));
    Pack<Index, Batch> indices UNIGPU_DETAIL_UNSET;
    Pack<Input, Batch> values UNIGPU_DETAIL_UNSET;
    if (!load_whole_batches(indices, values, plan, first, count)) {
      load_batch<Alignment>(indices, plan.indices + first * plan.index_stride, plan.index_stride,
                            count);
      load_batch<Alignment>(values, plan.values + first * plan.value_stride, plan.value_stride,
                            count);
    }
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      rejoin_warp();
      if (i >= count) continue;
      const Index index = indices.lanes[i];
      const int64_t bin = bin_of(plan, index);
      if (!is_in_range(plan, bin)) {
        failed = true;
        bad_index = index;
      } else if constexpr (kSame<Fold, void>) {
        deliver(bin, convert<Value>(values.lanes[i]));
      } else if (bin == held_bin) {
        Fold::apply(held, convert<Value>(values.lanes[i]), data);
      } else {
        if (held_bin >= 0) deliver(held_bin, held);
        held_bin = bin;
        held = convert<Value>(values.lanes[i]);
      }
    }
    rejoin_warp();
  }
  if (held_bin >= 0) deliver(held_bin, held);
  if (failed) report_bad_index(plan, bad_index);
}

template <class U, class Fold, class Index, class Input, int Batch>
__global__ void __launch_bounds__(256)
    scatter_kernel(const ScatterPlan plan, typename U::Data data) {
  using Value = typename U::Rhs;
  for_each_update<Fold, Value, Index, Input, U::kAlignment, Batch>(
      plan, data, [&](int64_t bin, const Value& value) {
        U::one(global_pointer(plan.bins) + bin * plan.bin_stride, value, data);
      });
}

extern __shared__ Bits<kPackBytes, kPackBytes> private_bins[];

// Folds a block's updates into bins in shared memory, and writes those to its row of `partials`.
// Values that compare-and-swap cannot update have a lock for each bin. The locks follow the bins.
template <class Fold, class Index, class Input, int Alignment, int Batch, bool OneThread>
__global__ void __launch_bounds__(512)
    bins_kernel(const ScatterPlan plan, typename Fold::Data data) {
  using Value = typename Fold::Lhs;
  using U = Update<Fold, Access::kAtomicOnDevice, kPackBytes>;
  constexpr bool kLocked =
      !OneThread && !U::kByFields && !(kSwappable<Value> && sizeof(Value) <= 8);
  const int count = int(plan.bin_count), copies = int(plan.copies), all = count * copies;
  Value* const bins = reinterpret_cast<Value*>(private_bins);
  unsigned* const locks = reinterpret_cast<unsigned*>(private_bins) + (all * sizeof(Value) + 3) / 4;
  for (int i = threadIdx.x; i < all; i += blockDim.x) {
    bins[i] = Fold::identity();
    if (kLocked) locks[i] = 0;
  }
  __syncthreads();

  // Neighbouring threads use different copies, so that a warp seldom collides with itself.
  const int copy = threadIdx.x % copies;
  for_each_update<Fold, Value, Index, Input, Alignment, Batch>(
      plan, data, [&](int64_t bin, const Value& value) {
        const int slot = int(bin) * copies + copy;
        char* const address = reinterpret_cast<char*>(bins + slot);
        const auto change = [&](Value& total) { Fold::apply(total, value, data); };
        if constexpr (OneThread) {
          change(bins[slot]);
        } else if constexpr (kLocked) {
          under_lock<true>(locks + slot, [&] {
            Value total = load<Value, kPackBytes>(address);
            change(total);
            store_by_atomics(address, total);
          });
        } else {
          U::one(address, value, data);
        }
      });
  __syncthreads();

  Value* const row = global_pointer<Value>(plan.partials) + int64_t(blockIdx.x) * count;
  for (int bin = threadIdx.x; bin < count; bin += blockDim.x) {
    // Each thread starts at its own copy, which keeps a warp's reads in different banks.
    const Value* const all_copies = bins + bin * copies;
    Value total = all_copies[copy];
    for (int i = copy + 1; i < copy + copies; ++i) {
      Fold::apply(total, all_copies[i < copies ? i : i - copies], data);
    }
    row[bin] = total;
  }
}

// Applies the partials to the user's bins. Each row of the grid folds its share of them first, so
// that few threads contend for a bin. A bin that no update reached is left alone.
template <class U, class Fold>
__global__ void __launch_bounds__(256) merge_kernel(const ScatterPlan plan, typename U::Data data) {
  using Value = typename Fold::Lhs;
  const Value* const partials = global_pointer<Value>(plan.partials);
  for (int64_t bin = blockIdx.x * blockDim.x + threadIdx.x; bin < plan.bin_count;
       bin += gridDim.x * blockDim.x) {
    Value total = Fold::identity();
#pragma unroll 8
    for (int row = blockIdx.y; row < int(plan.rows); row += gridDim.y) {
      Fold::apply(total, partials[row * plan.bin_count + bin], data);
    }
    if (!same_bits(total, Fold::identity())) {
      U::one(global_pointer(plan.bins) + bin * plan.bin_stride, total, data);
    }
  }
}

}  // namespace unigpu::detail::reduction
