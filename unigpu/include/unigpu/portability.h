// The header with which every compile begins. It gives the device API of CUDA and of HIP on NVRTC,
// hipRTC and a host compiler, and uses no header of the system.
//
// The build defines UNIGPU_WARP_SIZE, the lanes that the module sees, and UNIGPU_NATIVE_WARP_SIZE,
// the lanes that the target has. One platform file supplies a few primitives in unigpu::detail, and
// the rest is written once on top of them. On NVIDIA the compiler's own functions are used wherever
// there are any.
//
// What one vendor has and the other lacks is a template where possible. Source files often define
// such functions themselves, and a plain function wins over a template instead of clashing with it.
//
// The headers in compat/ and toolkit/ are read after the user's macros, such as T and N, so they
// use no name of one capital letter.
#pragma once

#if defined(__UNIGPU_CPU__)
#define UNIGPU_CPU 1
#elif defined(__HIP__)
#define UNIGPU_HIP 1
#else
#define UNIGPU_CUDA 1
#endif

// Older kernels use this keyword, which C++17 took away.
#if defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wkeyword-macro"
#define register
#pragma clang diagnostic pop
// NVIDIA's compiler takes `float2 v = {i, j}`.
#pragma clang diagnostic ignored "-Wc++11-narrowing"
#else
#define register
#endif

#include <unigpu/detail/types.h>

#if defined(UNIGPU_CUDA)
#include <unigpu/detail/platform_nvidia.h>
#elif defined(UNIGPU_HIP)
#include <unigpu/detail/platform_amd.h>
#include <unigpu/detail/atomics_amd.h>
#else
#include <unigpu/detail/platform_cpu.h>
#endif

#include <unigpu/detail/bytes.h>
#include <unigpu/detail/vectors.h>

#if defined(UNIGPU_CUDA)
#include <unigpu/detail/textures_nvidia.h>
#else
#include <unigpu/detail/cuda_language.h>
#include <unigpu/detail/math.h>
#include <unigpu/detail/casts.h>
#include <unigpu/detail/integers.h>
#include <unigpu/detail/textures.h>
#endif

#include <unigpu/detail/math_overloads.h>
#include <unigpu/detail/atomics.h>
#include <unigpu/detail/warp.h>
#include <unigpu/detail/collectives.h>
#include <unigpu/detail/view.h>
