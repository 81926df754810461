// The maths functions that return through pointers, as expressions.
#include <limits.h>

template <class T>
__device__ T fraction_of(T x) {
  T whole;
  return modf(x, &whole);
}
template <class T>
__device__ T mantissa_of(T x) {
  int exponent;
  return frexp(x, &exponent);
}
template <class T>
__device__ int exponent_of(T x) {
  int exponent;
  frexp(x, &exponent);
  return exponent;
}
template <class T>
__device__ T tangent_of(T x) {
  T sine, cosine;
  sincos(x, &sine, &cosine);
  return sine / cosine;
}
__device__ inline float fast_tangent_of(float x) {
  float sine, cosine;
  __sincosf(x, &sine, &cosine);
  return sine / cosine;
}
