// One 16-bit float type, its pair, and their operators. There is no include guard: the stand-ins
// for <cuda_fp16.h> and <cuda_bf16.h> each include it after they define
//
//   UNIGPU_SCALAR, UNIGPU_PAIR, UNIGPU_RAW, UNIGPU_PAIR_RAW   the names of the types;
//   UNIGPU_FORMAT                                             a format from float16_formats.h;
//   UNIGPU_NAME(prefix, suffix)                               prefix, the format's word, suffix.
//
// A float holds more than twice the digits of either format, so + - * / and the square root are
// correctly rounded although they are computed in float.

struct alignas(2) UNIGPU_RAW {
  unsigned short x;
};

struct alignas(4) UNIGPU_PAIR_RAW {
  unsigned short x, y;
};

struct alignas(2) UNIGPU_SCALAR {
  UNIGPU_SCALAR() = default;
  constexpr UNIGPU_SCALAR(const UNIGPU_RAW& raw) : bits_(raw.x) {}
  __device__ __forceinline__ UNIGPU_SCALAR(float x) : bits_(UNIGPU_FORMAT::narrow(x)) {}
  template <class Type, class = unigpu::detail::enable_if_t<unigpu::detail::is_number<Type>::value>>
  __device__ __forceinline__ UNIGPU_SCALAR(Type x)
      : UNIGPU_SCALAR(unigpu::detail::round_to_odd(x)) {}

  __device__ __forceinline__ operator float() const { return UNIGPU_FORMAT::widen(bits_); }
  __device__ __forceinline__ operator UNIGPU_RAW() const { return {bits_}; }

  __device__ __forceinline__ UNIGPU_SCALAR& operator=(const UNIGPU_RAW& raw) {
    bits_ = raw.x;
    return *this;
  }
  __device__ __forceinline__ void operator=(const UNIGPU_RAW& raw) volatile { bits_ = raw.x; }
  __device__ __forceinline__ operator UNIGPU_RAW() const volatile { return {bits_}; }

 private:
  unsigned short bits_;
};

struct alignas(4) UNIGPU_PAIR {
  UNIGPU_SCALAR x, y;

  UNIGPU_PAIR() = default;
  constexpr UNIGPU_PAIR(const UNIGPU_SCALAR& x, const UNIGPU_SCALAR& y) : x(x), y(y) {}
  constexpr UNIGPU_PAIR(const UNIGPU_PAIR_RAW& raw) : x(UNIGPU_RAW{raw.x}), y(UNIGPU_RAW{raw.y}) {}
  template <class Type, class = unigpu::detail::enable_if_t<unigpu::detail::is_number<Type>::value>>
  explicit __device__ __forceinline__ UNIGPU_PAIR(Type both) : x(both), y(both) {}
  __device__ __forceinline__ operator UNIGPU_PAIR_RAW() const {
    return {UNIGPU_RAW(x).x, UNIGPU_RAW(y).x};
  }
};

#define UNIGPU_ARITHMETIC(op)                                                                      \
  __device__ __forceinline__ UNIGPU_SCALAR operator op(UNIGPU_SCALAR a, UNIGPU_SCALAR b) {         \
    return float(a) op float(b);                                                                   \
  }                                                                                                \
  __device__ __forceinline__ UNIGPU_PAIR operator op(UNIGPU_PAIR a, UNIGPU_PAIR b) {               \
    return {a.x op b.x, a.y op b.y};                                                               \
  }                                                                                                \
  __device__ __forceinline__ UNIGPU_SCALAR& operator op## = (UNIGPU_SCALAR & a, UNIGPU_SCALAR b) { \
    return a = a op b;                                                                             \
  }                                                                                                \
  __device__ __forceinline__ UNIGPU_PAIR& operator op## = (UNIGPU_PAIR & a, UNIGPU_PAIR b) {       \
    return a = a op b;                                                                             \
  }
UNIGPU_ARITHMETIC(+)
UNIGPU_ARITHMETIC(-)
UNIGPU_ARITHMETIC(*)
UNIGPU_ARITHMETIC(/)
#undef UNIGPU_ARITHMETIC

// A comparison of pairs holds if it holds for both elements.
#define UNIGPU_COMPARISON(op)                                                     \
  __device__ __forceinline__ bool operator op(UNIGPU_SCALAR a, UNIGPU_SCALAR b) { \
    return float(a) op float(b);                                                  \
  }                                                                               \
  __device__ __forceinline__ bool operator op(UNIGPU_PAIR a, UNIGPU_PAIR b) {     \
    return a.x op b.x && a.y op b.y;                                              \
  }
UNIGPU_COMPARISON(==)
UNIGPU_COMPARISON(!=)
UNIGPU_COMPARISON(<)
UNIGPU_COMPARISON(<=)
UNIGPU_COMPARISON(>)
UNIGPU_COMPARISON(>=)
#undef UNIGPU_COMPARISON

__device__ __forceinline__ UNIGPU_SCALAR operator+(UNIGPU_SCALAR a) { return a; }
__device__ __forceinline__ UNIGPU_PAIR operator+(UNIGPU_PAIR a) { return a; }
__device__ __forceinline__ UNIGPU_SCALAR operator-(UNIGPU_SCALAR a) {
  return UNIGPU_RAW{uint16_t(UNIGPU_RAW(a).x ^ 0x8000)};
}
__device__ __forceinline__ UNIGPU_PAIR operator-(UNIGPU_PAIR a) { return {-a.x, -a.y}; }

#define UNIGPU_STEP(op, amount)                                                                   \
  __device__ __forceinline__ UNIGPU_SCALAR& operator op(UNIGPU_SCALAR& a) { return a += amount; } \
  __device__ __forceinline__ UNIGPU_SCALAR operator op(UNIGPU_SCALAR& a, int) {                   \
    UNIGPU_SCALAR old = a;                                                                        \
    op a;                                                                                         \
    return old;                                                                                   \
  }
UNIGPU_STEP(++, 1.0f)
UNIGPU_STEP(--, -1.0f)
#undef UNIGPU_STEP

#include <unigpu/detail/float16_conversions.h>
#include <unigpu/detail/float16_functions.h>

#undef UNIGPU_SCALAR
#undef UNIGPU_PAIR
#undef UNIGPU_RAW
#undef UNIGPU_PAIR_RAW
#undef UNIGPU_FORMAT
#undef UNIGPU_NAME
