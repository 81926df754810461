// CUDA's bit casts, and its conversions that name a rounding mode.
#pragma once

#define UNIGPU_BIT_CAST(To, name, From) \
  __device__ __forceinline__ To name(From x) { return unigpu::detail::bit_cast<To>(x); }
UNIGPU_BIT_CAST(int, __float_as_int, float)
UNIGPU_BIT_CAST(unsigned, __float_as_uint, float)
UNIGPU_BIT_CAST(float, __int_as_float, int)
UNIGPU_BIT_CAST(float, __uint_as_float, unsigned)
UNIGPU_BIT_CAST(long long, __double_as_longlong, double)
UNIGPU_BIT_CAST(double, __longlong_as_double, long long)
#undef UNIGPU_BIT_CAST

__device__ __forceinline__ int __double2hiint(double x) {
  return int(__double_as_longlong(x) >> 32);
}
__device__ __forceinline__ int __double2loint(double x) { return int(__double_as_longlong(x)); }
__device__ __forceinline__ double __hiloint2double(int high, int low) {
  return __longlong_as_double(uint64_t(high) << 32 | uint32_t(low));
}

namespace unigpu {
namespace detail {

enum class Rounding { nearest, toward_zero, down, up };

// Converts a whole number as NVIDIA's GPUs do: out of range saturates, and NaN gives 0, or only the
// top bit if either type has 64 bits.
template <class Integer, class Real>
__device__ __forceinline__ Integer saturate(Real x) {
  constexpr uint64_t top_bit = 1ull << (8 * sizeof(Integer) - 1);
  constexpr Integer lowest = Integer(is_signed<Integer>::value ? top_bit : 0);
  constexpr Real too_high = Real(top_bit) * (is_signed<Integer>::value ? 1 : 2);
  if (x != x) return Integer(sizeof(Integer) == 8 || sizeof(Real) == 8 ? top_bit : 0);
  return x >= too_high ? Integer(~lowest) : x <= Real(lowest) ? lowest : Integer(x);
}

template <class Integer, Rounding mode, class Real>
__device__ __forceinline__ Integer to_integer(Real x) {
  return saturate<Integer>(mode == Rounding::nearest ? ::rint(x)
                           : mode == Rounding::down  ? ::floor(x)
                           : mode == Rounding::up    ? ::ceil(x)
                                                     : x);
}

// What to add to the bits of the nearest float to round in `mode` instead. `excess` is the sign of
// `nearest - exact`.
__device__ __forceinline__ int rounding_step(Rounding mode, bool negative, int excess) {
  int outward = negative ? -excess : excess;
  if (mode == Rounding::nearest) return 0;
  if (mode == (negative ? Rounding::down : Rounding::up)) return outward < 0;
  return -(outward > 0);
}

// The sign of `rounded - exact`, where `rounded` is what `exact` was converted to.
template <class Real>
__device__ __forceinline__ int rounding_excess(Real rounded, double exact) {
  return (rounded > exact) - (rounded < exact);
}
template <class Real, class Integer>
__device__ __forceinline__ enable_if_t<sizeof(Integer) == 8 && is_integer<Integer>::value, int>
rounding_excess(Real rounded, Integer exact) {
  // Both halves are exact in a double, and so is the first difference.
  double rest = double(rounded) - double(exact >> 32) * 4294967296.0;
  return rounding_excess(rest, double(uint32_t(exact)));
}

template <class Real, Rounding mode, class From>
__device__ __forceinline__ Real to_real(From x) {
  Real nearest = Real(x);
  int step = rounding_step(mode, ::signbit(nearest), rounding_excess(nearest, x));
  return bit_cast<Real>(bits_t<Real>(bit_cast<bits_t<Real>>(nearest) + step));
}

}  // namespace detail
}  // namespace unigpu

// Templates, so that only those in use cost compile time.
#define UNIGPU_CONVERSION(To, name, From, how, mode)                       \
  template <class Result = To>                                             \
  __device__ __forceinline__ Result name(From x) {                         \
    return unigpu::detail::how<Result, unigpu::detail::Rounding::mode>(x); \
  }
#define UNIGPU_CONVERSIONS(To, name, From, how)            \
  UNIGPU_CONVERSION(To, name##_rn, From, how, nearest)     \
  UNIGPU_CONVERSION(To, name##_rz, From, how, toward_zero) \
  UNIGPU_CONVERSION(To, name##_rd, From, how, down)        \
  UNIGPU_CONVERSION(To, name##_ru, From, how, up)
#define UNIGPU_CONVERSIONS_BOTH_WAYS(Real, word, Integer)          \
  UNIGPU_CONVERSIONS(Integer, __##Real##2##word, Real, to_integer) \
  UNIGPU_CONVERSIONS(Real, __##word##2##Real, Integer, to_real)
UNIGPU_CONVERSIONS_BOTH_WAYS(float, int, int32_t)
UNIGPU_CONVERSIONS_BOTH_WAYS(float, uint, uint32_t)
UNIGPU_CONVERSIONS_BOTH_WAYS(float, ll, int64_t)
UNIGPU_CONVERSIONS_BOTH_WAYS(float, ull, uint64_t)
UNIGPU_CONVERSIONS_BOTH_WAYS(double, int, int32_t)
UNIGPU_CONVERSIONS_BOTH_WAYS(double, uint, uint32_t)
UNIGPU_CONVERSIONS_BOTH_WAYS(double, ll, int64_t)
UNIGPU_CONVERSIONS_BOTH_WAYS(double, ull, uint64_t)
UNIGPU_CONVERSIONS(float, __double2float, double, to_real)
#undef UNIGPU_CONVERSION
#undef UNIGPU_CONVERSIONS
#undef UNIGPU_CONVERSIONS_BOTH_WAYS
