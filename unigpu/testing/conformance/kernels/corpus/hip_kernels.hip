// Kernels written as HIP programmers write them, for any wavefront size. None knows of unigpu.
#include "hip/hip_runtime.h"
#include <hip/hip_fp16.h>
#include <hip/hip_bf16.h>
#include <hip/hip_complex.h>
#include <hip/hip_cooperative_groups.h>
#include <cstdint>
#include <limits>

namespace cg = cooperative_groups;

__global__ void triad(float4* __restrict__ a, const float4* __restrict__ b,
                      const float4* __restrict__ c, float scalar, size_t n) {
  const size_t stride = hipBlockDim_x * hipGridDim_x;
  for (size_t i = hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x; i < n; i += stride) {
    a[i] = b[i] + scalar * c[i];
  }
}

template <unsigned int BLOCK, typename T>
__launch_bounds__(BLOCK) __global__ void gemv(int n, const T* A, const T* x, T* y) {
  __shared__ T partial[BLOCK / warpSize];
  T sum = static_cast<T>(0);
  for (int j = threadIdx.x; j < n; j += BLOCK) sum += A[blockIdx.x * n + j] * x[j];
  for (int offset = warpSize / 2; offset > 0; offset >>= 1) sum += __shfl_down(sum, offset);
  if (__lane_id() == 0) partial[threadIdx.x / warpSize] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (unsigned w = 1; w < BLOCK / warpSize; ++w) sum += partial[w];
    y[blockIdx.x] = sum;
  }
}

// A stable split of one block's keys by one bit: a pass of radix sort.
__global__ void split_by_bit(const uint32_t* in, uint32_t* out, int bit) {
  HIP_DYNAMIC_SHARED(int, ones_in_wave)
  const int wave = threadIdx.x / warpSize, waves = blockDim.x / warpSize;
  const uint32_t key = in[threadIdx.x];
  const bool one = (key >> bit) & 1;
  const uint64_t votes = __ballot(one);
  if (__lane_id() == 0) ones_in_wave[wave] = __popcll(votes);
  __syncthreads();
  int before = __popcll(votes & ((UINT64_C(1) << __lane_id()) - 1)), ones = 0;
  for (int w = 0; w < waves; ++w) {
    if (w < wave) before += ones_in_wave[w];
    ones += ones_in_wave[w];
  }
  out[one ? blockDim.x - ones + before : threadIdx.x - before] = key;
}

__global__ void spmv_coo(int64_t nnz, const int32_t* rows, const int32_t* cols, const double* vals,
                         const double* x, double* y) {
  int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  if (i < nnz) unsafeAtomicAdd(y + rows[i], vals[i] * x[cols[i]]);
}

__global__ void haxpy(__half alpha, const __half2* x, __half2* y) {
  y[threadIdx.x] = __hfma2(__half2half2(alpha), x[threadIdx.x], y[threadIdx.x]);
}

__global__ void rms_norm(const uint16_t* bits, float* out, float eps) {
  cg::thread_block block = cg::this_thread_block();
  auto row = cg::tiled_partition<16>(block);
  const int i = block.group_index().x * block.size() + block.thread_rank();
  const float x = __bfloat162float(reinterpret_cast<const __hip_bfloat16*>(bits)[i]);
  float squares = x * x;
  for (unsigned m = row.size() / 2; m > 0; m /= 2) squares += row.shfl_xor(squares, m);
  out[i] = x * rsqrtf(squares / row.size() + eps);
}

__global__ void polyval(const hipFloatComplex* coefficients, int degree, hipFloatComplex* z) {
  hipFloatComplex p = make_hipFloatComplex(0.0f, 0.0f);
  for (int k = 0; k <= degree; ++k) p = hipCaddf(hipCmulf(p, z[threadIdx.x]), coefficients[k]);
  z[threadIdx.x] = p;
}

// One step of Bellman and Ford's shortest paths, repeated until a whole block changes nothing.
__global__ void shortest_paths(const float* weights, float* distances, int n) {
  extern __shared__ float best[];
  const int v = threadIdx.x;
  best[v] = v == 0 ? 0.0f : std::numeric_limits<float>::infinity();
  __syncthreads();
  for (bool changed = true; changed;) {
    float mine = best[v];
    for (int u = 0; u < n; ++u) mine = fminf(mine, best[u] + weights[u * n + v]);
    changed = __syncthreads_or(mine < best[v]);
    best[v] = mine;
    __syncthreads();
  }
  distances[v] = best[v];
}

__global__ void bounding_box(const double2* points, double* box) {
  const double2 p = points[blockIdx.x * blockDim.x + threadIdx.x];
  atomicMin(&box[0], p.x);
  atomicMin(&box[1], p.y);
  atomicMax(&box[2], p.x);
  atomicMax(&box[3], p.y);
}
