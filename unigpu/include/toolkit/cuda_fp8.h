// NVIDIA's floats of 8 bits, for the targets that have no CUDA toolkit.
#pragma once

#include <unigpu/detail/float8.h>

#define __CUDA_FP8_TYPES_EXIST__

enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

UNIGPU_FLOAT8_FUNCTIONS(__nv, saturate_all)

#define UNIGPU_FLOAT8(name, Count, format)                                              \
  struct name##_##format                                                                \
      : unigpu::detail::float8::Count<unigpu::detail::float8::format,                   \
                                      unigpu::detail::float8::Overflow::saturate_all> { \
    using Count::Count;                                                                 \
  };
UNIGPU_FLOAT8(__nv_fp8, One, e4m3)
UNIGPU_FLOAT8(__nv_fp8, One, e5m2)
UNIGPU_FLOAT8(__nv_fp8x2, Two, e4m3)
UNIGPU_FLOAT8(__nv_fp8x2, Two, e5m2)
UNIGPU_FLOAT8(__nv_fp8x4, Four, e4m3)
UNIGPU_FLOAT8(__nv_fp8x4, Four, e5m2)
#undef UNIGPU_FLOAT8
