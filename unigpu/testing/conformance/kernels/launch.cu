// Kernels that hand their arguments back, for the tests of checked launches.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class T>
__global__ void echo(T* out, T value) {
  *out = value;
}

__global__ void nothing() {}

__global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

__global__ void mixed(double* out, char a, double b, short c, float d, bool e, long long f) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = double(f);
}

__global__ void address_of(unsigned long long* out, const void* pointer) {
  *out = (unsigned long long)pointer;
}

__global__ void swap_pairs(float2* pairs) {
  float2 pair = pairs[threadIdx.x];
  pairs[threadIdx.x] = make_float2(pair.y, pair.x);
}

struct Particle {
  char tag;
  double mass;
  int cell;
};

struct Table {
  int values[500];
};

__global__ void gather(float* out, unigpu::View<const float, 2> in) {
  for (long long i = 0; i < in.shape(0); ++i) {
    for (long long j = 0; j < in.shape(1); ++j) *out++ = in(i, j);
  }
}

__global__ void negate(unigpu::View<float, 1> data) { data(threadIdx.x) = -data(threadIdx.x); }

__global__ void geometry(unsigned* out) {
  if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z == 0) {
    out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
    out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
  }
}

// Reverses `data` through dynamic shared memory, adding an offset from static shared memory.
__global__ void reverse(int* data, int count) {
  extern __shared__ int staged[];
  __shared__ int offsets[64];
  offsets[threadIdx.x] = threadIdx.x;
  for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = data[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    data[i] = staged[count - 1 - i] + offsets[63 - i % 64];
  }
}
