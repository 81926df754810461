// Helpers that ask which lanes are active, called from more than one place.
#include <cooperative_groups.h>

__device__ int take_slot(int* counter) {
  const auto group = cooperative_groups::coalesced_threads();
  int first;
  if (group.thread_rank() == 0) first = atomicAdd(counter, group.size());
  return group.shfl(first, 0) + group.thread_rank();
}

__global__ void partitions(int* counts, int* thirds, int* others) {
  if (threadIdx.x % 3 == 0) {
    thirds[take_slot(counts)] = threadIdx.x;
  } else {
    others[take_slot(counts + 1)] = threadIdx.x;
  }
}

__device__ int count_twice() {
  const int first = __popcll(__activemask());
  return first + __popcll(__ballot(true));
}

// The repeated conditions invite the optimiser to give each side its own copy of what is between.
__global__ void rejoins(int (*out)[5], int rounds) {
  int* mine = out[threadIdx.x];
  const bool is_fourth = threadIdx.x % 4 == 0;
  if (is_fourth) mine[0] = count_twice();
  mine[1] = count_twice();
  if (is_fourth) mine[0] += 100;
  for (int round = 0; round < rounds; ++round) {
    if (is_fourth) mine[2] += 1;
    mine[2] += __popcll(__activemask());
  }
  for (unsigned round = 0; round < threadIdx.x % 4; ++round) mine[3] += count_twice();
  mine[4] = count_twice();
}
