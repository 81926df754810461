// The C++ type of the bfloat16 of ml_dtypes.
#pragma once

#include <cuda_bf16.h>

#define UNIGPU_CLASS bfloat16
#define UNIGPU_STORAGE __nv_bfloat16
#define UNIGPU_TRAIT is_bfloat16
#include <cupy/detail/small_float.h>

#include <cupy/carray.cuh>
