// CuPy's complex numbers: Thrust's class under global names, with what NumPy's ufuncs add to it.
//
// This comes before CuPy's own on cuda too. That one defines a second thrust::complex, which would
// clash with the one in thrust/complex.h, and has no operators for mixed types.
#pragma once

#include <unigpu/complex/thrust.h>

namespace thrust {

#define UNIGPU_ORDER(symbol, first, second, or_equal) \
  UNIGPU_COMPLEX_BINARY(                              \
      constexpr bool, operator symbol,                \
      math::precedes(math::widened<Part>(first), math::widened<Part>(second), or_equal))
UNIGPU_ORDER(<, a, b, false)
UNIGPU_ORDER(<=, a, b, true)
UNIGPU_ORDER(>, b, a, false)
UNIGPU_ORDER(>=, b, a, true)
#undef UNIGPU_ORDER

}  // namespace thrust

// Only the names that CuPy makes global, since a file may have its own `norm` or `polar`.
using thrust::complex, thrust::real, thrust::imag, thrust::conj, thrust::arg;
using thrust::exp, thrust::log, thrust::log10;
using thrust::sin, thrust::cos, thrust::tan, thrust::asin, thrust::acos, thrust::atan;
using thrust::sinh, thrust::cosh, thrust::tanh, thrust::asinh, thrust::acosh, thrust::atanh;

UNIGPU_COMPLEX_FUNCTION(log2)
UNIGPU_COMPLEX_FUNCTION(log1p)
UNIGPU_COMPLEX_FUNCTION(expm1)

#define UNIGPU_CLASSIFIES(name, test)                            \
  template <class Part>                                          \
  __host__ __device__ inline bool name(const complex<Part>& z) { \
    namespace math = ::unigpu::detail::complex_math;             \
    return math::test(math::operand<Part>(z));                   \
  }
UNIGPU_CLASSIFIES(isnan, is_nan)
UNIGPU_CLASSIFIES(isinf, is_infinite)
UNIGPU_CLASSIFIES(isfinite, is_finite)
#undef UNIGPU_CLASSIFIES

template <class Part>
__host__ __device__ inline complex<Part> rint(const complex<Part>& z) {
  return {rint(z.real()), rint(z.imag())};
}

// Like fmin and fmax, these skip NaN.
template <class Part>
__host__ __device__ inline complex<Part> min(const complex<Part>& a, const complex<Part>& b) {
  return !isnan(a) && (isnan(b) || a < b) ? a : b;
}
template <class Part>
__host__ __device__ inline complex<Part> max(const complex<Part>& a, const complex<Part>& b) {
  return !isnan(a) && (isnan(b) || a >= b) ? a : b;
}
