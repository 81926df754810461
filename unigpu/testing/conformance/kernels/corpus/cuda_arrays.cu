// Dense and sparse array kernels, written as CUDA programmers write them. None knows of unigpu.
#include <cuda_runtime.h>
#include <stdint.h>
#include <stdio.h>

#define TILE 16
#define RADIUS 2
#define IDX(i, j, k) (((k) * ny + (j)) * nx + (i))

extern "C" __global__ void matmul_tiled(const float* __restrict__ A, const float* __restrict__ B,
                                        float* __restrict__ C, int M, int N, int K) {
  __shared__ float As[TILE][TILE];
  __shared__ float Bs[TILE][TILE];
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
  float acc = 0.0f;
  for (int t = 0; t < K; t += TILE) {
    As[ty][tx] = (row < M && t + tx < K) ? A[row * K + t + tx] : 0.0f;
    Bs[ty][tx] = (col < N && t + ty < K) ? B[(t + ty) * N + col] : 0.0f;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < TILE; ++k) acc = fmaf(As[ty][k], Bs[k][tx], acc);
    __syncthreads();
  }
  if (row < M && col < N) C[row * N + col] = acc;
}

template <typename T, int DIM, int ROWS>
__global__ void transpose(T* out, const T* in, int width, int height) {
  __shared__ T tile[DIM][DIM + 1];  // The extra column avoids bank conflicts.
  int x = blockIdx.x * DIM + threadIdx.x, y = blockIdx.y * DIM + threadIdx.y;
  for (int j = 0; j < DIM; j += ROWS)
    if (x < width && y + j < height) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * width + x];
  __syncthreads();
  x = blockIdx.y * DIM + threadIdx.x;
  y = blockIdx.x * DIM + threadIdx.y;
  for (int j = 0; j < DIM; j += ROWS)
    if (x < height && y + j < width) out[(y + j) * height + x] = tile[threadIdx.x][threadIdx.y + j];
}

__constant__ float c_filter[2 * RADIUS + 1][2 * RADIUS + 1];

__global__ void convolve2d(const unsigned char* image, float* out, int w, int h) {
  const int x = __mul24(blockIdx.x, blockDim.x) + threadIdx.x;
  const int y = __mul24(blockIdx.y, blockDim.y) + threadIdx.y;
  if (x >= w || y >= h) return;
  float sum = 0;
  for (int dy = -RADIUS; dy <= RADIUS; dy++)
    for (int dx = -RADIUS; dx <= RADIUS; dx++) {
      int u = min(max(x + dx, 0), w - 1), v = min(max(y + dy, 0), h - 1);
      sum += c_filter[dy + RADIUS][dx + RADIUS] * __ldg(&image[v * w + u]);
    }
  out[y * w + x] = sum;
}

__global__ void laplacian7(const double* u, double* out, int nx, int ny, int nz) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int j = blockIdx.y * blockDim.y + threadIdx.y;
  int k = blockIdx.z * blockDim.z + threadIdx.z;
  if (i < 1 || j < 1 || k < 1 || i > nx - 2 || j > ny - 2 || k > nz - 2) return;
  out[IDX(i, j, k)] = u[IDX(i - 1, j, k)] + u[IDX(i + 1, j, k)] + u[IDX(i, j - 1, k)] +
                      u[IDX(i, j + 1, k)] + u[IDX(i, j, k - 1)] + u[IDX(i, j, k + 1)] -
                      6.0 * u[IDX(i, j, k)];
}

// Work-efficient exclusive scan of 2 * blockDim.x values.
__global__ void scan_blelloch(int* data, int n) {
  extern __shared__ int temp[];
  int tid = threadIdx.x, offset = 1;
  temp[2 * tid] = data[2 * tid];
  temp[2 * tid + 1] = data[2 * tid + 1];
  for (int d = n >> 1; d > 0; d >>= 1, offset <<= 1) {
    __syncthreads();
    if (tid < d) temp[offset * (2 * tid + 2) - 1] += temp[offset * (2 * tid + 1) - 1];
  }
  if (tid == 0) temp[n - 1] = 0;
  for (int d = 1; d < n; d <<= 1) {
    offset >>= 1;
    __syncthreads();
    if (tid < d) {
      int a = offset * (2 * tid + 1) - 1, b = offset * (2 * tid + 2) - 1;
      int t = temp[a];
      temp[a] = temp[b];
      temp[b] += t;
    }
  }
  __syncthreads();
  data[2 * tid] = temp[2 * tid];
  data[2 * tid + 1] = temp[2 * tid + 1];
}

__global__ void histogram256(const uchar4* data, unsigned int* bins, size_t n4) {
  __shared__ unsigned int local[256];
  for (int b = threadIdx.x; b < 256; b += blockDim.x) local[b] = 0;
  __syncthreads();
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n4; i += gridDim.x * blockDim.x) {
    uchar4 v = data[i];
    atomicAdd(&local[v.x], 1);
    atomicAdd(&local[v.y], 1);
    atomicAdd(&local[v.z], 1);
    atomicAdd(&local[v.w], 1);
  }
  __syncthreads();
  for (int b = threadIdx.x; b < 256; b += blockDim.x) atomicAdd(&bins[b], local[b]);
}

template <class T>
__device__ inline void swap(T& a, T& b) {
  T t = a;
  a = b;
  b = t;
}

__global__ static void bitonic_sort(uint32_t* keys) {
  extern __shared__ uint32_t s_keys[];
  const unsigned tid = threadIdx.x;
  keys += blockIdx.x * blockDim.x;
  s_keys[tid] = keys[tid];
  __syncthreads();
  for (unsigned k = 2; k <= blockDim.x; k *= 2)
    for (unsigned j = k / 2; j > 0; j /= 2) {
      unsigned other = tid ^ j;
      if (other > tid && (s_keys[tid] > s_keys[other]) == ((tid & k) == 0))
        swap(s_keys[tid], s_keys[other]);
      __syncthreads();
    }
  keys[tid] = s_keys[tid];
}

// The last block to finish adds up the partial sums of all of them.
__device__ unsigned int blocks_done = 0;

__global__ void sum_single_pass(const float* in, float* partial, float* result, int n) {
  __shared__ float cache[64];
  __shared__ bool is_last;
  float sum = 0;
  for (int i = blockIdx.x * 64 + threadIdx.x; i < n; i += 64 * gridDim.x) sum += in[i];
  cache[threadIdx.x] = sum;
  __syncthreads();
  for (int s = 32; s > 0; s >>= 1) {
    if (threadIdx.x < s) cache[threadIdx.x] += cache[threadIdx.x + s];
    __syncthreads();
  }
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = cache[0];
    __threadfence();
    is_last = atomicInc(&blocks_done, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (is_last && threadIdx.x == 0) {
    float total = 0;
    for (int b = 0; b < gridDim.x; ++b) total += partial[b];
    *result = total;
  }
}
