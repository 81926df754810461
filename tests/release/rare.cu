// The other calls that a cpu image makes to the engine. saved/rare-*.bin were compiled from this
// file, which is apart because volatile data and __activemask change how a whole image runs.
#include <cassert>
#include <cstdio>

// Each thread writes four counts of the odd or equal elements in its warp and block.
__global__ void count(const int* x, int* counts) {
  int value = x[threadIdx.x];
  int* mine = counts + 4 * threadIdx.x;
  mine[0] = __popcll(__ballot_sync(~0ull, value % 2));
  mine[1] = __popcll(__match_any_sync(~0ull, value));
  __syncwarp();
  mine[2] = __syncthreads_count(value % 2);
  mine[3] = 0;
  if (value % 2) mine[3] = __popcll(__activemask());
}

// The block's first thread waits for its last.
__global__ void hand_over(int* flag, volatile int* message, long long* ticks) {
  if (threadIdx.x == blockDim.x - 1) {
    message[0] = 42;
    __threadfence();
    atomicExch(flag, 1);
  } else if (threadIdx.x == 0) {
    long long start = clock64();
    while (atomicAdd(flag, 0) == 0) __nanosleep(1000);
    __threadfence();
    message[1] = message[0];
    *ticks = clock64() - start;
  }
}

__global__ void say(int number) { printf("number %d\n", number); }

__global__ void fail(int how) {
  assert(how != 1);
  if (how == 2) __trap();
}
