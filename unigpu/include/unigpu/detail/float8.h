// Floats of 8 bits, alone and in twos and fours, from which CUDA's and HIP's types are made.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace unigpu {
namespace detail {
namespace float8 {

// The vendors give these the same numbers. The `fnuz` ones have no infinity and no negative zero,
// whose bits are their only NaN.
enum Format { e4m3, e5m2, e4m3_fnuz, e5m2_fnuz };

// What becomes of a number that is too large. NVIDIA saturates an infinity too, and AMD does not.
enum class Overflow { to_infinity, saturate_finite, saturate_all };

__device__ constexpr int fraction_bits(Format format) { return format % 2 ? 2 : 3; }
__device__ constexpr bool is_fnuz(Format format) { return format >= e4m3_fnuz; }
__device__ constexpr int bias(Format format) { return (format % 2 ? 15 : 7) + is_fnuz(format); }
__device__ constexpr unsigned largest(Format format) {
  return is_fnuz(format) ? 0x7f : format == e4m3 ? 0x7e : 0x7b;
}

// Rounds to nearest, ties to even. It works on bits, so fast maths cannot change it.
__device__ inline uint8_t narrow(double x, Format format, Overflow overflow) {
  constexpr uint64_t hidden_bit = 1ull << 52, infinity = 0x7ffull << 52;
  const uint64_t bits = bit_cast<uint64_t>(x), size = bits << 1 >> 1;
  const unsigned sign = unsigned(bits >> 63) << 7, nan = is_fnuz(format) ? 0x80 : 0x7f;
  if (size > infinity) return nan;

  const int exponent = int(size >> 52) - 1023 + bias(format);
  const int dropped = 52 - fraction_bits(format) + (exponent < 1 ? 1 - exponent : 0);
  unsigned code = 0;
  if (dropped < 54) {
    uint64_t digits = size % hidden_bit + hidden_bit, half = 1ull << (dropped - 1);
    code = unsigned((digits + half - 1 + (digits >> dropped & 1)) >> dropped);
    if (exponent > 1) code += (exponent - 1) << fraction_bits(format);
  }
  if (code <= largest(format)) return code || !is_fnuz(format) ? sign | code : 0;
  if (overflow >= (size == infinity ? Overflow::saturate_all : Overflow::saturate_finite)) {
    return sign | largest(format);
  }
  return format == e5m2 ? sign | 0x7c : nan;
}

__device__ inline float widen(uint8_t bits, Format format) {
  const unsigned code = bits & 0x7f, sign = unsigned(bits >> 7) << 31;
  if (format == e5m2 && code == 0x7c) return bit_cast<float>(sign | 0x7f800000);
  if (is_fnuz(format) ? bits == 0x80 : code > largest(format)) return bit_cast<float>(0x7fffffff);
  const int places = fraction_bits(format), exponent = code >> places;
  const int digits = code % (1 << places) + (exponent ? 1 << places : 0);
  const int scale = (exponent ? exponent : 1) - bias(format) - places;
  return bit_cast<float>(sign | bit_cast<unsigned>(digits * bit_cast<float>((scale + 127) << 23)));
}

template <class Type>
__device__ __forceinline__ double exactly(Type x) {
  return conditional_t<is_number<Type>::value, double, float>(x);
}

template <class Pair>
__device__ __forceinline__ uint16_t narrow_pair(Pair v, Format format, Overflow overflow) {
  return narrow(exactly(v.x), format, overflow) | narrow(exactly(v.y), format, overflow) << 8;
}

template <class Type, class... Allowed>
using if_one_of = enable_if_t<is_one_of<Type, Allowed...>::value, int>;
template <class Type>
using if_scalar =
    enable_if_t<is_number<Type>::value || is_one_of<Type, __half, __nv_bfloat16>::value, int>;

template <Format format, Overflow overflow>
struct One {
  uint8_t __x;

  One() = default;
  template <class Type, if_scalar<Type> = 0>
  __device__ __forceinline__ explicit One(Type x) : __x(narrow(exactly(x), format, overflow)) {}

  // As the vendors do, this saturates an integer and makes 0 of a NaN.
  template <class Type, if_scalar<Type> = 0>
  __device__ __forceinline__ explicit operator Type() const {
    float x = widen(__x, format);
    if constexpr (is_integer<Type>::value && !is_one_of<Type, bool>::value) {
      constexpr auto highest = bits_t<Type>(-1) >> is_signed<Type>::value;
      if (x != x) return Type(sizeof(Type) == 8 ? 1ull << 63 : 0);
      if (x >= float(highest)) return Type(highest);
      return x > float(Type(~highest)) ? Type(x) : Type(~highest);
    } else {
      return Type(x);
    }
  }
};

template <Format format, Overflow overflow>
struct Two {
  uint16_t __x;

