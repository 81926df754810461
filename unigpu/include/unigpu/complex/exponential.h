// Roots, logarithms, exponentials and powers of complex numbers.
//
// Zeros, infinities and NaN follow Annex G of the C standard. The sign of a zero part chooses the
// side of a branch cut, as in Kahan's "Branch Cuts for Complex Elementary Functions" (1987).
#pragma once

#include <unigpu/complex/arithmetic.h>

namespace unigpu {
namespace detail {
namespace complex_math {

constexpr double ln_two = 0.69314718055994530942, ln_ten = 2.30258509299404568402;

template <class Part>
__device__ inline Part abs(Value<Part> z) {
  static_assert(Limits<Part>::epsilon > 0, "Limits refuses the types that have no hypot.");
  return ::hypot(z.re, z.im);
}

template <class Part>
__device__ inline Part arg(Value<Part> z) {
  return ::atan2(z.im, z.re);
}

template <class Part>
__device__ inline Value<Part> proj(Value<Part> z) {
  return is_infinite(z) ? Value<Part>{Part(INFINITY), ::copysign(Part(0), z.im)} : z;
}

template <class Part>
__device__ inline Value<Part> on_unit_circle(Part angle) {
  Value<Part> z;
  ::sincos(angle, &z.im, &z.re);
  return z;
}

template <class Part>
__device__ inline Value<Part> polar(Part radius, Part angle) {
  if (angle == 0) return {radius, ::copysign(Part(1), radius) * angle};
  return multiply(on_unit_circle(angle), radius);
}

template <class Part>
__device__ inline Value<Part> sqrt(Value<Part> z) {
  if (::isinf(z.im)) return {Part(INFINITY), z.im};
  if (z.re == 0 && z.im == 0) return {0, z.im};
  Part scale = safe_scale(z);
  Value<Part> scaled = multiply(z, scale);
  Part larger = ::sqrt((::fabs(scaled.re) + abs(scaled)) / 2);
  if (scale != 1) larger /= ::sqrt(scale);
  Part smaller = ::fabs(z.im) / (2 * larger);
  if (z.re < 0) return {smaller, ::copysign(larger, z.im)};
  return {larger, ::copysign(smaller, z.im)};
}

// A result, and what was lost in rounding it.
template <class Part>
struct Exact {
  Part rounded, rest;
};

// A plain product could be fused into a later sum, which would count the rest twice.
__device__ inline Exact<float> exact_square(float x) {
  float square = __fmul_rn(x, x);
  return {square, ::fmaf(x, x, -square)};
}
__device__ inline Exact<double> exact_square(double x) {
  double square = __dmul_rn(x, x);
  return {square, ::fma(x, x, -square)};
}

// Knuth's two-sum.
template <class Part>
__device__ inline Exact<Part> exact_sum(Part a, Part b) {
  Part sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

// |z|^2 + term, accurate even where the two nearly cancel.
template <class Part>
__device__ inline Part norm_plus(Value<Part> z, Part term) {
  Exact<Part> re = exact_square(z.re), im = exact_square(z.im);
  Exact<Part> squares = exact_sum(re.rounded, im.rounded), rests = exact_sum(re.rest, im.rest);
  Exact<Part> high = exact_sum(squares.rounded, term), low = exact_sum(squares.rest, rests.rounded);
  return (high.rounded + low.rounded) + (high.rest + low.rest + rests.rest);
}

// Near the unit circle, the logarithm of a rounded modulus would have few correct digits.
template <class Part>
__device__ inline bool is_near_unit_circle(Value<Part> z) {
  Part norm = z.re * z.re + z.im * z.im;
  return norm > Part(0.5) && norm < 3;
}

template <class Part>
__device__ inline Part log_abs(Value<Part> z) {
  if (is_near_unit_circle(z)) return ::log1p(norm_plus(z, Part(-1))) / 2;
  Part scale = safe_scale(z), result = ::log(abs(multiply(z, scale)));
  return scale == 1 ? result : result - ::log(scale);
}

template <class Part>
__device__ inline Value<Part> log(Value<Part> z) {
  return {log_abs(z), arg(z)};
}
template <class Part>
__device__ inline Value<Part> log2(Value<Part> z) {
  return multiply(log(z), Part(1 / ln_two));
}
template <class Part>
__device__ inline Value<Part> log10(Value<Part> z) {
  return multiply(log(z), Part(1 / ln_ten));
}

template <class Part>
__device__ inline Value<Part> log1p(Value<Part> z) {
  Value<Part> sum = add(z, Part(1));
  if (!is_near_unit_circle(sum)) return log(sum);
  return {::log1p(norm_plus(z, 2 * z.re)) / 2, arg(sum)};
}

// The largest whole number whose exponential is finite.
template <class Part>
constexpr int exp_limit = Limits<Part>::is_single ? 88 : 709;

// z * exp(x) * factor. The exponential goes in by steps, as it may overflow where the product does
// not. Three steps take the least subnormal number to infinity.
template <class Part>
__device__ inline Value<Part> times_exp(Value<Part> z, Part x, Part factor) {
  for (int step = 0; step < 2 && x > exp_limit<Part>; ++step) {
    z = multiply(z, ::exp(Part(exp_limit<Part>)) * factor);
    x -= exp_limit<Part>;
    factor = 1;
  }
  return multiply(z, ::exp(x) * factor);
}

template <class Part>
__device__ inline Value<Part> exp(Value<Part> z) {
  if (z.im == 0) return {::exp(z.re), z.im};
  if (::isinf(z.re) && !::isfinite(z.im)) {
    return z.re < 0 ? Value<Part>{0, ::copysign(Part(0), z.im)} : Value<Part>{z.re, Part(NAN)};
  }
  return times_exp(on_unit_circle(z.im), z.re, Part(1));
}

template <class Part>
__device__ inline Value<Part> expm1(Value<Part> z) {
  if (z.im == 0) return {::expm1(z.re), z.im};
  if (!(::fabs(z.re) < 1)) return subtract(exp(z), Part(1));
  Value<Part> unit = on_unit_circle(z.im);
  Part half_sine = ::sin(z.im / 2);
  return {::expm1(z.re) * unit.re - 2 * half_sine * half_sine, ::exp(z.re) * unit.im};
}

template <class Part>
__device__ inline Value<Part> whole_power(Value<Part> z, int exponent) {
  if (exponent < 0) z = divide(Part(1), z);
  Value<Part> result = z;
  for (int left = magnitude(exponent) - 1; left; left /= 2) {
    if (left % 2) result = multiply(result, z);
    z = multiply(z, z);
  }
  return result;
}

// As in NumPy, small whole exponents multiply, so that the square of i is exactly -1.
template <class Part>
__device__ inline Value<Part> pow(Value<Part> z, Part exponent) {
  if (exponent == 0) return {1, 0};
  if (z.re == 0 && z.im == 0) {
    return exponent > 0 ? Value<Part>{0, 0} : Value<Part>{Part(NAN), Part(NAN)};
  }
  if (::fabs(exponent) < 100 && exponent == ::trunc(exponent)) {
    Value<Part> result = whole_power(z, int(exponent));
    if (is_finite(result)) return result;
  }
  // The real power keeps digits that a large logarithm would lose.
  if (safe_scale(z) == 1) {
    Part radius = ::pow(abs(z), exponent);
    if (::isfinite(radius)) return polar(radius, exponent * arg(z));
  }
  return exp(multiply(log(z), exponent));
}

template <class Part>
__device__ inline Value<Part> pow(Value<Part> z, Value<Part> exponent) {
  if (exponent.im == 0) return pow(z, exponent.re);
  if (z.re == 0 && z.im == 0) return pow(z, exponent.re > 0 ? Part(1) : Part(-1));
  return exp(multiply(log(z), exponent));
}

template <class Part>
__device__ inline Value<Part> pow(Part x, Value<Part> exponent) {
  return pow(Value<Part>{x, 0}, exponent);
}

}  // namespace complex_math
}  // namespace detail
}  // namespace unigpu
