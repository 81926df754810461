// Cooperative groups. Each result goes into a row of its own.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

#define ROW(...)       \
  *rows = __VA_ARGS__; \
  rows += block.size();

template <unsigned Size>
__global__ void tiles(const int* values, long long* rows) {
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<Size> tile = cg::tiled_partition<Size>(block);
  int value = values[block.thread_rank()];
  rows += block.thread_rank();
  ROW(tile.meta_group_rank() * tile.size() + tile.thread_rank())
  ROW(tile.meta_group_size())
  ROW(tile.shfl(value, 2))
  ROW(tile.shfl_up(value, 1))
  ROW(tile.shfl_down(value, 1))
  ROW(tile.shfl_xor(value, 1))
  ROW(tile.ballot(value & 1))
  ROW(cg::reduce(tile, value, cg::greater<int>()))
  ROW(cg::inclusive_scan(tile, value))
  ROW(cg::exclusive_scan(tile, value))
  ROW(cg::tiled_partition(block, Size).thread_rank())
  ROW(cg::this_grid().thread_rank())
  tile.sync();
  cg::sync(block);
}

// One atomic operation for each group of threads that take the branch together.
__global__ void keep_odd(const int* values, int* kept, int* count) {
  int value = values[threadIdx.x];
  if (value & 1) {
    cg::coalesced_group active = cg::coalesced_threads();
    int start = 0;
    if (active.thread_rank() == 0) start = atomicAdd(count, int(active.size()));
    kept[active.shfl(start, 0) + active.thread_rank()] = value;
  }
}