  Two() = default;
  template <class Pair, if_one_of<Pair, float2, double2, __half2, __nv_bfloat162> = 0>
  __device__ __forceinline__ explicit Two(Pair v) : __x(narrow_pair(v, format, overflow)) {}

  template <class Pair, if_one_of<Pair, float2, __half2> = 0>
  __device__ __forceinline__ explicit operator Pair() const {
    return {widen(uint8_t(__x), format), widen(__x >> 8, format)};
  }
};

template <Format format, Overflow overflow>
struct Four {
  uint32_t __x;

  Four() = default;
  template <class Pair, if_one_of<Pair, double2, __half2, __nv_bfloat162> = 0>
  __device__ __forceinline__ explicit Four(Pair low, Pair high)
      : __x(narrow_pair(low, format, overflow) | uint32_t(narrow_pair(high, format, overflow))
                                                     << 16) {}
  template <class Vector, enable_if_t<vector_traits<Vector>::lanes == 4, int> = 0>
  __device__ __forceinline__ explicit Four(Vector v) : Four(double2{v.x, v.y}, double2{v.z, v.w}) {}

  template <class Vector, if_one_of<Vector, float4> = 0>
  __device__ __forceinline__ explicit operator Vector() const {
    auto at = [this](int shift) { return widen(uint8_t(__x >> shift), format); };
    return {at(0), at(8), at(16), at(24)};
  }
};

}  // namespace float8
}  // namespace detail
}  // namespace unigpu

// The conversions between storage types, such as __nv_cvt_float_to_fp8. `vendor` is __nv or __hip,
// and `saturating` is that vendor's Overflow.
#define UNIGPU_FLOAT8_FROM(vendor, saturating, name, Given, Type, pair_name, GivenPair, Pair)    \
  __device__ inline uint8_t vendor##_cvt_##name##_to_fp8(Given x, vendor##_saturation_t how,     \
                                                         vendor##_fp8_interpretation_t format) { \
    using namespace unigpu::detail::float8;                                                      \
    return narrow(exactly(Type(x)), Format(format),                                              \
                  how ? Overflow::saturating : Overflow::to_infinity);                           \
  }                                                                                              \
  __device__ inline uint16_t vendor##_cvt_##pair_name##_to_fp8x2(                                \
      GivenPair v, vendor##_saturation_t how, vendor##_fp8_interpretation_t format) {            \
    using namespace unigpu::detail::float8;                                                      \
    return narrow_pair(Pair(v), Format(format),                                                  \
                       how ? Overflow::saturating : Overflow::to_infinity);                      \
  }
#define UNIGPU_FLOAT8_FUNCTIONS(vendor, saturating)                                                \
  typedef uint8_t vendor##_fp8_storage_t;                                                          \
  typedef uint16_t vendor##_fp8x2_storage_t;                                                       \
  typedef uint32_t vendor##_fp8x4_storage_t;                                                       \
  UNIGPU_FLOAT8_FROM(vendor, saturating, float, float, float, float2, float2, float2)              \
  UNIGPU_FLOAT8_FROM(vendor, saturating, double, double, double, double2, double2, double2)        \
  UNIGPU_FLOAT8_FROM(vendor, saturating, halfraw, __half_raw, __half, halfraw2, __half2_raw,       \
                     __half2)                                                                      \
  UNIGPU_FLOAT8_FROM(vendor, saturating, bfloat16raw, __nv_bfloat16_raw, __nv_bfloat16,            \
                     bfloat16raw2, __nv_bfloat162_raw, __nv_bfloat162)                             \
  __device__ inline __half_raw vendor##_cvt_fp8_to_halfraw(uint8_t x,                              \
                                                           vendor##_fp8_interpretation_t format) { \
    using namespace unigpu::detail::float8;                                                        \
    return __half(widen(x, Format(format)));                                                       \
  }                                                                                                \
  __device__ inline __half2_raw vendor##_cvt_fp8x2_to_halfraw2(                                    \
      uint16_t x, vendor##_fp8_interpretation_t format) {                                          \
    using namespace unigpu::detail::float8;                                                        \
    return __half2(__half(widen(uint8_t(x), Format(format))),                                      \
                   __half(widen(x >> 8, Format(format))));                                         \
  }
