// The overloads of <cmath> for integers and for mixed types, such as sqrt(2) and pow(x, 2.0). nvcc
// takes them from the host's library, so NVRTC lacks them too.
#pragma once

#define UNIGPU_INTEGER_ARGUMENT(name)                                           \
  template <class T>                                                            \
  __device__ __forceinline__                                                    \
      unigpu::detail::enable_if_t<unigpu::detail::is_integer<T>::value, double> \
      name(T x) {                                                               \
    return name(double(x));                                                     \
  }
UNIGPU_INTEGER_ARGUMENT(sqrt)
UNIGPU_INTEGER_ARGUMENT(cbrt)
UNIGPU_INTEGER_ARGUMENT(fabs)
UNIGPU_INTEGER_ARGUMENT(floor)
UNIGPU_INTEGER_ARGUMENT(ceil)
UNIGPU_INTEGER_ARGUMENT(round)
UNIGPU_INTEGER_ARGUMENT(exp)
UNIGPU_INTEGER_ARGUMENT(exp2)
UNIGPU_INTEGER_ARGUMENT(log)
UNIGPU_INTEGER_ARGUMENT(log2)
UNIGPU_INTEGER_ARGUMENT(log10)
UNIGPU_INTEGER_ARGUMENT(sin)
UNIGPU_INTEGER_ARGUMENT(cos)
UNIGPU_INTEGER_ARGUMENT(tan)
UNIGPU_INTEGER_ARGUMENT(asin)
UNIGPU_INTEGER_ARGUMENT(acos)
UNIGPU_INTEGER_ARGUMENT(atan)
UNIGPU_INTEGER_ARGUMENT(tanh)
UNIGPU_INTEGER_ARGUMENT(tgamma)
UNIGPU_INTEGER_ARGUMENT(lgamma)
#undef UNIGPU_INTEGER_ARGUMENT

#define UNIGPU_MIXED_ARGUMENTS(name)                                                      \
  template <class A, class B>                                                             \
  __device__ __forceinline__ unigpu::detail::enable_if_t<                                 \
      unigpu::detail::is_number<A>::value && unigpu::detail::is_number<B>::value, double> \
  name(A a, B b) {                                                                        \
    return name(double(a), double(b));                                                    \
  }
UNIGPU_MIXED_ARGUMENTS(pow)
UNIGPU_MIXED_ARGUMENTS(atan2)
UNIGPU_MIXED_ARGUMENTS(hypot)
UNIGPU_MIXED_ARGUMENTS(fmod)
UNIGPU_MIXED_ARGUMENTS(fmin)
UNIGPU_MIXED_ARGUMENTS(fmax)
UNIGPU_MIXED_ARGUMENTS(copysign)
#undef UNIGPU_MIXED_ARGUMENTS
