// The two 16-bit float formats, as conversions between their bits and wider types.
#pragma once

namespace unigpu {
namespace detail {

// Chooses without a branch, so that a loop which calls these conversions can be vectorised.
__device__ __forceinline__ uint32_t blend(bool condition, uint32_t then, uint32_t otherwise) {
  uint32_t chosen = -uint32_t(condition);
  return (then & chosen) | (otherwise & ~chosen);
}

// Rounding twice to nearest can go wrong at a tie. It cannot if the first rounding picks, of the
// two floats around the exact value, the one whose last bit is set.
__device__ __forceinline__ float round_to_odd(float nearest, int excess) {
  uint32_t bits = bit_cast<uint32_t>(nearest);
  bits += rounding_step(Rounding::toward_zero, bits >> 31, excess);
  return bit_cast<float>(bits | (excess != 0));
}

template <class Number>
__device__ __forceinline__ float round_to_odd(Number x) {
  return round_to_odd(float(x), rounding_excess(float(x), x));
}

// x * y + z for operands from a 16-bit format, whose product is exact in a float.
__device__ __forceinline__ float fma_to_odd(float x, float y, float z) {
  float product = x * y, sum = ::fmaf(x, y, z), z_kept = sum - product;
  float lost = (product - (sum - z_kept)) + (z - z_kept);
  return round_to_odd(sum, (lost < 0) - (lost > 0));
}

// Each format has `widen`, which is exact; `narrow`, which rounds to nearest, ties to even; and
// `fma`, whose result narrows to that of a fused multiply-add in the format.
struct Binary16 {
#if defined(UNIGPU_HIP)
  static __device__ __forceinline__ float widen(uint16_t bits) { return bit_cast<_Float16>(bits); }
  static __device__ __forceinline__ uint16_t narrow(float x) {
    return bit_cast<uint16_t>(_Float16(x));
  }
  static __device__ __forceinline__ float fma(float x, float y, float z) {
    return __builtin_fmaf16(x, y, z);
  }
#else
  static constexpr uint32_t bias_difference = (127 - 15) << 23;
  static constexpr uint32_t least_normal = bias_difference + (1 << 23);

  static __forceinline__ float widen(uint16_t bits) {
    uint32_t size = bits & 0x7fff, normal = (size << 13) + bias_difference;
    uint32_t subnormal = bit_cast<uint32_t>(float(int(size)) * 5.9604644775390625e-8f);  // 2^-24
    uint32_t wide =
        blend(size < 0x400, subnormal, blend(size < 0x7c00, normal, normal | 0x7f800000));
    return bit_cast<float>(wide | uint32_t(bits & 0x8000) << 16);
  }

  static __forceinline__ uint16_t narrow(float x) {
    uint32_t bits = bit_cast<uint32_t>(x), size = bits & 0x7fffffff;
    uint32_t normal = (size - bias_difference + 0xfff + (size >> 13 & 1)) >> 13;
    // The last bit of 0.5f is worth 2^-24, so this addition rounds to the subnormals' grid.
    uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(size) + 0.5f) - 0x3f000000;
    uint32_t finite = blend(size < least_normal, subnormal, blend(normal < 0x7c00, normal, 0x7c00));
    return uint16_t(blend(size > 0x7f800000, 0x7fff, finite | (bits >> 16 & 0x8000)));
  }

  static __forceinline__ float fma(float x, float y, float z) { return fma_to_odd(x, y, z); }
#endif
};

struct Brain16 {
  static __device__ __forceinline__ float widen(uint16_t bits) {
    return bit_cast<float>(uint32_t(bits) << 16);
  }
  static __device__ __forceinline__ uint16_t narrow(float x) {
    uint32_t bits = bit_cast<uint32_t>(x);
    uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return uint16_t(blend((bits & 0x7fffffff) > 0x7f800000, 0x7fff, rounded));
  }
  static __device__ __forceinline__ float fma(float x, float y, float z) {
    return fma_to_odd(x, y, z);
  }
};

template <class Format, Rounding mode>
__device__ __forceinline__ uint16_t narrow(float x) {
  uint16_t nearest = Format::narrow(x);
  float rounded = Format::widen(nearest);
  return uint16_t(nearest + rounding_step(mode, nearest >> 15, (rounded > x) - (rounded < x)));
}

}  // namespace detail
}  // namespace unigpu
