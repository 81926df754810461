// cub::BlockRadixSort: a stable sort by digits, from the lowest up.
#pragma once

#include <unigpu/cub/block_exchange.h>
#include <unigpu/cub/block_scan.h>
#include <unigpu/cub/traits.h>

#if !defined(UNIGPU_CUDA)
enum cudaSharedMemConfig {
  cudaSharedMemBankSizeDefault,
  cudaSharedMemBankSizeFourByte,
  cudaSharedMemBankSizeEightByte
};
#endif

namespace unigpu {
namespace cub_api {

// The unnamed parameters only tune NVIDIA's algorithm. Digits here have two bits, so that the
// counts of all four fit in one 64-bit integer, and one scan ranks the keys.
template <class Key, int DimX, int Count, class Value = NullType, int = 4, bool = true,
          BlockScanAlgorithm = BLOCK_SCAN_WARP_SCANS, int = 1, int DimY = 1, int DimZ = 1>
class BlockRadixSort {
  static_assert(Traits<Key>::PRIMITIVE,
                "unigpu: BlockRadixSort takes integers and floats of up to 64 bits as keys");
  static constexpr int key_bits = 8 * sizeof(Key), digit_bits = 2, counter_bits = 16;
  static_assert(DimX * DimY * DimZ * Count < 1 << counter_bits,
                "unigpu: BlockRadixSort takes fewer than 65536 keys");

  using Scan = BlockScan<uint64_t, DimX, BLOCK_SCAN_WARP_SCANS, DimY, DimZ>;
  template <class Item>
  using Exchange = BlockExchange<Item, DimX, Count, false, DimY, DimZ>;

 public:
  struct TempStorage {
    typename Scan::TempStorage scan;
    union {
      typename Exchange<Key>::TempStorage keys;
      typename Exchange<Value>::TempStorage values;
    };
  };

  __device__ __forceinline__ BlockRadixSort()
      : BlockRadixSort(cub_detail::private_storage<TempStorage>()) {}
  __device__ __forceinline__ BlockRadixSort(TempStorage& storage) : storage_(storage) {}

#define UNIGPU_SORT(Name, is_descending, ends_striped)                              \
  __device__ __forceinline__ void Name(Key(&keys)[Count], int begin_bit = 0,        \
                                       int end_bit = key_bits) {                    \
    sort<is_descending, ends_striped>(begin_bit, end_bit, keys);                    \
  }                                                                                 \
  __device__ __forceinline__ void Name(Key(&keys)[Count], Value(&values)[Count],    \
                                       int begin_bit = 0, int end_bit = key_bits) { \
    sort<is_descending, ends_striped>(begin_bit, end_bit, keys, &values);           \
  }
  UNIGPU_SORT(Sort, false, false)
  UNIGPU_SORT(SortDescending, true, false)
  UNIGPU_SORT(SortBlockedToStriped, false, true)
  UNIGPU_SORT(SortDescendingBlockedToStriped, true, true)
#undef UNIGPU_SORT

 private:
  // An empty range of bits still takes one pass, which gives the result its arrangement.
  template <bool IsDescending, bool EndsStriped>
  __device__ __forceinline__ void sort(int bit, int end_bit, Key (&keys)[Count],
                                       Value (*values)[Count] = nullptr) {
    do {
      int ranks[Count];
      rank<IsDescending>(keys, bit, cub_detail::at_most(digit_bits, end_bit - bit), ranks);
      bit += digit_bits;
      bool to_striped = EndsStriped && bit >= end_bit;
      scatter(storage_.keys, keys, ranks, to_striped);
      if (values) {
        __syncthreads();
        scatter(storage_.values, *values, ranks, to_striped);
      }
    } while (bit < end_bit);
  }

  template <bool IsDescending>
  __device__ __forceinline__ static int digit_of(Key key, int bit, int width) {
    auto bits = detail::bit_cast<detail::bits_t<Key>>(key);
    // The two zeros of a float are equal keys, which keep their order.
    if (!detail::is_integer<Key>::value && bits == Traits<Key>::HIGH_BIT) bits = 0;
    bits = Traits<Key>::TwiddleIn(bits);
    if (IsDescending) bits = ~bits;
    return width > 0 ? bits >> bit & ((1 << width) - 1) : 0;
  }

  // The scan's barriers also separate this pass's writes to the tile from the last pass's reads.
  template <bool IsDescending>
  __device__ __forceinline__ void rank(Key (&keys)[Count], int bit, int width,
                                       int (&ranks)[Count]) {
    int shifts[Count];
    uint64_t counters = 0, totals;
    for (int i = 0; i < Count; ++i) {
      shifts[i] = counter_bits * digit_of<IsDescending>(keys[i], bit, width);
      counters += 1ull << shifts[i];
    }
    Scan(storage_.scan).ExclusiveSum(counters, counters, totals);
    // The keys of each digit come after all those of the lower digits.
    while (totals <<= counter_bits) counters += totals;
    for (int i = 0; i < Count; ++i) {
      ranks[i] = uint16_t(counters >> shifts[i]);
      counters += 1ull << shifts[i];
    }
  }

  template <class Item>
  __device__ __forceinline__ static void scatter(typename Exchange<Item>::TempStorage& storage,
                                                 Item (&items)[Count], int (&ranks)[Count],
                                                 bool to_striped) {
    if (to_striped) {
      Exchange<Item>(storage).ScatterToStriped(items, ranks);
    } else {
      Exchange<Item>(storage).ScatterToBlocked(items, ranks);
    }
  }

  TempStorage& storage_;
};

}  // namespace cub_api
}  // namespace unigpu
