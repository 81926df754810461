// Kernels that take 32 lanes for granted, as most CUDA does. None knows of unigpu.
#include <cuda_runtime.h>
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <float.h>
#include <math.h>

#define FULL_MASK 0xffffffff
#define WARP_SIZE 32

__inline__ __device__ float warpReduceSum(float val) {
  for (int offset = 16; offset > 0; offset /= 2) val += __shfl_down_sync(FULL_MASK, val, offset);
  return val;
}

__inline__ __device__ float blockReduceSum(float val) {
  static __shared__ float shared[32];
  int lane = threadIdx.x % warpSize, wid = threadIdx.x / warpSize;
  val = warpReduceSum(val);
  if (lane == 0) shared[wid] = val;
  __syncthreads();
  val = (threadIdx.x < blockDim.x / warpSize) ? shared[lane] : 0;
  if (wid == 0) val = warpReduceSum(val);
  return val;
}

__global__ void dot_half2(const half2* a, const half2* b, float* result, int n2) {
  float sum = 0.f;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n2; i += blockDim.x * gridDim.x) {
#if __CUDA_ARCH__ >= 530
    float2 p = __half22float2(__hmul2(a[i], b[i]));
    sum += p.x + p.y;
#endif
  }
  sum = blockReduceSum(sum);
  if (threadIdx.x == 0) atomicAdd(result, sum);
}

// One warp for each row.
__global__ void spmv_csr_vector(int rows, const int* ptr, const int* cols, const float* vals,
                                const float* x, float* y) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  int row = id >> 5, lane = id & 31;
  if (row >= rows) return;
  float sum = 0;
  for (int j = ptr[row] + lane; j < ptr[row + 1]; j += 32) sum += vals[j] * x[cols[j]];
  sum = warpReduceSum(sum);
  if (lane == 0) y[row] = sum;
}

__global__ void softmax_rows(const void* logits, float* out, int cols) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  const __nv_bfloat16* in = (const __nv_bfloat16*)logits + row * cols;
  out += row * cols;
  float top = -INFINITY, sum = 0.f;
  for (int c = threadIdx.x; c < cols; c += WARP_SIZE) top = fmaxf(top, __bfloat162float(in[c]));
  for (int m = 16; m; m >>= 1) top = fmaxf(top, __shfl_xor_sync(~0u, top, m));
  for (int c = threadIdx.x; c < cols; c += WARP_SIZE) sum += expf(float(in[c]) - top);
  for (int m = 16; m; m >>= 1) sum += __shfl_xor_sync(~0u, sum, m);
  for (int c = threadIdx.x; c < cols; c += WARP_SIZE) out[c] = expf(float(in[c]) - top) / sum;
}

__global__ void scan_shuffle(int* data) {
  __shared__ int totals[32];
  int lane = threadIdx.x & 0x1f, warp = threadIdx.x >> 5, v = data[threadIdx.x];
#pragma unroll
  for (int d = 1; d < 32; d <<= 1) {
    int up = __shfl_up_sync(FULL_MASK, v, d, 32);
    if (lane >= d) v += up;
  }
  if (lane == 31) totals[warp] = v;
  __syncthreads();
  for (int w = 0; w < warp; ++w) v += totals[w];
  data[threadIdx.x] = v;
}

__global__ void compact_positive(const int* in, int* out, int* count, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
  bool keep = i < n && in[i] > 0;
  unsigned mask = __ballot_sync(FULL_MASK, keep);
  if (keep) {
    int leader = __ffs(mask) - 1, base;
    if (lane == leader) base = atomicAdd(count, __popc(mask));
    base = __shfl_sync(mask, base, leader);
    out[base + __popc(mask & ((1u << lane) - 1))] = in[i];
  }
}

__global__ void pack_signs(const float* x, unsigned* words) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned word = __ballot_sync(0xFFFFFFFFu, x[i] < 0);
  if (i % 32 == 0) words[i / 32] = word;
}

// Lanes with the same key elect one of them to update its counter.
__global__ void count_keys(const int* keys, int* counts, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    unsigned peers = __match_any_sync(__activemask(), keys[i]);
    if ((threadIdx.x & 31) == __ffs(peers) - 1) atomicAdd(&counts[keys[i]], __popc(peers));
  }
}

template <unsigned int blockSize>
__global__ void min_unrolled(const float* in, float* out) {
  __shared__ float s[blockSize];
  unsigned int tid = threadIdx.x;
  s[tid] = in[blockIdx.x * blockSize + tid];
  __syncthreads();
  if (blockSize >= 128 && tid < 64) s[tid] = min(s[tid], s[tid + 64]);
  __syncthreads();
  if (tid < 32) {
    for (int step = 32; step > 0; step /= 2) {
      float v = min(s[tid], s[tid + step]);
      __syncwarp();
      s[tid] = v;
      __syncwarp();
    }
  }
  if (tid == 0) out[blockIdx.x] = s[0];
}
