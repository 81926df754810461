// The warp functions, with masks that fit any warp size. Each result goes into a row of its own.
#include <hip/hip_runtime.h>

#define ALL (~0ull)
#define ROW(...)       \
  *rows = __VA_ARGS__; \
  rows += blockDim.x;

__global__ void shuffles(const long long* values, long long* rows, int operand, int width) {
  long long value = values[threadIdx.x];
  rows += threadIdx.x;
  ROW(__shfl_sync(ALL, value, operand, width))
  ROW(__shfl_up_sync(ALL, value, operand, width))
  ROW(__shfl_down_sync(ALL, value, operand, width))
  ROW(__shfl_xor_sync(ALL, value, operand, width))
  ROW(__shfl(value, operand, width))
  ROW(__shfl_up(value, operand, width))
  ROW(__shfl_down(double(value), operand, width))
  ROW(__shfl_xor(value, operand, width))
}

__global__ void votes(const int* values, unsigned long long* rows) {
  int value = values[threadIdx.x], equal;
  rows += threadIdx.x;
  ROW(__lane_id())
  ROW(__ballot_sync(ALL, value & 1))
  ROW(__ballot(value & 1))
  ROW(2 * __any_sync(ALL, value == 7) + __all_sync(ALL, value != 7))
  ROW(2 * __any(value == 7) + __all(value != 7))
  ROW(__match_any_sync(ALL, value % 4))
  ROW(__match_all_sync(ALL, value == 7 ? 0.5 : 1.5, &equal) != 0)
  ROW(equal != 0)

  // The lanes split into two groups, which work apart under their own masks.
  auto odd = __ballot_sync(ALL, value & 1);
  if (value & 1) {
    *rows = __shfl_sync(odd, value, __ffsll(odd) - 1);
  } else {
    *rows = __popcll(__ballot_sync(~odd, value > 50));
  }
  rows += blockDim.x;
  __syncwarp();

#if defined(UNIGPU_CUDA) && __CUDA_ARCH__ < 800
  ROW(unigpu::warp_reduce(value))
#else
  ROW(__reduce_add_sync(ALL, value))
#endif
  ROW(__syncthreads_count(value & 1))
  ROW(2 * !!__syncthreads_or(value == 7) + !!__syncthreads_and(value != 7))
}

// A map x -> scale * x + shift. Composing these is associative and not commutative.
struct Affine {
  unsigned scale, shift, count;
};

__global__ void reductions(const unsigned* values, unsigned* rows) {
  int threads = blockDim.x * blockDim.y, rank = threadIdx.x + blockDim.x * threadIdx.y;
  auto then = [](Affine a, Affine b) {
    return Affine{a.scale * b.scale, a.shift * b.scale + b.shift, a.count + b.count};
  };
  Affine mine = {3, values[rank], 1};
  rows[rank] = unigpu::warp_reduce(values[rank]);
  rows[rank + threads] = unigpu::warp_reduce(mine, then).shift;
  rows[rank + 2 * threads] = unigpu::block_reduce(values[rank]);
  rows[rank + 3 * threads] = unigpu::block_reduce(values[rank] + 1);
  rows[rank + 4 * threads] = unigpu::block_reduce(mine, then).shift;
}
