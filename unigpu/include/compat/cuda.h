// Of the driver API, device code can use only the version.
#pragma once

#if defined(__CUDACC_VER_MAJOR__) && !defined(CUDA_VERSION)
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
#endif
