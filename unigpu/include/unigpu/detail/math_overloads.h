// The overloads of <cmath> for integers and for mixed types, such as sqrt(2) and pow(x, 2.0). nvcc
// takes them from the host's library, so NVRTC lacks them too.
#pragma once

namespace unigpu {
namespace detail {

template <class Result, class T>
using if_integer_t = enable_if_t<is_integer<T>::value, Result>;
template <class A, class B, class C = int>
using mixed_t =
    enable_if_t<is_number<A>::value && is_number<B>::value && is_number<C>::value, double>;

}  // namespace detail
}  // namespace unigpu

#define UNIGPU_INTEGER_ARGUMENT(Result, name)                                    \
  template <class T>                                                             \
  __device__ __forceinline__ unigpu::detail::if_integer_t<Result, T> name(T x) { \
    return name(double(x));                                                      \
  }
UNIGPU_INTEGER_ARGUMENT(double, sqrt)
UNIGPU_INTEGER_ARGUMENT(double, cbrt)
UNIGPU_INTEGER_ARGUMENT(double, fabs)
UNIGPU_INTEGER_ARGUMENT(double, floor)
UNIGPU_INTEGER_ARGUMENT(double, ceil)
UNIGPU_INTEGER_ARGUMENT(double, trunc)
UNIGPU_INTEGER_ARGUMENT(double, round)
UNIGPU_INTEGER_ARGUMENT(double, rint)
UNIGPU_INTEGER_ARGUMENT(double, exp)
UNIGPU_INTEGER_ARGUMENT(double, exp2)
UNIGPU_INTEGER_ARGUMENT(double, log)
UNIGPU_INTEGER_ARGUMENT(double, log2)
UNIGPU_INTEGER_ARGUMENT(double, log10)
UNIGPU_INTEGER_ARGUMENT(double, sin)
UNIGPU_INTEGER_ARGUMENT(double, cos)
UNIGPU_INTEGER_ARGUMENT(double, tan)
UNIGPU_INTEGER_ARGUMENT(double, asin)
UNIGPU_INTEGER_ARGUMENT(double, acos)
UNIGPU_INTEGER_ARGUMENT(double, atan)
UNIGPU_INTEGER_ARGUMENT(double, sinh)
UNIGPU_INTEGER_ARGUMENT(double, cosh)
UNIGPU_INTEGER_ARGUMENT(double, tanh)
UNIGPU_INTEGER_ARGUMENT(double, erf)
UNIGPU_INTEGER_ARGUMENT(double, tgamma)
UNIGPU_INTEGER_ARGUMENT(double, lgamma)
UNIGPU_INTEGER_ARGUMENT(bool, isnan)
UNIGPU_INTEGER_ARGUMENT(bool, isinf)
UNIGPU_INTEGER_ARGUMENT(bool, isfinite)
UNIGPU_INTEGER_ARGUMENT(bool, signbit)
#undef UNIGPU_INTEGER_ARGUMENT

#define UNIGPU_MIXED_ARGUMENTS(name)                                        \
  template <class A, class B>                                               \
  __device__ __forceinline__ unigpu::detail::mixed_t<A, B> name(A a, B b) { \
    return name(double(a), double(b));                                      \
  }
UNIGPU_MIXED_ARGUMENTS(pow)
UNIGPU_MIXED_ARGUMENTS(atan2)
UNIGPU_MIXED_ARGUMENTS(hypot)
UNIGPU_MIXED_ARGUMENTS(fmod)
UNIGPU_MIXED_ARGUMENTS(fmin)
UNIGPU_MIXED_ARGUMENTS(fmax)
UNIGPU_MIXED_ARGUMENTS(copysign)
#undef UNIGPU_MIXED_ARGUMENTS

template <class A, class B, class C>
__device__ __forceinline__ unigpu::detail::mixed_t<A, B, C> fma(A a, B b, C c) {
  return fma(double(a), double(b), double(c));
}
