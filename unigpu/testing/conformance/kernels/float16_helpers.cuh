// Lets expressions give 16-bit floats, and use pairs of them.
#include <cuda_fp16.h>
#include <cuda_bf16.h>

__device__ inline long long widen(__half x) { return __double_as_longlong(__half2float(x)); }
__device__ inline long long widen(__nv_bfloat16 x) {
  return __double_as_longlong(__bfloat162float(x));
}

__device__ inline __half2 pair(__half x, __half y) { return __halves2half2(x, y); }
__device__ inline __nv_bfloat162 pair(__nv_bfloat16 x, __nv_bfloat16 y) {
  return __halves2bfloat162(x, y);
}

// Converts a whole array, in a loop that a host compiler vectorises.
__global__ void round_trip(const __half* halves, float* widened, __half* narrowed, int count) {
  for (int i = 0; i < count; ++i) {
    widened[i] = halves[i];
    narrowed[i] = widened[i] * 0.75f;
  }
}

// NVIDIA has these only from sm_80 on. The stand-ins let the rest of the table run on older GPUs.
#if defined(UNIGPU_CUDA) && __CUDA_ARCH__ < 800
__device__ __nv_bfloat16 __hfma(__nv_bfloat16 x, __nv_bfloat16 y, __nv_bfloat16 z) {
  const unsigned inexact = __fmaf_ru(x, y, z) != __fmaf_rd(x, y, z);
  return __uint_as_float(__float_as_uint(__fmaf_rz(x, y, z)) | inexact);
}
__device__ __nv_bfloat162 __hfma2(__nv_bfloat162 x, __nv_bfloat162 y, __nv_bfloat162 z) {
  return {__hfma(x.x, y.x, z.x), __hfma(x.y, y.y, z.y)};
}
#endif
