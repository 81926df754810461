// The four operations, on the plain pair that every library's complex class computes with.
//
// A real operand is never widened to a complex one: its made-up zero would turn an infinity into
// NaN, and lose the sign of the other operand's zero.
#pragma once

namespace unigpu {
namespace detail {
namespace complex_math {

template <class Part>
struct Value {
  Part re, im;
};

template <class Part>
struct Limits {
  static_assert(is_real<Part>::value,
                "unigpu: complex division and functions need complex<float> or complex<double>");
  static constexpr bool is_single = sizeof(Part) == 4;
  static constexpr Part epsilon = Part(is_single ? 0x1p-23 : 0x1p-52);
  // Two numbers below `huge` have a finite sum, and one above `tiny` is far from subnormal.
  static constexpr Part huge = Part(is_single ? 0x1p126 : 0x1p1022);
  static constexpr Part tiny = Part(is_single ? 0x1p-126 : 0x1p-1022) / epsilon;
  // An even power of two that lifts any subnormal number above `tiny`.
  static constexpr Part lift = 1 / (epsilon * epsilon);
};

// With plain comparisons, so that a quotient can be a constant expression.
template <class Part>
__host__ __device__ constexpr Part magnitude(Part x) {
  return x < 0 ? -x : x;
}
template <class Part>
__host__ __device__ constexpr Part larger_magnitude(Value<Part> z) {
  return magnitude(z.re) < magnitude(z.im) ? magnitude(z.im) : magnitude(z.re);
}

// A power of two that moves z away from overflow and underflow, with a square root that is exact.
template <class Part>
__host__ __device__ constexpr Part safe_scale(Value<Part> z) {
  Part size = larger_magnitude(z);
  if (size > Limits<Part>::huge) return Part(0.25);
  return size < Limits<Part>::tiny ? Part(Limits<Part>::lift) : Part(1);
}

// The results for two complex operands, for a real one on the right, and for one on the left.
#define UNIGPU_OPERATION(name, both, real_right, real_left)                      \
  template <class Part>                                                          \
  __host__ __device__ constexpr Value<Part> name(Value<Part> a, Value<Part> b) { \
    return Value<Part> UNIGPU_PARTS both;                                        \
  }                                                                              \
  template <class Part>                                                          \
  __host__ __device__ constexpr Value<Part> name(Value<Part> a, Part b) {        \
    return Value<Part> UNIGPU_PARTS real_right;                                  \
  }                                                                              \
  template <class Part>                                                          \
  __host__ __device__ constexpr Value<Part> name(Part a, Value<Part> b) {        \
    return Value<Part> UNIGPU_PARTS real_left;                                   \
  }
#define UNIGPU_PARTS(re, im) {Part(re), Part(im)}
UNIGPU_OPERATION(add, (a.re + b.re, a.im + b.im), (a.re + b, a.im), (a + b.re, b.im))
UNIGPU_OPERATION(subtract, (a.re - b.re, a.im - b.im), (a.re - b, a.im), (a - b.re, -b.im))
// clang-format off
UNIGPU_OPERATION(multiply, (a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re),
                 (a.re * b, a.im * b), (a * b.re, a * b.im))
// clang-format on
#undef UNIGPU_PARTS
#undef UNIGPU_OPERATION

template <class Part>
__host__ __device__ constexpr bool equal(Value<Part> a, Value<Part> b) {
  return a.re == b.re && a.im == b.im;
}

// NumPy's order: by the real parts, and then by the imaginary ones.
template <class Part>
__host__ __device__ constexpr bool precedes(Value<Part> a, Value<Part> b, bool or_equal) {
  return a.re == b.re ? a.im < b.im || (or_equal && a.im == b.im) : a.re < b.re;
}

// Where an infinite number points: each part is 1 or 0, with its sign.
template <class Part>
__device__ inline Value<Part> direction(Value<Part> z) {
  return {::copysign(Part(::isinf(z.re)), z.re), ::copysign(Part(::isinf(z.im)), z.im)};
}

template <class Part>
__device__ inline bool is_finite(Value<Part> z) {
  return ::isfinite(z.re) && ::isfinite(z.im);
}
template <class Part>
__device__ inline bool is_infinite(Value<Part> z) {
  return ::isinf(z.re) || ::isinf(z.im);
}
template <class Part>
__device__ inline bool is_nan(Value<Part> z) {
  return ::isnan(z.re) || ::isnan(z.im);
}

// The zeros and infinities that Annex G of the C standard asks for, where the formula gives NaN.
template <class Part>
__device__ inline Value<Part> singular_quotient(Value<Part> a, Value<Part> b) {
  if (b.re == 0 && b.im == 0) return {a.re / b.re, a.im / b.re};
  Value<Part> conjugate = {b.re, -b.im};
  if (is_infinite(a) && is_finite(b)) {
    return multiply(multiply(direction(a), conjugate), Part(INFINITY));
  }
  if (is_finite(a) && is_infinite(b)) {
    Value<Part> signs = multiply(a, direction(conjugate));
    return {::copysign(Part(0), signs.re), ::copysign(Part(0), signs.im)};
  }
  return {Part(NAN), Part(NAN)};
}

template <class Part>
__host__ __device__ constexpr Value<Part> divide(Value<Part> a, Part b) {
  return {Part(a.re / b), Part(a.im / b)};
}

// Smith's method (1962), on operands that are scaled so that no step overflows or underflows.
template <class Part>
__host__ __device__ constexpr Value<Part> divide(Value<Part> a, Value<Part> b) {
  Part top_scale = safe_scale(a), bottom_scale = safe_scale(b);
  Value<Part> top = multiply(a, top_scale), bottom = multiply(b, bottom_scale);
  if (magnitude(bottom.re) < magnitude(bottom.im)) {
    top = {top.im, -top.re};
    bottom = {bottom.im, -bottom.re};
  }
  Part ratio = bottom.im / bottom.re;
  Value<Part> turned = {top.re + top.im * ratio, top.im - top.re * ratio};
  Value<Part> result = divide(turned, bottom.re + bottom.im * ratio);
  if (result.re != result.re && result.im != result.im) return singular_quotient(a, b);
  return top_scale == bottom_scale ? result : multiply(result, bottom_scale / top_scale);
}

template <class Part>
__host__ __device__ constexpr Value<Part> divide(Part a, Value<Part> b) {
  return divide(Value<Part>{a, 0}, b);
}

}  // namespace complex_math
}  // namespace detail
}  // namespace unigpu
