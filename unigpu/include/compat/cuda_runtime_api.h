// Of the runtime API, device code can use only the version.
#pragma once

#include <cuda.h>

#if defined(CUDA_VERSION) && !defined(CUDART_VERSION)
#define CUDART_VERSION CUDA_VERSION
#endif
