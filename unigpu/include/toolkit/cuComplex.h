// CUDA's complex numbers, for the targets that have no CUDA toolkit.
#pragma once

typedef float2 cuFloatComplex;
typedef float2 cuComplex;
typedef double2 cuDoubleComplex;

// `f` is the suffix of the functions' names. Division scales first, so that it does not overflow.
#define UNIGPU_COMPLEX(Complex, Type, f)                                           \
  __device__ __forceinline__ Complex make_##Complex(Type real, Type imaginary) {   \
    return {real, imaginary};                                                      \
  }                                                                                \
  __device__ __forceinline__ Type cuCreal##f(Complex z) { return z.x; }            \
  __device__ __forceinline__ Type cuCimag##f(Complex z) { return z.y; }            \
  __device__ __forceinline__ Type cuCabs##f(Complex z) { return hypot(z.x, z.y); } \
  __device__ __forceinline__ Complex cuConj##f(Complex z) { return {z.x, -z.y}; }  \
  __device__ __forceinline__ Complex cuCadd##f(Complex a, Complex b) {             \
    return {a.x + b.x, a.y + b.y};                                                 \
  }                                                                                \
  __device__ __forceinline__ Complex cuCsub##f(Complex a, Complex b) {             \
    return {a.x - b.x, a.y - b.y};                                                 \
  }                                                                                \
  __device__ __forceinline__ Complex cuCmul##f(Complex a, Complex b) {             \
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                         \
  }                                                                                \
  __device__ __forceinline__ Complex cuCfma##f(Complex a, Complex b, Complex c) {  \
    return cuCadd##f(cuCmul##f(a, b), c);                                          \
  }                                                                                \
  __device__ __forceinline__ Complex cuCdiv##f(Complex a, Complex b) {             \
    Type scale = fabs(b.x) + fabs(b.y);                                            \
    Complex conjugate = {b.x / scale, -b.y / scale};                               \
    Complex product = cuCmul##f({a.x / scale, a.y / scale}, conjugate);            \
    Type norm = conjugate.x * conjugate.x + conjugate.y * conjugate.y;             \
    return {product.x / norm, product.y / norm};                                   \
  }
UNIGPU_COMPLEX(cuFloatComplex, float, f)
UNIGPU_COMPLEX(cuDoubleComplex, double, )
#undef UNIGPU_COMPLEX

__device__ __forceinline__ cuComplex make_cuComplex(float real, float imaginary) {
  return {real, imaginary};
}
__device__ __forceinline__ cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) {
  return {z.x, z.y};
}
__device__ __forceinline__ cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) {
  return {float(z.x), float(z.y)};
}
