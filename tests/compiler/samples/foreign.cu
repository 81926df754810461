// Built by nvcc in the tests, as a project with its own build would.

struct Range {
  double scale;
  int count;
};

struct Large {
  char bytes[8000];
};

__device__ int calls;

extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
  if (i == 0) calls += 1;
}

namespace tools {
__global__ void ramp(char first, Range range, double* out) {
  if (threadIdx.x < range.count) out[threadIdx.x] = first + range.scale * threadIdx.x;
}
}  // namespace tools

extern "C" __global__ void pick(int index, Large large, char* out) { *out = large.bytes[index]; }
