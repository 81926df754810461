// NVIDIA's reductions and scans all include this header, so it is the place to give their version 3
// the names that it dropped.
#pragma once

#include <cub/version.cuh>

#if !defined(UNIGPU_OWN_CUB)
// Only NVIDIA's CUB has the folder `agent`. #include_next fails where NVRTC gets headers by name.
#include <cub/agent/../thread/thread_operators.cuh>

#if CUB_VERSION >= 300000
#include <unigpu/cub/legacy.h>

CUB_NAMESPACE_BEGIN
using namespace ::unigpu::cub_legacy;
CUB_NAMESPACE_END
#endif
#endif
