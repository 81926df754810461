// The C++ type of NumPy's float16.
#pragma once

#include <cuda_fp16.h>

#define UNIGPU_CLASS float16
#define UNIGPU_STORAGE __half
#define UNIGPU_TRAIT is_half
#include <cupy/detail/small_float.h>

#include <cupy/carray.cuh>
