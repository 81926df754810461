// What HIP's device API has beyond CUDA's.
#pragma once

#include <cuda_runtime.h>
#include <hip/hip_vector_types.h>

#ifndef __HIPCC__
#define __HIPCC__ 1
#endif
#ifndef __HIP_DEVICE_COMPILE__
#define __HIP_DEVICE_COMPILE__ 1
#endif

// Source that is written for both vendors must take the branches of exactly one. The cpu backend
// passes for AMD when it has 64 lanes.
#if defined(UNIGPU_HIP) || UNIGPU_NATIVE_WARP_SIZE == 64
#define __HIP_PLATFORM_AMD__ 1
#undef __CUDACC__
#undef __CUDACC_VER_MAJOR__
#undef __CUDACC_VER_MINOR__
#undef __CUDA_ARCH__
#undef CUDA_VERSION
#undef CUDART_VERSION
#else
#define __HIP_PLATFORM_NVIDIA__ 1
#endif

#ifndef HIP_VERSION_MAJOR
#define HIP_VERSION_MAJOR 6
#define HIP_VERSION_MINOR 3
#define HIP_VERSION_PATCH 0
#endif
#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000 + HIP_VERSION_PATCH)

// Newer versions of Clang warn of any mention of these.
#if defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-pragma"
#endif
#ifndef __AMDGCN_WAVEFRONT_SIZE
#define __AMDGCN_WAVEFRONT_SIZE UNIGPU_WARP_SIZE
#endif
#ifndef __AMDGCN_WAVEFRONT_SIZE__
#define __AMDGCN_WAVEFRONT_SIZE__ UNIGPU_WARP_SIZE
#endif
#if defined(__clang__)
#pragma clang diagnostic pop
#endif

#define hipThreadIdx_x (threadIdx.x)
#define hipThreadIdx_y (threadIdx.y)
#define hipThreadIdx_z (threadIdx.z)
#define hipBlockIdx_x (blockIdx.x)
#define hipBlockIdx_y (blockIdx.y)
#define hipBlockIdx_z (blockIdx.z)
#define hipBlockDim_x (blockDim.x)
#define hipBlockDim_y (blockDim.y)
#define hipBlockDim_z (blockDim.z)
#define hipGridDim_x (gridDim.x)
#define hipGridDim_y (gridDim.y)
#define hipGridDim_z (gridDim.z)

#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

typedef unsigned char uchar;
typedef unsigned long ulong;
typedef unsigned long long ullong;
typedef cudaTextureObject_t hipTextureObject_t;
typedef cudaSurfaceObject_t hipSurfaceObject_t;

__device__ __forceinline__ unsigned __lane_id() { return unigpu::detail::lane_id(); }
__device__ __forceinline__ uint64_t __lanemask_eq() { return 1ull << __lane_id(); }
__device__ __forceinline__ uint64_t __lanemask_lt() { return __lanemask_eq() - 1; }
__device__ __forceinline__ uint64_t __lanemask_gt() {
  return unigpu::detail::full_mask & ~(__lanemask_lt() | __lanemask_eq());
}

#define __ballot64 __ballot
#define __match_any(value) __match_any_sync(__activemask(), value)
#define __match_all(value, all_equal) __match_all_sync(__activemask(), value, all_equal)

// AMD's unsafe forms may do nothing on pinned or managed memory, so they are the safe ones here.
#define unsafeAtomicAdd atomicAdd
#define unsafeAtomicMin atomicMin
#define unsafeAtomicMax atomicMax
#define safeAtomicAdd atomicAdd
#define safeAtomicMin atomicMin
#define safeAtomicMax atomicMax
#define atomicAddNoRet atomicAdd

#if !defined(__clang__)
#define __builtin_nontemporal_load(...) (*(__VA_ARGS__))
#define __builtin_nontemporal_store(value, address) static_cast<void>(*(address) = (value))
#endif

#if defined(UNIGPU_HIP)
__device__ __forceinline__ long long wall_clock64() { return __ockl_steadyctr_u64(); }
#endif
