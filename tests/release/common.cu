// What most kernels use. saved/common-*.bin were compiled from this file.
__constant__ int scale;
__device__ unsigned blocks_run;

struct Line {
  float slope;
  int offset;
};

// Each block reverses its part of `x`, and adds the scaled sum of that part to `total`.
__global__ void reverse_and_sum(const int* x, int* reversed, int* total) {
  __shared__ int tile[128];
  int first = blockIdx.x * blockDim.x;
  tile[threadIdx.x] = x[first + threadIdx.x];
  __syncthreads();
  int value = tile[blockDim.x - 1 - threadIdx.x];
  reversed[first + threadIdx.x] = value;
  for (int distance = warpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_down_sync(~0ull, value, distance);
  }
  if (threadIdx.x % warpSize == 0) atomicAdd(total, scale * value);
  if (threadIdx.x == 0) atomicAdd(&blocks_run, 1u);
}

// Moves each element of a block's part one place down, through dynamic shared memory.
__global__ void rotate(int* x) {
  extern __shared__ int part[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  part[threadIdx.x] = x[i];
  __syncthreads();
  x[i] = part[(threadIdx.x + 1) % blockDim.x];
}

template <class T>
__global__ void evaluate(Line line, T* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = line.slope * x[i] + line.offset;
}
