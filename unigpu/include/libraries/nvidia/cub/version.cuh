// Makes unigpu's classes those of the namespace cub. Each of the other headers includes this one.
#pragma once

#include <unigpu/cub/operators.h>

#define UNIGPU_OWN_CUB 1

// The version that came with CUDA 12.0, which is what unigpu passes for.
#define CUB_VERSION 200001
#define CUB_MAJOR_VERSION 2
#define CUB_MINOR_VERSION 0
#define CUB_SUBMINOR_VERSION 1

#define CUB_PTX_WARP_THREADS UNIGPU_WARP_SIZE

namespace cub {
using namespace ::unigpu::cub_api;
}
