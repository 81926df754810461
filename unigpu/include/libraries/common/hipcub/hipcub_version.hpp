// Makes unigpu's classes those of the namespace hipcub. Each of the other headers includes this
// one.
//
// It does so on cuda too. HIP source often says `namespace cub = hipcub;`, which would be an error
// once NVIDIA's headers had declared their namespace.
#pragma once

#include <hip/hip_runtime.h>
#include <unigpu/cub/operators.h>

// The version that came with ROCm 6.3, which is what unigpu passes for.
#define HIPCUB_VERSION 300300
#define HIPCUB_VERSION_MAJOR 3
#define HIPCUB_VERSION_MINOR 3
#define HIPCUB_VERSION_PATCH 0

#define HIPCUB_WARP_THREADS UNIGPU_WARP_SIZE
#define HIPCUB_DEVICE_WARP_THREADS UNIGPU_WARP_SIZE

enum hipSharedMemConfig {
  hipSharedMemBankSizeDefault,
  hipSharedMemBankSizeFourByte,
  hipSharedMemBankSizeEightByte
};

namespace hipcub {
using namespace ::unigpu::cub_api;
}
