// __nv_bfloat16 and __nv_bfloat162, for the targets that have no CUDA toolkit.
#pragma once

#include <cuda_fp16.h>

#define UNIGPU_SCALAR __nv_bfloat16
#define UNIGPU_PAIR __nv_bfloat162
#define UNIGPU_RAW __nv_bfloat16_raw
#define UNIGPU_PAIR_RAW __nv_bfloat162_raw
#define UNIGPU_FORMAT unigpu::detail::Brain16
#define UNIGPU_NAME(prefix, suffix) prefix##bfloat16##suffix
#include <unigpu/detail/float16_type.h>

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

__device__ __forceinline__ __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 x) { return {x, x}; }

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
