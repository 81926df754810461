// Each kernel has every thread update the same few cells, one cell for each function.
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <hip/hip_runtime.h>

template <class T>
__device__ void update_number(T* cells, T value, bool for_system) {
  atomicAdd(cells + 0, value);
  atomicSub(cells + 1, value);
  atomicMin(cells + 2, value);
  atomicMax(cells + 3, value);
  for_system ? atomicAdd_system(cells + 4, value) : atomicAdd(cells + 4, value);
  // Whatever the order, all that is swapped out and what stays add up to all that went in.
  atomicAdd(cells + 6, atomicExch(cells + 5, value));
  T seen = 0, expected;
  do {
    expected = seen;
    seen = atomicCAS(cells + 7, expected, expected + value);
  } while (seen != expected);
}

template <class T>
__global__ void numbers(T* cells, const T* values, bool for_system) {
  update_number(cells, values[blockIdx.x * blockDim.x + threadIdx.x], for_system);
}

template <class T>
__global__ void bitwise(T* cells, const T* values) {
  T value = values[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAnd(cells + 0, ~value);
  atomicOr(cells + 1, value);
  atomicXor(cells + 2, value);
}

__global__ void counters(unsigned* cells, unsigned* tickets, unsigned limit) {
  __shared__ unsigned in_block;
  if (threadIdx.x == 0) in_block = 0;
  __syncthreads();
  atomicInc(cells + 0, limit);
  atomicDec(cells + 1, limit);
  tickets[blockIdx.x * blockDim.x + threadIdx.x] = atomicAdd_block(&in_block, 1u);
}

// Odd threads update shared memory, through the same calls.
__global__ void either_memory(unsigned* cells, const unsigned* values) {
  __shared__ unsigned in_block[3];
  if (threadIdx.x < 3) in_block[threadIdx.x] = 0;
  __syncthreads();
  unsigned* const mine = threadIdx.x % 2 ? in_block : cells;
  atomicMax(mine + 0, values[threadIdx.x]);
  atomicXor(mine + 1, values[threadIdx.x]);
  atomicInc(mine + 2, 1000u);
  __syncthreads();
  if (threadIdx.x < 3) cells[3 + threadIdx.x] = in_block[threadIdx.x];
}

__global__ void add_unsafely(float* singles, double* doubles, int* integers, __half* halves,
                             const float* values) {
  __shared__ float in_block;
  if (threadIdx.x == 0) in_block = 0;
  __syncthreads();
  const int odd = threadIdx.x % 2;
  const float value = values[threadIdx.x];
  unsafeAtomicAdd(odd ? &in_block : singles, value);
  unsafeAtomicAdd(doubles + odd, value);
  unsafeAtomicAdd(integers + odd, int(value));
  unsafeAtomicAdd(halves + odd, __float2half(1));
  __syncthreads();
  if (threadIdx.x == 0) singles[1] = in_block;
}

__global__ void narrow(__half* halves, unsigned short* shorts, float* out) {
  __shared__ __nv_bfloat16 brains[2];
  if (threadIdx.x < 2) brains[threadIdx.x] = __float2bfloat16(0);
  __syncthreads();
  atomicAdd(halves + 1, __float2half(1));
  atomicAdd(reinterpret_cast<__half2*>(halves) + 2, __floats2half2_rn(1, 2));
  atomicAdd(brains + 1, __float2bfloat16(1));
  unsigned short seen = 0, expected;
  do {
    expected = seen;
    seen = atomicCAS(shorts + 1, expected, static_cast<unsigned short>(expected + 3));
  } while (seen != expected);
  __syncthreads();
  if (threadIdx.x < 2) out[threadIdx.x] = __bfloat162float(brains[threadIdx.x]);
}

__global__ void extremes(float* cells, const float* values) {
  atomicAdd(cells + 0, values[threadIdx.x]);
  atomicMin(cells + 1, values[threadIdx.x]);
  atomicMax(cells + 2, values[threadIdx.x]);
}

// The first thread waits for one of a later warp, which on cpu has not even started.
__global__ void hand_off(int* flag, int* message, int* received) {
  if (threadIdx.x == 0) {
    while (atomicAdd(flag, 0) == 0) continue;
    __threadfence();
    *received = __ldcg(message);
  } else if (threadIdx.x == 64) {
    __nanosleep(100);
    __stcg(message, 42);
    __threadfence();
    atomicExch(flag, 1);
  }
}
