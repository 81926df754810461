// hip_bfloat16, the older of HIP's two bfloat16 types. <hip/hip_bf16.h> has the other.
#pragma once

#include <hip/hip_runtime.h>
#include <cuda_bf16.h>

struct hip_bfloat16 {
  uint16_t data;

  enum truncate_t { truncate };

  hip_bfloat16() = default;
  __device__ explicit hip_bfloat16(float x) : data(__bfloat16_as_ushort(__float2bfloat16_rn(x))) {}
  __device__ hip_bfloat16(float x, truncate_t)
      : data(__bfloat16_as_ushort(__float2bfloat16_rz(x))) {}
  __device__ hip_bfloat16& operator=(float x) { return *this = hip_bfloat16(x); }
  __device__ operator float() const { return __uint_as_float(unsigned(data) << 16); }

  static __device__ hip_bfloat16 round_to_bfloat16(float x) { return hip_bfloat16(x); }
  static __device__ hip_bfloat16 round_to_bfloat16(float x, truncate_t) { return {x, truncate}; }
};

// Comparisons and mixed arithmetic go through the conversion to float.
#define UNIGPU_ARITHMETIC(op)                                                                   \
  __device__ __forceinline__ hip_bfloat16 operator op(hip_bfloat16 a, hip_bfloat16 b) {         \
    return hip_bfloat16(float(a) op float(b));                                                  \
  }                                                                                             \
  __device__ __forceinline__ hip_bfloat16& operator op## = (hip_bfloat16 & a, hip_bfloat16 b) { \
    return a = a op b;                                                                          \
  }
UNIGPU_ARITHMETIC(+)
UNIGPU_ARITHMETIC(-)
UNIGPU_ARITHMETIC(*)
UNIGPU_ARITHMETIC(/)
#undef UNIGPU_ARITHMETIC

__device__ __forceinline__ hip_bfloat16 operator-(hip_bfloat16 a) {
  return hip_bfloat16(-float(a));
}

namespace unigpu {
namespace detail {

template <>
struct is_bfloat16<hip_bfloat16> : flag<true> {};

}  // namespace detail
}  // namespace unigpu
