// cub::Traits, which maps numbers to unsigned integers that have the same order.
#pragma once

#include <limits>
#include <unigpu/cub/types.h>

namespace unigpu {
namespace cub_detail {

template <class Number>
constexpr bool is_16_bit_float = is_half<Number>::value || is_bfloat16<Number>::value;

template <class Number, bool = is_number<Number>::value || is_16_bit_float<Number>>
struct OrderedBits {
  static constexpr bool PRIMITIVE = false;
};

template <class Number>
struct OrderedBits<Number, true> {
  using UnsignedBits = bits_t<Number>;
  static constexpr bool PRIMITIVE = true;
  static constexpr UnsignedBits HIGH_BIT = UnsignedBits(1) << (8 * sizeof(Number) - 1);

  __host__ __device__ __forceinline__ static UnsignedBits TwiddleIn(UnsignedBits bits) {
    return bits ^ flipped(bits & HIGH_BIT);
  }
  __host__ __device__ __forceinline__ static UnsignedBits TwiddleOut(UnsignedBits bits) {
    return bits ^ flipped(!(bits & HIGH_BIT));
  }

  __device__ __forceinline__ static Number Max() {
    if constexpr (is_16_bit_float<Number>) {
      return bit_cast<Number>(uint16_t(is_half<Number>::value ? 0x7bff : 0x7f7f));
    } else {
      return std::numeric_limits<Number>::max();
    }
  }
  __device__ __forceinline__ static Number Lowest() {
    if constexpr (is_16_bit_float<Number>) {
      return bit_cast<Number>(uint16_t(bit_cast<uint16_t>(Max()) | HIGH_BIT));
    } else {
      return std::numeric_limits<Number>::lowest();
    }
  }

 private:
  // A negative float is a sign and a magnitude, so its other bits count backwards.
  __host__ __device__ __forceinline__ static UnsignedBits flipped(bool is_negative) {
    if constexpr (is_integer<Number>::value) {
      return std::numeric_limits<Number>::is_signed ? HIGH_BIT : 0;
    } else {
      return is_negative ? UnsignedBits(-1) : HIGH_BIT;
    }
  }
};

}  // namespace cub_detail

namespace cub_api {

template <class Number>
struct NumericTraits : cub_detail::OrderedBits<Number> {};

template <class Number>
struct Traits : NumericTraits<Number> {};
template <class Number>
struct Traits<const Number> : NumericTraits<Number> {};

}  // namespace cub_api
}  // namespace unigpu
