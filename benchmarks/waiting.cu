// Kernels that wait at barriers or shuffles, and one that does not, for benchmarks/opencl.py.
// The same text is CUDA and OpenCL. A block has 256 threads.
#ifdef __OPENCL_VERSION__
#define KERNEL __attribute__((intel_reqd_sub_group_size(32))) kernel void
#define GLOBAL global
#define SHARED local
#define THREAD ((int)get_local_id(0))
#define BLOCK ((int)get_group_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define SWAP_LANES(value, mask) sub_group_shuffle_xor(value, mask)
#else
#define KERNEL __global__ void
#define GLOBAL
#define SHARED __shared__
#define THREAD int(threadIdx.x)
#define BLOCK int(blockIdx.x)
#define BARRIER __syncthreads()
#define SWAP_LANES(value, mask) __shfl_xor_sync(0xffffffff, value, mask)
#endif

KERNEL scale(GLOBAL const float* in, GLOBAL float* out, int side) {
  out[BLOCK * 256 + THREAD] = 2 * in[BLOCK * 256 + THREAD];
}

KERNEL tiled_square(GLOBAL const float* in, GLOBAL float* out, int side) {
  SHARED float left[16][16], right[16][16];
  const int x = THREAD % 16, y = THREAD / 16;
  const int column = BLOCK % (side / 16) * 16 + x, row = BLOCK / (side / 16) * 16 + y;
  float total = 0;
  for (int start = 0; start < side; start += 16) {
    left[y][x] = in[row * side + start + x];
    right[y][x] = in[(start + y) * side + column];
    BARRIER;
    for (int k = 0; k < 16; ++k) total += left[y][k] * right[k][x];
    BARRIER;
  }
  out[row * side + column] = total;
}

KERNEL tree_sum(GLOBAL const float* in, GLOBAL float* out, int side) {
  SHARED float parts[256];
  parts[THREAD] = in[BLOCK * 256 + THREAD];
  for (int live = 128; live > 0; live /= 2) {
    BARRIER;
    if (THREAD < live) parts[THREAD] += parts[THREAD + live];
  }
  if (THREAD == 0) out[BLOCK] = parts[0];
}

KERNEL shuffle_sum(GLOBAL const float* in, GLOBAL float* out, int side) {
  SHARED float parts[8];
  float total = in[BLOCK * 256 + THREAD];
  for (int mask = 1; mask < 32; mask *= 2) total += SWAP_LANES(total, mask);
  if (THREAD % 32 == 0) parts[THREAD / 32] = total;
  BARRIER;
  if (THREAD == 0) {
    for (int warp = 1; warp < 8; ++warp) total += parts[warp];
    out[BLOCK] = total;
  }
}

KERNEL block_scan(GLOBAL const float* in, GLOBAL float* out, int side) {
  SHARED float totals[256];
  float total = in[BLOCK * 256 + THREAD];
  for (int gap = 1; gap < 256; gap *= 2) {
    totals[THREAD] = total;
    BARRIER;
    if (THREAD >= gap) total += totals[THREAD - gap];
    BARRIER;
  }
  out[BLOCK * 256 + THREAD] = total;
}
