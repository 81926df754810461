// Each kernel has every thread update the same few cells, one cell for each function.
#include <cuda_fp16.h>
#include <cuda_bf16.h>

template <class T>
__device__ void update_number(T* cells, T value) {
  atomicAdd(cells + 0, value);
  atomicSub(cells + 1, value);
  atomicMin(cells + 2, value);
  atomicMax(cells + 3, value);
  atomicAdd_system(cells + 4, value);
  // Whatever the order, all that is swapped out and what stays add up to all that went in.
  atomicAdd(cells + 6, atomicExch(cells + 5, value));
  T seen = 0, expected;
  do {
    expected = seen;
    seen = atomicCAS(cells + 7, expected, expected + value);
  } while (seen != expected);
}

template <class T>
__global__ void numbers(T* cells, const T* values) {
  update_number(cells, values[blockIdx.x * blockDim.x + threadIdx.x]);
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
