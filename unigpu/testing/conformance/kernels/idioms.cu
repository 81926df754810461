// Habits that one vendor's compiler allows, and that real files therefore have.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <hip/hip_runtime.h>

namespace cg = cooperative_groups;

__device__ int store_and_return_nothing(int* place, int value) { *place = value; }

__global__ void lax_language(const int* in, int* out) {
  register int linux = threadIdx.x;
  float2 narrowed = {linux, in[linux]};
  auto add = [=] __device__(float a) { return a + narrowed.y; };
  store_and_return_nothing(out + linux, add(narrowed.x) + __builtin_nontemporal_load(in));
}

// Neither array is declared with the alignment of an int4. The first in shared memory has it.
__global__ void vectors_over_arrays(const int* in, int* out) {
  __shared__ int tile[4 * 64];
  __shared__ int flag;
  int local[4];
  *reinterpret_cast<int4*>(local) = reinterpret_cast<const int4*>(in)[threadIdx.x];
  reinterpret_cast<int4*>(tile)[threadIdx.x] = *reinterpret_cast<int4*>(local);
  // Many threads store one value.
  flag = 3;
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x] + flag;
}

// A narrow counter would wrap before the time is up, and so never get there.
__global__ void timed_spin(long long ticks, long long* elapsed) {
  const long long start = clock64();
  long long passed;
  do {
    passed = clock64() - start;
  } while (0 <= passed && passed < ticks);
  *elapsed = passed;
}

__global__ void partitions(const int* in, int* out) {
  __shared__ int values[64];
  cg::thread_block block = cg::this_thread_block();
  cg::memcpy_async(block, values, in, sizeof values);
  cg::wait(block);
  const int value = values[63 - threadIdx.x];
  auto tile = cg::tiled_partition<32>(block);
  out[threadIdx.x] = 100 * cg::labeled_partition(tile, value % 3).size() +
                     cg::binary_partition(tile, value % 2 == 1).thread_rank();
}
