// Kernels for the tests of attributes and of structures by value.

struct Step {
  int count;
  double size;
  struct {
    bool flag;
    short taps[3];
  } inner;
  const float* data;
};

__global__ void by_value(double* out, Step step) {
  *out = step.count * step.size + (step.inner.flag ? step.inner.taps[2] : 0) + *step.data;
}

__global__ void pair(double* out, float2 value) { *out = value.x - value.y; }

// An array that is indexed at run time cannot stay in registers.
__global__ void __launch_bounds__(128) hungry(int* data) {
  __shared__ int together[128];
  int own[1024];
  for (int i = 0; i < 1024; ++i) own[data[i] & 1023] = i;
  together[threadIdx.x] = own[data[threadIdx.x] & 1023];
  __syncthreads();
  data[threadIdx.x] = together[127 - threadIdx.x];
}
