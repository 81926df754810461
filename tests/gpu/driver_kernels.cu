// Kernels for testing a Driver directly.
#include <unigpu/portability.h>

__device__ int table[4] = {10, 11, 12, 13};

extern "C" __global__ void scale(const int* x, int* y, int factor) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = factor * x[i] + table[i % 4];
}

// Fills and then sums `count` words of dynamic shared memory, beside some static ones.
extern "C" __global__ void use_shared(int* out, int count) {
  extern __shared__ int dynamic[];
  __shared__ int fixed[64];
  for (int i = 0; i < count; ++i) ((volatile int*)dynamic)[i] = i % 7;
  for (int i = 0; i < 64; ++i) ((volatile int*)fixed)[i] = i;
  int sum = 0;
  for (int i = 0; i < count; ++i) sum += ((volatile int*)dynamic)[i];
  *out = sum + ((volatile int*)fixed)[count % 64];
}

extern "C" __global__ void wait_for(volatile int* flag) {
  while (*flag == 0) {
  }
}
