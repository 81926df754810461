// Arithmetic that rounds up, down or toward zero, such as __fadd_ru. The compiler layer adds this
// header to source that names one. Each takes the nearest result, finds on which side of it the
// exact one lies, and moves to the next float if that is the wrong side.
#pragma once

namespace unigpu {
namespace detail {
namespace directed {

// Tests on bits, which fast maths cannot drop.
template <class Real>
__device__ __forceinline__ bool is_finite(Real x) {
  return bit_cast<bits_t<Real>>(x) << 1 < bit_cast<bits_t<Real>>(Real(INFINITY)) << 1;
}
template <class Real>
__device__ __forceinline__ int sign_bit(Real x) {
  return bit_cast<bits_t<Real>>(x) >> (8 * sizeof(Real) - 1) ? -1 : 1;
}

// digits * 2^exponent, with the first digit in bit 119. A product of doubles has at most 106, so
// the shifts below lose none.
struct Exact {
  __int128_t digits;
  int exponent;

  __device__ Exact(__int128_t whole, int scale) {
    __uint128_t size = whole < 0 ? -whole : whole;
    int shift = (size >> 64 ? __clzll(size >> 64) : 64 + __clzll(size)) - 8;
    digits = shift < 0 ? whole >> 1 : whole * (__int128_t(1) << shift);
    exponent = whole ? scale - shift : -(1 << 20);
  }
  __device__ int sign() const { return (digits > 0) - (digits < 0); }
};

__device__ inline Exact product(double x, double y) {
  __int128_t whole = sign_bit(x) * sign_bit(y);
  int scale = 0;
  for (uint64_t bits : {bit_cast<uint64_t>(x), bit_cast<uint64_t>(y)}) {
    int biased = bits >> 52 & 0x7ff;
    whole *= (bits << 12 >> 12) + (uint64_t(biased != 0) << 52);
    scale += ::max(biased, 1) - 1075;
  }
  return {whole, scale};
}

__device__ __forceinline__ void larger_first(Exact& a, Exact& b) {
  Exact first = a;
  if (a.exponent < b.exponent) a = b, b = first;
}

// The sign of a * b + c + d, with no rounding.
template <class Real>
__device__ inline int sign_of(Real a, Real b, Real c, Real d = 0) {
  if (sizeof(Real) == 4 && d == 0) return rounding_excess(double(a) * b, -double(c));
  Exact first = product(a, b), second = product(c, 1), third = product(d, 1);
  larger_first(first, second), larger_first(first, third), larger_first(second, third);
  // A term that is two binary places ahead of the others outweighs their sum.
  int lead = first.exponent - second.exponent;
  if (lead > 1) return first.sign();
  Exact sum(first.digits + (second.digits >> lead), first.exponent);
  if (sum.exponent == third.exponent) return Exact(sum.digits + third.digits, 0).sign();
  return sum.exponent > third.exponent ? sum.sign() : third.sign();
}

// For finite operands. `excess` gives the sign of `nearest` less the exact result.
template <Rounding mode, class Real, class Excess>
__device__ __forceinline__ Real corrected(Real nearest, Excess excess) {
  int sign = sign_bit(nearest);
  int step = rounding_step(mode, sign < 0, is_finite(nearest) ? excess() : sign);
  return bit_cast<Real>(bits_t<Real>(bit_cast<bits_t<Real>>(nearest) + step));
}

template <Rounding mode, class Real>
__device__ __forceinline__ Real fused(Real a, Real b, Real c) {
  // A sum of exactly zero is -0 when rounding down, which is the mirror image of rounding up.
  if constexpr (mode == Rounding::down) {
    return -fused<Rounding::up>(-a, b, -c);
  } else {
    Real nearest = ::fma(a, b, c);
    if (!(is_finite(a) && is_finite(b) && is_finite(c))) return nearest;
    return corrected<mode>(nearest, [=] { return -sign_of(a, b, -nearest, c); });
  }
}

// Adding this zero changes no product, not even the sign of a zero.
template <Rounding mode, class Real>
__device__ __forceinline__ Real multiplied(Real a, Real b) {
  return fused<mode>(a, b, mode == Rounding::down ? Real(0) : -Real(0));
}

template <Rounding mode, class Real>
__device__ __forceinline__ Real divided(Real a, Real b) {
  Real nearest = double(a) / double(b);  // Options can make a division of floats inexact.
  if (!(is_finite(a) && is_finite(b)) || b == 0) return nearest;
  return corrected<mode>(nearest, [=] { return sign_bit(b) * sign_of(nearest, b, -a); });
}

template <Rounding mode, class Real>
__device__ __forceinline__ Real root(Real a) {
  Real nearest = ::sqrt(double(a));
  if (!is_finite(nearest)) return nearest;
  return corrected<mode>(nearest, [=] { return sign_of(nearest, nearest, -a); });
}

}  // namespace directed
}  // namespace detail
}  // namespace unigpu

// Each is a template, so that a file's own function of the name wins.
#define UNIGPU_ROUNDED(Real, name, mode, parameters, how, ...)              \
  template <unigpu::detail::Rounding Mode = unigpu::detail::Rounding::mode> \
  __device__ __forceinline__ Real name parameters {                         \
    return unigpu::detail::directed::how<Mode, Real>(__VA_ARGS__);          \
  }
#define UNIGPU_ARITHMETIC(Real, letter, fma, suffix, mode)                                \
  UNIGPU_ROUNDED(Real, __##letter##add##suffix, mode, (Real x, Real y), fused, x, 1, y)   \
  UNIGPU_ROUNDED(Real, __##letter##sub##suffix, mode, (Real x, Real y), fused, x, 1, -y)  \
  UNIGPU_ROUNDED(Real, __##letter##mul##suffix, mode, (Real x, Real y), multiplied, x, y) \
  UNIGPU_ROUNDED(Real, __##letter##div##suffix, mode, (Real x, Real y), divided, x, y)    \
  UNIGPU_ROUNDED(Real, __##letter##rcp##suffix, mode, (Real x), divided, 1, x)            \
  UNIGPU_ROUNDED(Real, __##letter##sqrt##suffix, mode, (Real x), root, x)                 \
  UNIGPU_ROUNDED(Real, __##fma##suffix, mode, (Real x, Real y, Real z), fused, x, y, z)
#define UNIGPU_MODE(suffix, mode)                 \
  UNIGPU_ARITHMETIC(float, f, fmaf, suffix, mode) \
  UNIGPU_ARITHMETIC(double, d, fma, suffix, mode)
UNIGPU_MODE(_rz, toward_zero)
UNIGPU_MODE(_ru, up)
UNIGPU_MODE(_rd, down)
#undef UNIGPU_ROUNDED
#undef UNIGPU_ARITHMETIC
#undef UNIGPU_MODE
