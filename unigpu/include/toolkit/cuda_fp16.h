// __half and __half2, for the targets that have no CUDA toolkit.
#pragma once

#include <unigpu/detail/float16_formats.h>

#define UNIGPU_SCALAR __half
#define UNIGPU_PAIR __half2
#define UNIGPU_RAW __half_raw
#define UNIGPU_PAIR_RAW __half2_raw
#define UNIGPU_FORMAT unigpu::detail::Binary16
#define UNIGPU_NAME(prefix, suffix) prefix##half##suffix
#include <unigpu/detail/float16_type.h>

typedef __half half;
typedef __half __nv_half;
typedef __half nv_half;
typedef __half2 half2;
typedef __half2 __nv_half2;
typedef __half2 nv_half2;

__device__ __forceinline__ __half2 __half2half2(__half x) { return {x, x}; }

#define CUDART_ZERO_FP16 __ushort_as_half(0x0000)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(0x0001)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
