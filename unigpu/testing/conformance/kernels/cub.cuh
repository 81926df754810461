// CUB's classes as its manual uses them. This also compiles against NVIDIA's own CUB.
//
// A kernel writes rows of results. Each row has a place for every item of the block.
#if defined(AS_HIPCUB)
#include <hipcub/hipcub.hpp>
namespace cub = hipcub;
#else
#include <cub/cub.cuh>
#endif

// The two halves of a word are the map x -> a * x + b. Composing them is associative but not
// commutative.
struct Compose {
  __device__ unsigned operator()(unsigned f, unsigned g) const {
    return (f >> 16) * (g >> 16) << 16 | (((g >> 16) * f + g) & 0xffff);
  }
};

template <class Fold>
struct RunningPrefix {
  unsigned total;
  __device__ unsigned operator()(unsigned aggregate) {
    unsigned before = total;
    total = Fold()(total, aggregate);
    return before;
  }
};

__device__ int rank() { return cub::RowMajorTid(blockDim.x, blockDim.y, blockDim.z); }

struct Rows {
  unsigned* next;
  __device__ void add(unsigned value) {
    next[rank()] = value;
    next += blockDim.x * blockDim.y * blockDim.z;
  }
  template <int Count>
  __device__ void add(unsigned (&items)[Count]) {
    for (int i = 0; i < Count; ++i) next[rank() * Count + i] = items[i];
    next += blockDim.x * blockDim.y * blockDim.z * Count;
  }
};

template <int Width>
__global__ void warps(const unsigned* in, unsigned* out, int valid, unsigned initial) {
  using Reduce = cub::WarpReduce<unsigned, Width>;
  using Scan = cub::WarpScan<unsigned, Width>;
  // Only a power of two tiles the warp.
  constexpr int spacing = Width & (Width - 1) ? 32 : Width;
  __shared__ union {
    typename Reduce::TempStorage reduce;
    typename Scan::TempStorage scan;
  } storage[128 / spacing];
  if (rank() % spacing >= Width) return;
  auto& mine = storage[rank() / spacing];
  unsigned x = in[rank()], y, z;
  Rows rows{out};

  rows.add(Reduce(mine.reduce).Sum(x));
  rows.add(Reduce(mine.reduce).Reduce(x, Compose(), valid));
  rows.add(Reduce(mine.reduce).Reduce(x, cub::Max()));
  rows.add(Reduce(mine.reduce).HeadSegmentedSum(x, x % 5 == 0));
  rows.add(Reduce(mine.reduce).TailSegmentedReduce(x, x % 5 == 0, Compose()));
  Scan(mine.scan).InclusiveSum(x, y);
  rows.add(y);
  Scan(mine.scan).ExclusiveSum(x, y, z);
  rows.add(y);
  rows.add(z);
  Scan(mine.scan).ExclusiveScan(x, y, initial, Compose(), z);
  rows.add(y);
  rows.add(z);
  Scan(mine.scan).Scan(x, y, z, initial, Compose());
  rows.add(y);
  rows.add(z);
  rows.add(Scan(mine.scan).Broadcast(x, valid - 1));
}

template <int X, int Y, int Z>
__global__ void reductions(const unsigned* in, unsigned* out, int valid) {
  using Pair = cub::KeyValuePair<int, double>;
  using Reduce = cub::BlockReduce<unsigned, X, cub::BLOCK_REDUCE_RAKING, Y, Z>;
  using Best = cub::BlockReduce<Pair, X, cub::BLOCK_REDUCE_WARP_REDUCTIONS, Y, Z>;
  __shared__ union {
    typename Reduce::TempStorage reduce;
    typename Best::TempStorage best;
  } storage;
  unsigned items[3], some;
  cub::LoadDirectBlocked(rank(), in, items);
  if (rank() < valid) some = in[rank()];
  Rows rows{out};

  rows.add(Reduce(storage.reduce).Reduce(items, Compose()));
  __syncthreads();
  rows.add(Reduce(storage.reduce).Sum(some, valid));
  __syncthreads();
  Pair pair(rank(), in[rank()] % 7);
  rows.add(Best(storage.best).Reduce(pair, cub::ArgMax()).key);
  rows.add(Best().Reduce(pair, cub::ArgMin()).key);
}

// The block may have any number of threads.
__global__ void short_block(const float* in, float* out) {
  using Reduce = cub::BlockReduce<float, 1024>;
  __shared__ Reduce::TempStorage storage;
  float least = Reduce(storage).Reduce(in[threadIdx.x], cub::Min(), blockDim.x);
  if (threadIdx.x == 0) *out = least;
}

template <int X, int Y, int Z>
__global__ void scans(const unsigned* in, unsigned* out, unsigned initial) {
  using Scan = cub::BlockScan<unsigned, X, cub::BLOCK_SCAN_WARP_SCANS, Y, Z>;
  __shared__ typename Scan::TempStorage storage;
  unsigned x = in[rank()], y, aggregate, items[3];
  Rows rows{out};

  Scan(storage).ExclusiveSum(x, y, aggregate);
  rows.add(y);
  rows.add(aggregate);
  __syncthreads();
  Scan(storage).ExclusiveScan(x, y, initial, Compose(), aggregate);
  rows.add(y);
  rows.add(aggregate);
  __syncthreads();
  cub::LoadDirectBlocked(rank(), in, items);
  Scan(storage).InclusiveScan(items, items, Compose());
  rows.add(items);
  RunningPrefix<Compose> prefix{initial};
  for (int tile = 0; tile < 3; ++tile) {
    __syncthreads();
    Scan(storage).InclusiveScan(in[tile * X * Y * Z + rank()], y, Compose(), prefix);
    rows.add(y);
  }
}

