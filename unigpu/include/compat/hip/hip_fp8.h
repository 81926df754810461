// HIP's floats of 8 bits. Unlike NVIDIA's, they convert from and to floats without a cast.
#pragma once

#include <hip/hip_bf16.h>
#include <unigpu/detail/float8.h>

enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };
enum __hip_fp8_interpretation_t { __HIP_E4M3, __HIP_E5M2, __HIP_E4M3_FNUZ, __HIP_E5M2_FNUZ };

#define HIP_FP8_TYPE_OCP 1
#define HIP_FP8_TYPE_FNUZ 1

UNIGPU_FLOAT8_FUNCTIONS(__hip, saturate_finite)

#define UNIGPU_FLOAT8(name, Count, Wide, format)                                                   \
  struct name : unigpu::detail::float8::Count<unigpu::detail::float8::format,                      \
                                              unigpu::detail::float8::Overflow::saturate_finite> { \
    name() = default;                                                                              \
    template <class... Given, class = decltype(Count(Given()...))>                                 \
    __device__ __forceinline__ name(Given... given) : Count(given...) {}                           \
    __device__ __forceinline__ operator Wide() const { return Count::operator Wide(); }            \
  };
#define UNIGPU_FLOAT8_FORMAT(format)                       \
  UNIGPU_FLOAT8(__hip_fp8_##format, One, float, format)    \
  UNIGPU_FLOAT8(__hip_fp8x2_##format, Two, float2, format) \
  UNIGPU_FLOAT8(__hip_fp8x4_##format, Four, float4, format)
UNIGPU_FLOAT8_FORMAT(e4m3)
UNIGPU_FLOAT8_FORMAT(e5m2)
UNIGPU_FLOAT8_FORMAT(e4m3_fnuz)
UNIGPU_FLOAT8_FORMAT(e5m2_fnuz)
#undef UNIGPU_FLOAT8
#undef UNIGPU_FLOAT8_FORMAT
