// CUDA's intrinsics on the bytes and halves of a word, and those for dynamic programming (DPX).
// They need no include in CUDA, so the compiler layer adds this header to source that names one.
#pragma once

namespace unigpu {
namespace detail {
namespace simd {

// Applies `operation` to each Part of the words, and cuts each result to a Part. The operands are
// widened, so that no operation overflows.
template <class Part, class Operation>
__device__ __forceinline__ unsigned each(Operation operation, unsigned x, unsigned y, unsigned z) {
  using Wide = conditional_t<sizeof(Part) == 4, int64_t, int>;
  unsigned result = 0;
  for (unsigned at = 0; at < 32; at += 8 * sizeof(Part)) {
    Wide part = operation(Wide(Part(x >> at)), Wide(Part(y >> at)), Wide(Part(z >> at)));
    result |= unsigned(bits_t<Part>(part)) << at;
  }
  return result;
}

template <class Part>
__device__ __forceinline__ int saturated(int x) {
  constexpr int values = 1 << 8 * sizeof(Part), lowest = is_signed<Part>::value ? -values / 2 : 0;
  return ::min(::max(x, lowest), lowest + values - 1);
}

template <class Part>
__device__ __forceinline__ unsigned sum_of_parts(unsigned x) {
  unsigned sum = 0;
  for (unsigned at = 0; at < 32; at += 8 * sizeof(Part)) sum += bits_t<Part>(x >> at);
  return sum;
}

}  // namespace simd
}  // namespace detail
}  // namespace unigpu

// Each is a template, so that a file's own function of the name wins.
#define UNIGPU_PARTWISE(name, Type, Word, parameters, operands, ...)                \
  template <class Part = Type>                                                      \
  __device__ __forceinline__ Word name parameters {                                 \
    using namespace unigpu::detail::simd;                                           \
    auto operation = [](auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) { \
      return __VA_ARGS__;                                                           \
    };                                                                              \
    return each<Part> operands;                                                     \
  }
#define UNIGPU_UNARY(name, Type, ...) \
  UNIGPU_PARTWISE(name, Type, unsigned, (unsigned x), (operation, x, 0, 0), __VA_ARGS__)
#define UNIGPU_BINARY(name, Type, Word, ...) \
  UNIGPU_PARTWISE(name, Type, Word, (Word x, Word y), (operation, x, y, 0), __VA_ARGS__)
#define UNIGPU_TERNARY(name, Type, Word, ...) \
  UNIGPU_PARTWISE(name, Type, Word, (Word x, Word y, Word z), (operation, x, y, z), __VA_ARGS__)

