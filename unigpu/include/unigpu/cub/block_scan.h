// cub::BlockScan. An aggregate leaves out the initial value. Without an initial value or a
// callback, the first exclusive result is undefined.
#pragma once

#include <unigpu/cub/block_shape.h>
#include <unigpu/cub/warp_scan.h>

namespace unigpu {
namespace cub_api {

// All of these run the same code. It keeps the order of the threads, which is the most that any of
// CUB's algorithms promises.
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class Item, int DimX, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int DimY = 1, int DimZ = 1>
class BlockScan {
  using Shape = cub_detail::BlockShape<DimX, DimY, DimZ>;

 public:
  // The fields that are written before the first barrier differ from those read after the second.
  // So two scans need no barrier between them. Real files leave it out, and work on NVIDIA.
  struct TempStorage {
    Uninitialized<Item> totals[Shape::warps], prefixes[Shape::warps], aggregate;
  };

  __device__ __forceinline__ BlockScan() : BlockScan(cub_detail::private_storage<TempStorage>()) {}
  __device__ __forceinline__ BlockScan(TempStorage& storage) : storage_(storage) {}

// Each method takes one item for each thread, or an array of them.
#define UNIGPU_SCAN(Name, is_inclusive, types, parameters, ...)                             \
  template <class = void UNIGPU_UNPACK types>                                               \
  __device__ __forceinline__ void Name(Item input, Item& output UNIGPU_UNPACK parameters) { \
    scan<is_inclusive, 1>(&input, &output, __VA_ARGS__);                                    \
  }                                                                                         \
  template <int Count UNIGPU_UNPACK types>                                                  \
  __device__ __forceinline__ void Name(const Item(&input)[Count],                           \
                                       Item(&output)[Count] UNIGPU_UNPACK parameters) {     \
    scan<is_inclusive, Count>(input, output, __VA_ARGS__);                                  \
  }
#define UNIGPU_SCANS(SumName, ScanName, is_inclusive, start_of_sum)                                \
  UNIGPU_SCAN(SumName, is_inclusive, (), (), Sum(), start_of_sum)                                  \
  UNIGPU_SCAN(SumName, is_inclusive, (), (, Item & aggregate), Sum(), start_of_sum, &aggregate)    \
  UNIGPU_SCAN(SumName, is_inclusive, (, class Callback), (, Callback & callback), Sum(), callback) \
  UNIGPU_SCAN(ScanName, is_inclusive, (, class Fold), (, Fold fold), fold, NullType())             \
  UNIGPU_SCAN(ScanName, is_inclusive, (, class Fold), (, Fold fold, Item & aggregate), fold,       \
              NullType(), &aggregate)                                                              \
  UNIGPU_SCAN(ScanName, is_inclusive, (, class Fold), (, Item initial, Fold fold), fold,           \
              Initial{initial})                                                                    \
  UNIGPU_SCAN(ScanName, is_inclusive, (, class Fold),                                              \
              (, Item initial, Fold fold, Item & aggregate), fold, Initial{initial}, &aggregate)   \
  UNIGPU_SCAN(ScanName, is_inclusive, (, class Fold, class Callback),                              \
              (, Fold fold, Callback & callback), fold, callback)
#define UNIGPU_UNPACK(...) __VA_ARGS__
  UNIGPU_SCANS(InclusiveSum, InclusiveScan, true, NullType())
  UNIGPU_SCANS(ExclusiveSum, ExclusiveScan, false, Initial{Item{}})
#undef UNIGPU_UNPACK
#undef UNIGPU_SCANS
#undef UNIGPU_SCAN

 private:
  struct Initial {
    Item value;
    __device__ __forceinline__ Item operator()(const Item&) const { return value; }
  };

  // `start` maps the aggregate to what comes before the first item, or is a NullType if nothing
  // does.
  template <bool IsInclusive, int Count, class Fold, class Start>
  __device__ __forceinline__ void scan(const Item* input, Item* output, Fold fold, Start&& start,
                                       Item* aggregate = nullptr) {
    constexpr bool has_start = !detail::is_one_of<Start, NullType>::value;
    auto lanes = Shape::lanes();
    int warp = Shape::warp();

    Item running = lanes.scan(cub_detail::fold_items<Count>(input, fold), fold);
    if (lanes.position == lanes.size - 1) storage_.totals[warp].Alias() = running;
    running = lanes.from_previous(running);
    __syncthreads();
    if (warp == 0) scan_warps<has_start>(fold, start);
    __syncthreads();

    if (has_start || warp > 0) {
      Item prefix = storage_.prefixes[warp].Alias();
      if (lanes.position > 0) prefix = fold(prefix, running);
      running = prefix;
    }
    for (int i = 0; i < Count; ++i) {
      Item before = running, item = input[i];
      if (has_start || i > 0 || Shape::rank() > 0) item = fold(before, item);
      running = item;
      output[i] = IsInclusive ? running : before;
    }
    if (aggregate) *aggregate = storage_.aggregate.Alias();
  }

  // The whole first warp calls a callback, which may use warp functions. Its first lane's answer
  // counts.
  template <bool HasStart, class Fold, class Start>
  __device__ __forceinline__ void scan_warps(Fold& fold, Start& start) {
    constexpr int last = Shape::warps - 1;
    auto lanes = Shape::lanes();
    Item running = storage_.totals[cub_detail::at_most(lanes.position, last)].Alias();
    running = lanes.template scan<Shape::warps>(running, fold);
    if (lanes.position == last) storage_.aggregate.Alias() = running;
    if constexpr (HasStart) {
      Item aggregate = lanes.from(last, running);
      Item first = lanes.template from<Item>(0, start(aggregate));
      if (lanes.position == 0) storage_.prefixes[0].Alias() = first;
      if (lanes.position < last) running = fold(first, running);
    }
    if (lanes.position < last) storage_.prefixes[lanes.position + 1].Alias() = running;
  }

  TempStorage& storage_;
};

}  // namespace cub_api
}  // namespace unigpu
