// Includes every header that has a stand-in, from both vendors at once, and uses a little of each.
#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <algorithm>
#include <cassert>
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <type_traits>
#include <utility>

#include <cuda.h>
#include <cuda_runtime.h>
#include <cuda_runtime_api.h>
#include <device_functions.h>
#include <device_launch_parameters.h>
#include <math_constants.h>
#include <vector_functions.h>
#include <vector_types.h>
#include <cuComplex.h>

// CUDA source keeps device code behind such tests.
#if !defined(__CUDACC__) || __CUDA_ARCH__ < 530 || CUDA_VERSION < 9000 || CUDART_VERSION < 9000
#error "CUDA's device code would be skipped"
#endif

#include <hip/hip_runtime.h>
#include <hip/hip_runtime_api.h>
#include <hip/device_functions.h>
#include <hip/hip_bf16.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_common.h>
#include <hip/hip_complex.h>
#include <hip/hip_fp16.h>
#include <hip/hip_math_constants.h>
#include <hip/math_functions.h>

#if !defined(__HIPCC__) || !__HIP_DEVICE_COMPILE__
#error "HIP's device code would be skipped"
#endif
#if defined(__HIP_PLATFORM_AMD__) + defined(__HIP_PLATFORM_NVIDIA__) != 1
#error "exactly one of HIP's platforms must be named"
#endif
#if defined(UNIGPU_CUDA) + defined(UNIGPU_HIP) + defined(UNIGPU_CPU) != 1
#error "exactly one backend must be named"
#endif

using namespace std;

#define LAYOUT(T, size, alignment) static_assert(sizeof(T) == size && alignof(T) == alignment, #T);
LAYOUT(char3, 3, 1)
LAYOUT(uchar4, 4, 4)
LAYOUT(short2, 4, 4)
LAYOUT(ushort4, 8, 8)
LAYOUT(int2, 8, 8)
LAYOUT(uint3, 12, 4)
LAYOUT(float3, 12, 4)
LAYOUT(float4, 16, 16)
LAYOUT(long2, 16, 16)
LAYOUT(double2, 16, 16)
LAYOUT(double3, 24, 8)
LAYOUT(half, 2, 2)
LAYOUT(half2, 4, 4)
LAYOUT(__hip_bfloat162, 4, 4)

struct __align__(16) Padded {
  char tag;
  double value;
};
static_assert(offsetof(Padded, value) == 8 && alignof(Padded) == 16, "");
static_assert(sizeof(__ballot(1)) == 8 && sizeof(__ballot_sync(~0ull, 1)) == 8, "");
static_assert(warpSize == UNIGPU_WARP_SIZE, "");
static_assert(numeric_limits<int8_t>::min() == INT8_MIN && numeric_limits<bool>::max(), "");
static_assert(numeric_limits<int64_t>::lowest() == LLONG_MIN, "");
static_assert(numeric_limits<std::uint64_t>::max() == UINT64_MAX, "");
static_assert(numeric_limits<unsigned>::digits10 == 9 && numeric_limits<int>::digits == 31, "");
static_assert(is_same<decay_t<const int&>, int>::value && is_pointer<int* const>::value, "");
static_assert(is_signed<float>::value && is_unsigned<make_unsigned_t<short>>::value, "");
static_assert(!is_signed<Padded>::value && is_trivially_copyable<float4>::value, "");
static_assert(is_same<decltype(std::sqrt(2.0f)), float>::value, "");
static_assert(is_same<decltype(std::pow(2, 2.0f)), double>::value, "");

__managed__ int unused;
__device__ float unbounded = INFINITY;

__global__ void constants(double* out) {
  const double all[] = {numeric_limits<float>::max(),
                        FLT_MIN,
                        FLT_EPSILON,
                        DBL_MAX,
                        numeric_limits<double>::min(),
                        DBL_EPSILON,
                        M_PI,
                        M_LN2,
                        HIP_PI_F,
                        CUDART_SQRT_TWO,
                        unbounded,
                        -numeric_limits<double>::infinity(),
                        NAN,
                        double(std::clamp(warpSize, 1, 5))};
  for (double value : all) *out++ = value;
}

__global__ void complex_numbers(const cuDoubleComplex* a, const hipDoubleComplex* b, double2* out) {
  double2 x = a[threadIdx.x], y = b[threadIdx.x];
  out += 5 * threadIdx.x;
  out[0] = cuCsub(cuCmul(x, y), cuConj(x));
  out[1] = hipCdiv(x, y);
  out[2] = hipCfma(x, y, x);
  out[3] = make_hipDoubleComplex(hipCabs(x), hipCsqabs(y));
  out[4] = cuComplexFloatToDouble(hipCmulf(hipComplexDoubleToFloat(x), make_cuComplex(0, 1)));
}

// A source's own operator wins over HIP's.
__device__ int2 operator*(int2 a, int2 b) { return make_int2(a.x * b.y, a.y * b.x); }

__global__ void vector_operators(float4* floats, int2* ints) {
  float4 a = floats[0], b = floats[1];
  a += 2 * b - 1.0f;
  floats[0] = -a / b;
  ints[0] = (ints[0] * ints[1]) << 1;
  ints[1] = make_int2(a == a, a != b);
}

__global__ void old_bfloat16(const float* in, float* out) {
  hip_bfloat16 x(in[0]), cut(in[0], hip_bfloat16::truncate);
  out[0] = x;
  out[1] = cut;
  out[2] = x * x;
}

__global__ void transpose_add(unigpu::View<const float, 2> from, unigpu::View<double, 3> to) {
  for (int64_t n = threadIdx.x; n < to.size(); n += blockDim.x) {
    int64_t k = n % to.shape(2), j = n / to.shape(2) % to.shape(1),
            i = n / to.shape(2) / to.shape(1);
    to(i, j, k) = from(k, j) + from.stride_bytes(0) * i;
  }
}

__noinline__ __device__ int twice(int x) { return 2 * x; }

__global__ void __launch_bounds__(64, 2) odds_and_ends(const int4* __restrict__ in, int* out) {
  long long start = clock64();
  int4 v = __ldg(in);
  int parts[4];
  memcpy(parts, &v, sizeof parts);
  std::swap(parts[0], parts[3]);
  int total = 0;
  for (int weight : {1, 10}) total += weight * twice(parts[0]);
  assert(total == 22 * v.w);
  out[0] = total + isnan(total) + __isinff(fma(2.0f, 0.5, 1));
  out[1] = clock64() >= start;
}
