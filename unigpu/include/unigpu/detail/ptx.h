// What the instructions of inline PTX do, by the PTX manual. unigpu/_compiler/source/inline_ptx.py
// turns an asm statement into calls of these, and adds this header.
#pragma once

namespace unigpu {
namespace detail {
namespace ptx {

// PTX's registers hold bits, and each instruction says how it reads them.
class Register {
 public:
  Register() = default;
  template <class T>
  __device__ __forceinline__ Register(T value) {
    if constexpr (is_integer<T>::value) {
      bits_ = uint64_t(value);
    } else {
      bits_ = bit_cast<bits_t<T>>(value);
    }
  }
  template <class T>
  __device__ __forceinline__ operator T() const {
    return bit_cast<T>(bits_t<T>(bits_));
  }

 private:
  uint64_t bits_ = 0;
};

// An operand of the asm statement. `Held` is the type of register that its constraint names.
template <class Held, class T>
__device__ __forceinline__ Register operand(T value) {
  if constexpr (__is_class(T)) {
    // NVIDIA's compiler calls the conversion operator, if the class has just one.
    Held converted = value;
    static_assert(is_number<decltype(+value)>::value, "unigpu: an asm operand must be a number");
    return converted;
  } else {
    static_assert(sizeof(T) == sizeof(Held) && is_real<T>::value == is_real<Held>::value,
                  "unigpu: the type of an asm operand must be that of its constraint");
    return value;
  }
}
template <class Held, class T>
__device__ __forceinline__ void result(T& target, Register value) {
  static_assert(!__is_class(T), "unigpu: an asm operand must be a number");
  typename remove_volatile<T>::type converted = value;
  operand<Held>(converted);  // For its check of the type.
  target = converted;
}

// What a load or a store moves. A GPU faults unless it is aligned as a whole.
template <class T, int Count>
struct alignas(sizeof(T) * Count) Vector {
  T elements[Count];
};

template <class T>
constexpr unsigned width = 8 * sizeof(T);
template <class T>
using Wide = conditional_t<is_signed<T>::value, conditional_t<sizeof(T) == 8, __int128_t, int64_t>,
                           conditional_t<sizeof(T) == 8, __uint128_t, uint64_t>>;

// Integer arithmetic wraps round.
#define UNIGPU_PTX(Result, name, parameters, ...)     \
  template <class T>                                  \
  __device__ __forceinline__ Result name parameters { \
    return Result(__VA_ARGS__);                       \
  }
UNIGPU_PTX(T, mov, (T a), a)
UNIGPU_PTX(T, add, (T a, T b), uint64_t(a) + uint64_t(b))
UNIGPU_PTX(T, sub, (T a, T b), uint64_t(a) - uint64_t(b))
UNIGPU_PTX(T, neg, (T a), -uint64_t(a))
UNIGPU_PTX(T, abs, (T a), a < 0 ? neg(a) : a)
UNIGPU_PTX(T, min, (T a, T b), b < a ? b : a)
UNIGPU_PTX(T, max, (T a, T b), a < b ? b : a)
UNIGPU_PTX(T, mul_lo, (T a, T b), uint64_t(a) * uint64_t(b))
UNIGPU_PTX(T, mul_hi, (T a, T b), Wide<T>(a) * b >> width<T>)
UNIGPU_PTX(uint64_t, mul_wide, (T a, T b), Wide<T>(a) * b)
UNIGPU_PTX(T, mad_lo, (T a, T b, T c), add(mul_lo(a, b), c))
UNIGPU_PTX(T, mad_hi, (T a, T b, T c), add(mul_hi(a, b), c))
UNIGPU_PTX(uint64_t, mad_wide, (T a, T b, uint64_t c), mul_wide(a, b) + c)

UNIGPU_PTX(T, bit_and, (T a, T b), a& b)
UNIGPU_PTX(T, bit_or, (T a, T b), a | b)
UNIGPU_PTX(T, bit_xor, (T a, T b), a ^ b)
UNIGPU_PTX(T, bit_not, (T a), a ^ T(-1))
UNIGPU_PTX(T, shl, (T a, unsigned by), by < width<T> ? uint64_t(a) << by : 0)
UNIGPU_PTX(T, shr, (T a, unsigned by), by < width<T> ? a >> by : a >> (width<T> - 1) >> 1)
UNIGPU_PTX(unsigned, popc, (T a), __popcll(a))
UNIGPU_PTX(unsigned, clz, (T a), __clzll(a) - (64 - width<T>))
UNIGPU_PTX(T, brev, (T a), __brevll(a) >> (64 - width<T>))
// The highest bit that differs from the sign, or -1.
UNIGPU_PTX(int, bfind, (T a), 63 - __clzll(is_signed<T>::value && int64_t(a) < 0 ? ~a : a))
UNIGPU_PTX(int, bfind_shiftamt, (T a), bfind(a) < 0 ? -1 : width<T> - 1 - bfind(a))

UNIGPU_PTX(T, selp, (T a, T b, bool is_a), is_a ? a : b)
UNIGPU_PTX(bool, setp_eq, (T a, T b), a == b)
UNIGPU_PTX(bool, setp_ne, (T a, T b), a < b || b < a)  // False for NaN.
UNIGPU_PTX(bool, setp_lt, (T a, T b), a < b)
UNIGPU_PTX(bool, setp_le, (T a, T b), a <= b)
UNIGPU_PTX(bool, setp_gt, (T a, T b), a > b)
UNIGPU_PTX(bool, setp_ge, (T a, T b), a >= b)
UNIGPU_PTX(bool, setp_lo, (T a, T b), a < b)
UNIGPU_PTX(bool, setp_ls, (T a, T b), a <= b)
UNIGPU_PTX(bool, setp_hi, (T a, T b), a > b)
UNIGPU_PTX(bool, setp_hs, (T a, T b), a >= b)
UNIGPU_PTX(bool, setp_num, (T a, T b), a == a && b == b)
// These are true for NaN.
UNIGPU_PTX(bool, setp_nan, (T a, T b), !setp_num(a, b))
UNIGPU_PTX(bool, setp_equ, (T a, T b), !setp_ne(a, b))
UNIGPU_PTX(bool, setp_neu, (T a, T b), a != b)
UNIGPU_PTX(bool, setp_ltu, (T a, T b), !(a >= b))
UNIGPU_PTX(bool, setp_leu, (T a, T b), !(a > b))
UNIGPU_PTX(bool, setp_gtu, (T a, T b), !(a <= b))
UNIGPU_PTX(bool, setp_geu, (T a, T b), !(a < b))
#undef UNIGPU_PTX

// A bit field's start and length count modulo 256.
template <class T>
__device__ __forceinline__ T bfe(T a, uint8_t start, uint8_t length) {
  unsigned above = length < width<T> ? width<T> - length : 0;
  return length ? shr(shl(shr(a, start), above), above) : 0;
}
template <class T>
__device__ __forceinline__ T bfi(T field, T into, uint8_t start, uint8_t length) {
  T mask = shl(T(~shl(T(-1), length)), start);
  return (into & ~mask) | (shl(field, start) & mask);
}

// `table` is a truth table: its bit 4 a + 2 b + c is the result for the operands' bits a, b and c.
template <class T>
__device__ __forceinline__ T lop3(T a, T b, T c, uint8_t table) {
  T chosen = 0;
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) chosen |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return chosen;
}

// Unlike in __byte_perm, the top bit of a selector asks for the byte's sign.
template <class T>
__device__ __forceinline__ T prmt(T low, T high, T selectors) {
  T bytes = __byte_perm(low, high, selectors);
  for (int i = 0; i < 4; ++i) {
    T byte = T(0xff) << 8 * i;
    if (selectors >> 4 * i & 8) bytes = bytes >> 8 * i & 0x80 ? bytes | byte : bytes & ~byte;
  }
  return bytes;
}

// Sums of several words. In a subtraction the carry is a borrow.
template <class T>
__device__ __forceinline__ T add_carrying(bits_t<T> a, bits_t<T> b, bool carried, bool* carry) {
  bits_t<T> sum = a + b + carried;
  if (carry) *carry = carried ? sum <= a : sum < a;
  return sum;
}
template <class T>
__device__ __forceinline__ T sub_carrying(bits_t<T> a, bits_t<T> b, bool borrowed, bool* carry) {
  if (carry) *carry = borrowed ? a <= b : a < b;
  return a - b - borrowed;
}

// For `.ftz`.
__device__ __forceinline__ float flushed(float x) {
  unsigned bits = bit_cast<unsigned>(x);
  return bit_cast<float>(bits & 0x7f800000 ? bits : bits & 0x80000000);
}

// PTX is written for 32 lanes. In a module with 64, the check here fails, and the compiler layer
// then compiles the module again with warps of 32.
template <class Mask = unsigned>
__device__ __forceinline__ unsigned lane() {
  require_whole_mask<Mask>();
  return lane_id();
}

enum class Shuffle { up, down, bfly, idx };

// Bits 8 to 12 of `bounds` mask the part of a lane's number that names its segment. Bits 0 to 4
// are the last lane of a segment that may be read, or for `up` the first.
template <Shuffle mode, class Mask = unsigned>
__device__ __forceinline__ unsigned shuffle(unsigned value, unsigned operand, unsigned bounds,
                                            same_t<Mask> mask, Register* is_inside) {
  int own = lane<Mask>(), step = operand & 31, segment = bounds >> 8 & 31;
  int first = own & segment, bound = first | (bounds & 31 & ~segment);
  int source = mode == Shuffle::up     ? own - step
               : mode == Shuffle::down ? own + step
               : mode == Shuffle::bfly ? own ^ step
                                       : first | (step & ~segment);
  bool may_read = mode == Shuffle::up ? source >= bound : source <= bound;
  if (is_inside) *is_inside = may_read;
  return exchange(checked_mask(mask), value, may_read ? source : own);
}

// %globaltimer.
__device__ __forceinline__ uint64_t steady_clock() {
#if defined(UNIGPU_HIP)
  return __ockl_steadyctr_u64();
#else
  return clock64();
#endif
}

}  // namespace ptx
}  // namespace detail
}  // namespace unigpu