#define UNIGPU_COMPARISON(suffix, Type, op)                \
  UNIGPU_BINARY(__vcmp##suffix, Type, unsigned, -(a op b)) \
  UNIGPU_BINARY(__vset##suffix, Type, unsigned, a op b)

// `sign` is s or u, and `count` is the number of parts.
#define UNIGPU_OF_ONE_SIGN(sign, count, Type)                                         \
  UNIGPU_BINARY(__vabsdiff##sign##count, Type, unsigned, ::abs(a - b))                \
  UNIGPU_BINARY(__vadd##sign##s##count, Type, unsigned, saturated<Part>(a + b))       \
  UNIGPU_BINARY(__vsub##sign##s##count, Type, unsigned, saturated<Part>(a - b))       \
  UNIGPU_BINARY(__vavg##sign##count, Type, unsigned, (a + b + (a + b >= 0)) >> 1)     \
  UNIGPU_BINARY(__vmax##sign##count, Type, unsigned, ::max(a, b))                     \
  UNIGPU_BINARY(__vmin##sign##count, Type, unsigned, ::min(a, b))                     \
  UNIGPU_COMPARISON(ge##sign##count, Type, >=)                                        \
  UNIGPU_COMPARISON(gt##sign##count, Type, >)                                         \
  UNIGPU_COMPARISON(le##sign##count, Type, <=)                                        \
  UNIGPU_COMPARISON(lt##sign##count, Type, <)                                         \
  template <class Part = Type>                                                        \
  __device__ __forceinline__ unsigned __vsad##sign##count(unsigned x, unsigned y) {   \
    return unigpu::detail::simd::sum_of_parts<Part>(__vabsdiff##sign##count<>(x, y)); \
  }

#define UNIGPU_SIMD(count, Signed, Unsigned)                       \
  UNIGPU_OF_ONE_SIGN(s, count, Signed)                             \
  UNIGPU_OF_ONE_SIGN(u, count, Unsigned)                           \
  UNIGPU_UNARY(__vabs##count, Signed, ::abs(a))                    \
  UNIGPU_UNARY(__vabsss##count, Signed, saturated<Part>(::abs(a))) \
  UNIGPU_UNARY(__vneg##count, Signed, -a)                          \
  UNIGPU_UNARY(__vnegss##count, Signed, saturated<Part>(-a))       \
  UNIGPU_BINARY(__vadd##count, Unsigned, unsigned, a + b)          \
  UNIGPU_BINARY(__vsub##count, Unsigned, unsigned, a - b)          \
  UNIGPU_BINARY(__vhaddu##count, Unsigned, unsigned, (a + b) >> 1) \
  UNIGPU_COMPARISON(eq##count, Unsigned, ==)                       \
  UNIGPU_COMPARISON(ne##count, Unsigned, !=)
UNIGPU_SIMD(2, int16_t, uint16_t)
UNIGPU_SIMD(4, int8_t, uint8_t)

// DPX. A sum wraps round before it is compared, and `_relu` makes a negative result 0.
#define UNIGPU_DPX(which, type, Type, Word)                                    \
  UNIGPU_TERNARY(__vi##which##3_##type, Type, Word, ::which(::which(a, b), c)) \
  UNIGPU_TERNARY(__viadd##which##_##type, Type, Word, ::which(decltype(c)(Part(a + b)), c))
#define UNIGPU_DPX_RELU(which, type, Type, Word)                                       \
  UNIGPU_DPX(which, type, Type, Word)                                                  \
  UNIGPU_BINARY(__vi##which##_##type##_relu, Type, Word, ::max(int(::which(a, b)), 0)) \
  UNIGPU_TERNARY(__vi##which##3_##type##_relu, Type, Word,                             \
                 ::max(int(::which(::which(a, b), c)), 0))                             \
  UNIGPU_TERNARY(__viadd##which##_##type##_relu, Type, Word,                           \
                 ::max(::which(int(Part(a + b)), int(c)), 0))

// These also report whether the first operand was chosen.
#define UNIGPU_DPX_TELLING(which, op, sign, Whole, Half)                                     \
  template <class = void>                                                                    \
  __device__ __forceinline__ Whole __vib##which##_##sign##32(Whole x, Whole y, bool* is_x) { \
    *is_x = x op y;                                                                          \
    return ::which(x, y);                                                                    \
  }                                                                                          \
  template <class = void>                                                                    \
  __device__ __forceinline__ unsigned __vib##which##_##sign##16x2(unsigned x, unsigned y,    \
                                                                  bool* high, bool* low) {   \
    *high = Half(x >> 16) op Half(y >> 16);                                                  \
    *low = Half(x) op Half(y);                                                               \
    return __v##which##sign##2 < > (x, y);                                                   \
  }

#define UNIGPU_DPX_EXTREME(which, op)              \
  UNIGPU_DPX_RELU(which, s32, int32_t, int)        \
  UNIGPU_DPX_RELU(which, s16x2, int16_t, unsigned) \
  UNIGPU_DPX(which, u32, uint32_t, unsigned)       \
  UNIGPU_DPX(which, u16x2, uint16_t, unsigned)     \
  UNIGPU_DPX_TELLING(which, op, s, int, int16_t)   \
  UNIGPU_DPX_TELLING(which, op, u, unsigned, uint16_t)
UNIGPU_DPX_EXTREME(max, >=)
UNIGPU_DPX_EXTREME(min, <=)

#undef UNIGPU_PARTWISE
#undef UNIGPU_UNARY
#undef UNIGPU_BINARY
#undef UNIGPU_TERNARY
#undef UNIGPU_COMPARISON
#undef UNIGPU_OF_ONE_SIGN
#undef UNIGPU_SIMD
#undef UNIGPU_DPX
#undef UNIGPU_DPX_RELU
#undef UNIGPU_DPX_TELLING
#undef UNIGPU_DPX_EXTREME
