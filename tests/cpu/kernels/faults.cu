#include <assert.h>

__device__ __noinline__ int descend(int depth, int* out) {
  int frame[64];
  for (int i = 0; i < 64; ++i) frame[i] = out[i % 2];
  return depth < 0 ? 0 : descend(depth + 1, frame) + frame[depth % 64];
}

namespace faults {

// Thread 5 of block 2 commits the fault that `kind` picks, while others wait at a barrier.
__global__ void commit(int kind, int* out) {
  if (blockIdx.x == 2 && threadIdx.x == 5) {
    if (kind == 1) *reinterpret_cast<int*>(size_t(kind) * 8) = 1;
    if (kind == 2) __trap();
    assert(kind != 3);
    if (kind == 4) out[0] = descend(0, out);
    if (kind == 5) printf("%s\n", reinterpret_cast<const char*>(size_t(kind)));
    if (kind == 6) __builtin_trap();
    if (kind == 7) __syncwarp();
  }
  __syncthreads();
  if (blockIdx.x == 0) out[threadIdx.x] = threadIdx.x;
}

}  // namespace faults

__global__ void runs_off_the_end(int* out, size_t step) {
  for (size_t i = 0;; i += step) out[i] = 1;
}

__global__ void dies_holding_a_lock(int* lock) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __nanosleep(1000000);
  __trap();
}

__global__ void counts_until_told(int* stop, unsigned long long* counts, int n) {
  unsigned long long rounds = 0;
  for (; __atomic_load_n(stop, __ATOMIC_RELAXED) == 0; ++rounds) {
    for (int i = 0; i < n; ++i) atomicAdd(counts + 1 + i, 1);
    __atomic_store_n(stop + 1, 1, __ATOMIC_RELAXED);
  }
  counts[0] = rounds;
}
