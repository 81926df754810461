// The circular and hyperbolic functions of complex numbers, and their inverses.
//
// The formulas for tanh and the inverses are Kahan's, from the paper that exponential.h names.
#pragma once

#include <unigpu/complex/exponential.h>

namespace unigpu {
namespace detail {
namespace complex_math {

constexpr double right_angle = 1.57079632679489661923;

// The function f(iz) / i of an odd function f is f with the parts swapped before and after.
template <class Part>
__device__ inline Value<Part> swapped(Value<Part> z) {
  return {z.im, z.re};
}

// cosh(x) * z.re + i sinh(x) * z.im.
template <class Part>
__device__ inline Value<Part> times_cosh_and_sinh(Value<Part> z, Part x) {
  if (::fabs(x) > exp_limit<Part>) {
    return times_exp(Value<Part>{z.re, x < 0 ? -z.im : z.im}, ::fabs(x), Part(0.5));
  }
  return {::cosh(x) * z.re, ::sinh(x) * z.im};
}

template <class Part>
__device__ inline Value<Part> cosh(Value<Part> z) {
  if (z.im == 0) return {::cosh(z.re), ::copysign(Part(1), z.re) * z.im};
  if (!::isfinite(z.im) && z.re == 0) return {Part(NAN), 0};
  if (!::isfinite(z.im) && ::isinf(z.re)) return {Part(INFINITY), Part(NAN)};
  return times_cosh_and_sinh(on_unit_circle(z.im), z.re);
}

template <class Part>
__device__ inline Value<Part> sinh(Value<Part> z) {
  if (z.im == 0) return {::sinh(z.re), z.im};
  if (!::isfinite(z.im) && (z.re == 0 || ::isinf(z.re))) return {z.re, Part(NAN)};
  return swapped(times_cosh_and_sinh(swapped(on_unit_circle(z.im)), z.re));
}

template <class Part>
__device__ inline Value<Part> tanh(Value<Part> z) {
  if (z.im == 0) return {::tanh(z.re), z.im};
  Part sign = ::copysign(Part(1), z.re);
  if (!::isfinite(z.im)) {
    if (::isinf(z.re)) return {sign, ::copysign(Part(0), z.im)};
    return {z.re == 0 ? z.re : Part(NAN), Part(NAN)};
  }
  // From here on the real part rounds to 1, and the squares below could overflow.
  if (::fabs(z.re) > (Limits<Part>::is_single ? 10 : 20)) {
    Value<Part> unit = on_unit_circle(z.im);
    Part decay = 2 * ::exp(-::fabs(z.re));
    return {sign, unit.re * unit.im * decay * decay};
  }
  Part tangent = ::tan(z.im), secant_squared = 1 + tangent * tangent, sine = ::sinh(z.re);
  Value<Part> top = {secant_squared * ::sqrt(1 + sine * sine) * sine, tangent};
  return divide(top, 1 + secant_squared * sine * sine);
}

template <class Part>
__device__ inline Value<Part> cos(Value<Part> z) {
  return cosh(Value<Part>{-z.im, z.re});
}
template <class Part>
__device__ inline Value<Part> sin(Value<Part> z) {
  return swapped(sinh(swapped(z)));
}
template <class Part>
__device__ inline Value<Part> tan(Value<Part> z) {
  return swapped(tanh(swapped(z)));
}

// Whether z is so large that adding 1 changes nothing. The first term of the expansion at infinity
// is then accurate.
template <class Part>
__device__ inline bool is_far_out(Value<Part> z) {
  return ::fmax(::fabs(z.re), ::fabs(z.im)) > 1 / Limits<Part>::epsilon;
}

// asin and acos together, since they share the roots and the size of the imaginary part.
template <class Part>
struct Arcs {
  Part asin_re, acos_re, asin_im;
};

template <class Part>
__device__ __forceinline__ Arcs<Part> arcs(Value<Part> z) {
  if (is_far_out(z)) {
    Part height = ::fabs(z.im);
    return {::atan2(z.re, height), ::atan2(height, z.re),
            ::copysign(log_abs(z) + Part(ln_two), z.im)};
  }
  if (z.re == 0) return {z.re, Part(right_angle), ::asinh(z.im)};
  // The imaginary parts of these have opposite signs, so nothing cancels below.
  Value<Part> below = sqrt(subtract(Part(1), z)), above = sqrt(add(Part(1), z));
  return {::atan2(z.re, below.re * above.re - below.im * above.im), 2 * ::atan2(below.re, above.re),
          ::asinh(below.re * above.im - below.im * above.re)};
}

template <class Part>
__device__ inline Value<Part> asin(Value<Part> z) {
  Arcs<Part> both = arcs(z);
  return {both.asin_re, both.asin_im};
}
template <class Part>
__device__ inline Value<Part> acos(Value<Part> z) {
  Arcs<Part> both = arcs(z);
  return {both.acos_re, -both.asin_im};
}
template <class Part>
__device__ inline Value<Part> asinh(Value<Part> z) {
  return swapped(asin(swapped(z)));
}
template <class Part>
__device__ inline Value<Part> acosh(Value<Part> z) {
  Value<Part> angle = acos(z);
  return {::fabs(angle.im), ::copysign(angle.re, z.im)};
}

template <class Part>
__device__ inline Value<Part> atanh(Value<Part> z) {
  Part x = ::fabs(z.re), y = ::fabs(z.im), re, im;
  if (is_far_out(z)) {
    re = is_infinite(z) ? Part(0) : divide(Part(1), z).re;
    im = is_nan(z) && !::isinf(y) ? Part(NAN) : Part(right_angle);
  } else {
    if (x == 0) {
      re = 0;
    } else if (x == 1 && y < Limits<Part>::epsilon) {  // The square of y could underflow.
      re = (Part(ln_two) - ::log(y)) / 2;
    } else {
      re = ::log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
    }
    // At the pole this is -0, which would give the wrong angle.
    Part inside = -norm_plus(z, Part(-1));
    im = ::atan2(2 * y, inside == 0 ? Part(0) : inside) / 2;
  }
  return {::copysign(re, z.re), ::copysign(im, z.im)};
}
template <class Part>
__device__ inline Value<Part> atan(Value<Part> z) {
  return swapped(atanh(swapped(z)));
}

}  // namespace complex_math
}  // namespace detail
}  // namespace unigpu