// Loads and stores by the algorithm of that number, with the items in between as rows.
template <int X, int Y, int Count, int Algorithm>
__device__ void load_and_store(const unsigned* in, Rows& rows, int valid) {
  using Load = cub::BlockLoad<unsigned, X, Count, cub::BlockLoadAlgorithm(Algorithm), Y>;
  using Store = cub::BlockStore<unsigned, X, Count, cub::BlockStoreAlgorithm(Algorithm), Y>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Store::TempStorage store;
  } storage;
  unsigned items[Count];
  bool is_full = valid == X * Y * Count;
  is_full ? Load(storage.load).Load(in, items) : Load(storage.load).Load(in, items, valid, 7);
  rows.add(items);
  __syncthreads();
  Store store(storage.store);
  is_full ? store.Store(rows.next, items) : store.Store(rows.next, items, valid);
  rows.next += X * Y * Count;
}

template <int X, int Y, int Count, int... Algorithms>
__global__ void tiles(const unsigned* in, unsigned* out, int valid) {
  Rows rows{out};
  (load_and_store<X, Y, Count, Algorithms>(in, rows, valid), ...);
}

template <int Threads, int Count, bool IsSliced>
__global__ void exchanges(const unsigned* in, unsigned* out, const int* places, int kept) {
  using Exchange = cub::BlockExchange<unsigned, Threads, Count, IsSliced>;
  __shared__ typename Exchange::TempStorage storage;
  unsigned items[Count], result[Count];
  int ranks[Count];
  bool is_kept[Count];
  cub::LoadDirectBlocked(rank(), in, items);
  cub::LoadDirectBlocked(rank(), places, ranks);
  for (int i = 0; i < Count; ++i) is_kept[i] = ranks[i] < kept;

  // NVIDIA's version of this method does not slice, and would overrun the smaller storage.
  if constexpr (!IsSliced) {
    Exchange(storage).ScatterToStripedFlagged(items, result, ranks, is_kept);
    cub::StoreDirectStriped<Threads>(rank(), out, result, kept);
    __syncthreads();
  }
  Rows rows{out + Threads * Count};
  Exchange(storage).ScatterToBlocked(items, result, ranks);
  rows.add(result);
  __syncthreads();
  Exchange(storage).BlockedToWarpStriped(items, result);
  rows.add(result);
  __syncthreads();
  Exchange(storage).BlockedToStriped(items, items);
  rows.add(items);
}

template <int Threads>
__global__ void differences(const unsigned* in, unsigned* out, int valid, unsigned outside) {
  using Adjacent = cub::BlockAdjacentDifference<unsigned, Threads>;
  __shared__ typename Adjacent::TempStorage storage;
  unsigned items[3], result[3];
  cub::LoadDirectBlocked(rank(), in, items);
  Rows rows{out};

  Adjacent(storage).SubtractLeftPartialTile(items, result, cub::Difference(), valid);
  rows.add(result);
  __syncthreads();
  Adjacent(storage).SubtractRight(items, items, cub::Difference(), outside);
  rows.add(items);
}

template <class Key, int X, int Y, int Count, class Value>
using Sort = cub::BlockRadixSort<Key, X, Count, Value, 4, true, cub::BLOCK_SCAN_WARP_SCANS,
                                 cudaSharedMemBankSizeFourByte, Y>;

// Gives the keys in ascending order, and the places that they have in descending order of some
// bits.
template <class Key, int X, int Y, int Count>
__global__ void sorts(const Key* in, Key* sorted, int* order, int begin_bit, int end_bit) {
  __shared__ union {
    typename Sort<Key, X, Y, Count, cub::NullType>::TempStorage keys;
    typename Sort<Key, X, Y, Count, int>::TempStorage pairs;
  } storage;
  Key keys[Count];
  int places[Count];
  cub::LoadDirectBlocked(rank(), in, keys);
  Sort<Key, X, Y, Count, cub::NullType>(storage.keys).Sort(keys);
  cub::StoreDirectBlocked(rank(), sorted, keys);
  __syncthreads();

  cub::LoadDirectBlocked(rank(), in, keys);
  for (int i = 0; i < Count; ++i) places[i] = rank() * Count + i;
  Sort<Key, X, Y, Count, int>(storage.pairs)
      .SortDescendingBlockedToStriped(keys, places, begin_bit, end_bit);
  cub::StoreDirectStriped<X * Y>(rank(), order, places);
}

__global__ void shuffles(const unsigned* in, unsigned* out) {
  Rows rows{out};
  rows.add(cub::ShuffleUp<8>(in[rank()], 2, 1, ~0ull));
  rows.add(cub::ShuffleDown<8>(in[rank()], 2, 6, ~0ull));
  rows.add(cub::ShuffleIndex<8>(in[rank()], 3, ~0ull));
  rows.add(cub::LaneId() + 100 * cub::WarpId());
  rows.add(__popcll(cub::LaneMaskLt()) + 100 * __popcll(cub::LaneMaskGt()));
}
