// CUDA's maths library, on AMD's device library or on the host's libm.
#pragma once

// Each line of the table below gives namef(float), name(double) and name(float).
#define UNIGPU_UNARY(T) (T x)
#define UNIGPU_BINARY(T) (T x, T y)
#define UNIGPU_TERNARY(T) (T x, T y, T z)
#define UNIGPU_SCALING(T) (T x, int y)

#define UNIGPU_FLOAT_OVERLOAD(name, PARAMETERS, ...) \
  __device__ __forceinline__ float name PARAMETERS(float) { return name##f(__VA_ARGS__); }

#define UNIGPU_FORWARD(name, single, wide, PARAMETERS, ...)                                  \
  __device__ __forceinline__ float name##f PARAMETERS(float) { return single(__VA_ARGS__); } \
  __device__ __forceinline__ double name PARAMETERS(double) { return wide(__VA_ARGS__); }    \
  UNIGPU_FLOAT_OVERLOAD(name, PARAMETERS, __VA_ARGS__)

#if defined(UNIGPU_HIP)
// An operation that the compiler knows, and turns into instructions.
#define UNIGPU_EXACT(name, ...) \
  UNIGPU_FORWARD(name, __builtin_##name##f, __builtin_##name, __VA_ARGS__)
#define UNIGPU_OCML(name, routine, PARAMETERS, ...)                       \
  extern "C" __device__ float __ocml_##routine##_f32 PARAMETERS(float);   \
  extern "C" __device__ double __ocml_##routine##_f64 PARAMETERS(double); \
  UNIGPU_FORWARD(name, __ocml_##routine##_f32, __ocml_##routine##_f64, PARAMETERS, __VA_ARGS__)
#define UNIGPU_LIBRARY(name, ...) UNIGPU_OCML(name, name, __VA_ARGS__)
#define UNIGPU_SPECIAL UNIGPU_OCML
// Fast maths turns these into their intrinsics, as it does on NVIDIA.
#if defined(__CLANG_GPU_APPROX_TRANSCENDENTALS__)
#define __ocml_sin_f32 __ocml_native_sin_f32
#define __ocml_cos_f32 __ocml_native_cos_f32
#define __ocml_exp_f32 __ocml_native_exp_f32
#define __ocml_log_f32 __ocml_native_log_f32
#define __ocml_log2_f32 __ocml_native_log2_f32
#define __ocml_log10_f32 __ocml_native_log10_f32
#endif
#else
#include <unigpu/detail/math_cpu.h>
#define UNIGPU_LIBRARY(name, PARAMETERS, ...)          \
  extern "C" float name##f PARAMETERS(float) noexcept; \
  extern "C" double name PARAMETERS(double) noexcept;  \
  UNIGPU_FLOAT_OVERLOAD(name, PARAMETERS, __VA_ARGS__)
#define UNIGPU_EXACT UNIGPU_LIBRARY
// A function that libm lacks.
#define UNIGPU_SPECIAL(name, routine, ...) \
  UNIGPU_FORWARD(name, unigpu::detail::routine, unigpu::detail::routine, __VA_ARGS__)
#endif

UNIGPU_EXACT(sqrt, UNIGPU_UNARY, x)
UNIGPU_EXACT(fabs, UNIGPU_UNARY, x)
UNIGPU_EXACT(floor, UNIGPU_UNARY, x)
UNIGPU_EXACT(ceil, UNIGPU_UNARY, x)
UNIGPU_EXACT(trunc, UNIGPU_UNARY, x)
UNIGPU_EXACT(round, UNIGPU_UNARY, x)
UNIGPU_EXACT(rint, UNIGPU_UNARY, x)
UNIGPU_EXACT(nearbyint, UNIGPU_UNARY, x)
UNIGPU_EXACT(copysign, UNIGPU_BINARY, x, y)
UNIGPU_EXACT(fma, UNIGPU_TERNARY, x, y, z)

UNIGPU_LIBRARY(sin, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(cos, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(tan, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(asin, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(acos, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(atan, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(sinh, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(cosh, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(tanh, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(asinh, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(acosh, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(atanh, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(exp, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(exp2, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(exp10, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(expm1, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(log, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(log2, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(log10, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(log1p, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(logb, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(cbrt, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(erf, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(erfc, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(tgamma, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(lgamma, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(j0, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(j1, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(y0, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(y1, UNIGPU_UNARY, x)
UNIGPU_LIBRARY(pow, UNIGPU_BINARY, x, y)
UNIGPU_LIBRARY(atan2, UNIGPU_BINARY, x, y)
UNIGPU_LIBRARY(hypot, UNIGPU_BINARY, x, y)
UNIGPU_LIBRARY(fmod, UNIGPU_BINARY, x, y)
UNIGPU_LIBRARY(remainder, UNIGPU_BINARY, x, y)
UNIGPU_LIBRARY(fdim, UNIGPU_BINARY, x, y)
UNIGPU_LIBRARY(nextafter, UNIGPU_BINARY, x, y)
UNIGPU_LIBRARY(ldexp, UNIGPU_SCALING, x, y)
UNIGPU_LIBRARY(scalbn, UNIGPU_SCALING, x, y)

UNIGPU_SPECIAL(rsqrt, rsqrt, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(rcbrt, rcbrt, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(sinpi, sinpi, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(cospi, cospi, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(erfinv, erfinv, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(erfcinv, erfcinv, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(erfcx, erfcx, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(normcdf, ncdf, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(normcdfinv, ncdfinv, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(cyl_bessel_i0, i0, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(cyl_bessel_i1, i1, UNIGPU_UNARY, x)
UNIGPU_SPECIAL(fmin, fmin, UNIGPU_BINARY, x, y)
UNIGPU_SPECIAL(fmax, fmax, UNIGPU_BINARY, x, y)
UNIGPU_SPECIAL(rhypot, rhypot, UNIGPU_BINARY, x, y)
UNIGPU_SPECIAL(norm3d, len3, UNIGPU_TERNARY, x, y, z)
UNIGPU_SPECIAL(rnorm3d, rlen3, UNIGPU_TERNARY, x, y, z)

#undef UNIGPU_UNARY
#undef UNIGPU_BINARY
#undef UNIGPU_TERNARY
#undef UNIGPU_SCALING
#undef UNIGPU_FLOAT_OVERLOAD
#undef UNIGPU_FORWARD
#undef UNIGPU_EXACT
#undef UNIGPU_OCML
#undef UNIGPU_LIBRARY
#undef UNIGPU_SPECIAL

// The functions that are a line or two on top of the table. `f` is the suffix of their names.
#define UNIGPU_DERIVED(T, f)                                                                    \
  __device__ __forceinline__ void sincos##f(T x, T* sine, T* cosine) {                          \
    *sine = sin(x);                                                                             \
    *cosine = cos(x);                                                                           \
  }                                                                                             \
  __device__ __forceinline__ void sincospi##f(T x, T* sine, T* cosine) {                        \
    *sine = sinpi(x);                                                                           \
    *cosine = cospi(x);                                                                         \
  }                                                                                             \
  __device__ __forceinline__ T modf##f(T x, T* whole) {                                         \
    *whole = trunc(x);                                                                          \
    return copysign(__builtin_isinf(x) ? T(0) : x - trunc(x), x);                               \
  }                                                                                             \
  __device__ __forceinline__ int ilogb##f(T x) {                                                \
    return __builtin_isinf(x) ? 0x7fffffff : x == 0 || x != x ? -0x7fffffff - 1 : int(logb(x)); \
  }                                                                                             \
  __device__ __forceinline__ T frexp##f(T x, int* exponent) {                                   \
    *exponent = x != 0 && __builtin_isfinite(x) ? int(logb(x)) + 1 : 0;                         \
    return ldexp(x, -*exponent);                                                                \
  }                                                                                             \
  __device__ __forceinline__ long lrint##f(T x) { return long(rint(x)); }                       \
  __device__ __forceinline__ long lround##f(T x) { return long(round(x)); }                     \
  __device__ __forceinline__ long long llrint##f(T x) { return int64_t(rint(x)); }              \
  __device__ __forceinline__ long long llround##f(T x) { return int64_t(round(x)); }
UNIGPU_DERIVED(float, f)
UNIGPU_DERIVED(float, )
UNIGPU_DERIVED(double, )
#undef UNIGPU_DERIVED

#define UNIGPU_OVERLOADED(T)                                                      \
  __device__ __forceinline__ bool isnan(T x) { return __builtin_isnan(x); }       \
  __device__ __forceinline__ bool isinf(T x) { return __builtin_isinf(x); }       \
  __device__ __forceinline__ bool isfinite(T x) { return __builtin_isfinite(x); } \
  __device__ __forceinline__ bool signbit(T x) { return __builtin_signbit(x); }   \
  __device__ __forceinline__ T abs(T x) { return fabs(x); }                       \
  __device__ __forceinline__ T pow(T x, int y) { return pow(x, T(y)); }
UNIGPU_OVERLOADED(float)
UNIGPU_OVERLOADED(double)
#undef UNIGPU_OVERLOADED

__device__ __forceinline__ int __isnanf(float x) { return isnan(x); }
__device__ __forceinline__ int __isinff(float x) { return isinf(x); }
__device__ __forceinline__ int __finitef(float x) { return isfinite(x); }
__device__ __forceinline__ int __isnan(double x) { return isnan(x); }
__device__ __forceinline__ int __isinf(double x) { return isinf(x); }
__device__ __forceinline__ int __finite(double x) { return isfinite(x); }

__device__ __forceinline__ float nanf(const char*) { return __builtin_nanf(""); }
__device__ __forceinline__ double nan(const char*) { return __builtin_nan(""); }

#define UNIGPU_ABS(name, T) \
  __device__ __forceinline__ T name(T x) { return x < 0 ? 0 - unigpu::detail::bits_t<T>(x) : x; }
UNIGPU_ABS(abs, int)
UNIGPU_ABS(abs, long)
UNIGPU_ABS(abs, long long)
UNIGPU_ABS(labs, long)
UNIGPU_ABS(llabs, long long)
#undef UNIGPU_ABS

namespace unigpu {
namespace detail {

template <class T>
constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

}  // namespace detail
}  // namespace unigpu

// CUDA's overloads: mixed signs compare as unsigned, and mixed precisions as double.
#define UNIGPU_INTEGER_MIN_MAX(prefix, T, A, B)                                                  \
  __device__ __forceinline__ T prefix##min(A a, B b) { return unigpu::detail::lesser<T>(a, b); } \
  __device__ __forceinline__ T prefix##max(A a, B b) { return unigpu::detail::greater<T>(a, b); }
#define UNIGPU_MIN_MAX_OF_WIDTH(T)                             \
  UNIGPU_INTEGER_MIN_MAX(, T, T, T)                            \
  UNIGPU_INTEGER_MIN_MAX(, unsigned T, unsigned T, unsigned T) \
  UNIGPU_INTEGER_MIN_MAX(, unsigned T, T, unsigned T)          \
  UNIGPU_INTEGER_MIN_MAX(, unsigned T, unsigned T, T)
#define UNIGPU_REAL_MIN_MAX(T, A, B)                                      \
  __device__ __forceinline__ T min(A a, B b) { return fmin(T(a), T(b)); } \
  __device__ __forceinline__ T max(A a, B b) { return fmax(T(a), T(b)); }
UNIGPU_MIN_MAX_OF_WIDTH(int)
UNIGPU_MIN_MAX_OF_WIDTH(long)
UNIGPU_MIN_MAX_OF_WIDTH(long long)
UNIGPU_INTEGER_MIN_MAX(u, uint32_t, uint32_t, uint32_t)
UNIGPU_INTEGER_MIN_MAX(ll, int64_t, int64_t, int64_t)
UNIGPU_INTEGER_MIN_MAX(ull, uint64_t, uint64_t, uint64_t)
UNIGPU_REAL_MIN_MAX(float, float, float)
UNIGPU_REAL_MIN_MAX(double, double, double)
UNIGPU_REAL_MIN_MAX(double, float, double)
UNIGPU_REAL_MIN_MAX(double, double, float)
#undef UNIGPU_INTEGER_MIN_MAX
#undef UNIGPU_MIN_MAX_OF_WIDTH
#undef UNIGPU_REAL_MIN_MAX

// The fast intrinsics. On cpu they are the accurate functions.
#if defined(UNIGPU_HIP)
#define UNIGPU_FAST(name)                                        \
  extern "C" __device__ float __ocml_native_##name##_f32(float); \
  __device__ __forceinline__ float __##name##f(float x) { return __ocml_native_##name##_f32(x); }
#else
#define UNIGPU_FAST(name) \
  __forceinline__ float __##name##f(float x) { return name##f(x); }
#endif
UNIGPU_FAST(sin)
UNIGPU_FAST(cos)
UNIGPU_FAST(exp)
UNIGPU_FAST(log)
UNIGPU_FAST(log2)
UNIGPU_FAST(log10)
#undef UNIGPU_FAST

__device__ __forceinline__ float __tanf(float x) { return tanf(x); }
__device__ __forceinline__ float __tanhf(float x) { return tanhf(x); }
__device__ __forceinline__ float __exp10f(float x) { return exp10f(x); }
__device__ __forceinline__ float __fdividef(float x, float y) { return x / y; }
__device__ __forceinline__ float fdividef(float x, float y) { return x / y; }
__device__ __forceinline__ float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
// NVIDIA's goes through a logarithm, so a negative base gives NaN.
__device__ __forceinline__ float __powf(float x, float y) { return exp2f(y * __log2f(x)); }
__device__ __forceinline__ void __sincosf(float x, float* sine, float* cosine) {
  *sine = __sinf(x);
  *cosine = __cosf(x);
}

// Operations that round once, to nearest, and never merge into a fused multiply-add.
namespace unigpu {
namespace detail {

#if defined(UNIGPU_HIP)
template <class T>
__device__ __forceinline__ T unfused_sum(T x, T y) {
#pragma clang fp contract(off) reassociate(off)
  return x + y;
}
template <class T>
__device__ __forceinline__ T unfused_product(T x, T y) {
#pragma clang fp contract(off) reassociate(off)
  return x * y;
}
#else
// The same value, of which the optimiser knows nothing.
template <class T>
__forceinline__ T opaque(T x) {
#if defined(__x86_64__)
  __asm__("" : "+x"(x));
#elif defined(__aarch64__)
  __asm__("" : "+w"(x));
#else
  __asm__("" : "+m"(x));
#endif
  return x;
}
template <class T>
__forceinline__ T unfused_sum(T x, T y) {
  return opaque(opaque(x) + opaque(y));
}
template <class T>
__forceinline__ T unfused_product(T x, T y) {
  return opaque(x * y);
}
#endif

}  // namespace detail
}  // namespace unigpu

#define UNIGPU_ROUNDED(T, p)                                             \
  __device__ __forceinline__ T __##p##add_rn(T x, T y) {                 \
    return unigpu::detail::unfused_sum(x, y);                            \
  }                                                                      \
  __device__ __forceinline__ T __##p##sub_rn(T x, T y) {                 \
    return unigpu::detail::unfused_sum(x, -y);                           \
  }                                                                      \
  __device__ __forceinline__ T __##p##mul_rn(T x, T y) {                 \
    return unigpu::detail::unfused_product(x, y);                        \
  }                                                                      \
  __device__ __forceinline__ T __##p##div_rn(T x, T y) { return x / y; } \
  __device__ __forceinline__ T __##p##rcp_rn(T x) { return 1 / x; }      \
  __device__ __forceinline__ T __##p##sqrt_rn(T x) { return sqrt(x); }
UNIGPU_ROUNDED(float, f)
UNIGPU_ROUNDED(double, d)
#undef UNIGPU_ROUNDED

__device__ __forceinline__ float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
__device__ __forceinline__ double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
__device__ __forceinline__ float __frsqrt_rn(float x) { return float(1 / sqrt(double(x))); }
