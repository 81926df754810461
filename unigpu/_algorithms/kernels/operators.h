// The built-in operators.
//
// Every kernel takes its operator as a struct derived from `Operator`, with
//   static void apply(Lhs&, const Rhs&, const Data&);
// An operator's fold is a second such struct, in which Lhs is Rhs.
#pragma once

#include <unigpu/reduction/complex.h>

namespace unigpu::detail::reduction {

// Those from kMin on never round.
enum class Kind { kOther, kSum, kDiff, kProd, kDiv, kMin, kMax, kFmin, kFmax, kAnd, kOr, kXor };

struct NoData {
  char unused;
};

// NumPy's bool, of which every byte but 0 is true. A C++ bool must hold 0 or 1.
struct Truth {
  uint8_t byte;

  Truth() = default;
  UNIGPU_DETAIL_INLINE Truth(bool value) : byte(value) {}
  UNIGPU_DETAIL_INLINE operator bool() const { return byte != 0; }
};

// A field of a struct that an operator updates from the same field of `rhs`, and from nothing else.
template <class T, int Offset, Kind K>
struct Field {};

template <class... Fields>
struct FieldList {};

template <class L, class R, class D = NoData>
struct Operator {
  using Lhs = L;
  using Rhs = R;
  using Data = D;
  // If not kOther, apply is this operation on Lhs values, so an atomic instruction may do it.
  static constexpr Kind kKind = Kind::kOther;
  using Fields = FieldList<>;  // If there are any, apply does nothing but update those.
  static constexpr bool kReadsLhs = true;
};

template <class T>
struct CopiedByLoop : T {
  CopiedByLoop() = default;
  UNIGPU_DETAIL_INLINE CopiedByLoop(const T& other) { copy_large<T, 8>(this, &other); }
  UNIGPU_DETAIL_INLINE CopiedByLoop(const CopiedByLoop& other) { *this = other; }
  UNIGPU_DETAIL_INLINE void operator=(const CopiedByLoop& other) { copy_large<T, 8>(this, &other); }
};

// `Fold`, with the `identity()` that `Constant::value()` gives.
template <class Fold, class Constant, bool = kIsLarge<typename Fold::Lhs>>
struct Starting : Fold {
  static UNIGPU_DETAIL_INLINE typename Fold::Lhs identity() { return Constant::value(); }
};

template <class Fold, class Constant>
struct Starting<Fold, Constant, true> : Fold {
  using Lhs = CopiedByLoop<typename Fold::Lhs>;
  using Rhs = Lhs;
  static UNIGPU_DETAIL_APART Lhs identity() { return Constant::value(); }
};

template <class T>
constexpr bool kReal = is_real<T>::value;
template <class T>
constexpr bool kInteger = !kReal<T> && !__is_class(T);

template <class To, class From>
UNIGPU_DETAIL_INLINE To convert(const From& value) {
  constexpr bool kFromShort = is_half<From>::value || is_bfloat16<From>::value;
  constexpr bool kToShort = is_half<To>::value || is_bfloat16<To>::value;
  if constexpr (kSame<To, From>) {
    return value;
  } else if constexpr (kFromShort || (kToShort && !kSame<From, double>)) {
    return To(float(value));
  } else {
    return To(value);
  }
}

template <class T>
UNIGPU_DETAIL_INLINE bool is_nan(T value) {
  return value != value;
}

// NumPy's order for complex numbers. Negative zero comes before positive zero, so that the order
// in which values are folded does not show in the result.
template <class T>
UNIGPU_DETAIL_INLINE bool precedes(T a, T b) {
  if constexpr (kComplex<T>) {
    return a.x < b.x || (a.x == b.x && a.y < b.y);
  } else if constexpr (kReal<T>) {
    return (a < b) | ((a == b) & (bit_cast<Word<sizeof(T)>>(a) > bit_cast<Word<sizeof(T)>>(b)));
  } else {
    return a < b;
  }
}

template <Kind K, class T>
UNIGPU_DETAIL_INLINE T pick(T a, T b) {
  const bool better = K == Kind::kMin || K == Kind::kFmin ? precedes(b, a) : precedes(a, b);
  if constexpr (K == Kind::kMin || K == Kind::kMax) {
    return !is_nan(a) & (better | is_nan(b)) ? b : a;
  } else {
    return !is_nan(b) & (better | is_nan(a)) ? b : a;
  }
}

template <Kind K, class T>
UNIGPU_DETAIL_INLINE T combine(T a, T b) {
  // Signed overflow is undefined in C++, so integers are computed without a sign.
  using Wrapping = conditional_t<kInteger<T>, Word<larger(4, int(sizeof(T)))>, T>;
  if constexpr (K == Kind::kSum) {
    return T(Wrapping(a) + Wrapping(b));
  } else if constexpr (K == Kind::kDiff) {
    return T(Wrapping(a) - Wrapping(b));
  } else if constexpr (K == Kind::kProd) {
    return T(Wrapping(a) * Wrapping(b));
  } else if constexpr (K == Kind::kDiv && kInteger<T>) {
    if (T(-1) < T(0) && b == T(-1)) return T(Wrapping(0) - Wrapping(a));
    return b == 0 ? T(0) : T(a / b);
  } else if constexpr (K == Kind::kDiv) {
    return a / b;
  } else if constexpr (K == Kind::kAnd) {
    return T(a & b);
  } else if constexpr (K == Kind::kOr) {
    return T(a | b);
  } else if constexpr (K == Kind::kXor) {
    return T(a ^ b);
  } else {
    return pick<K>(a, b);
  }
}

// As in NumPy, both sides become `Common`, and the result becomes the left type.
template <Kind K, class L, class R, class Common>
struct BuiltIn : Operator<L, R> {
  static constexpr Kind kKind = kSame<L, Common> ? K : Kind::kOther;

  static UNIGPU_DETAIL_INLINE void apply(L& lhs, const R& rhs, const NoData&) {
    lhs = convert<L>(combine<K>(convert<Common>(lhs), convert<Common>(rhs)));
  }
};

// As `Fold::apply`, for a fold whose order is unspecified. Any NaN may then stand for another, so
// NVIDIA's instructions for a minimum and a maximum can be used.
template <class Fold>
UNIGPU_DETAIL_INLINE void accumulate(typename Fold::Lhs& total, const typename Fold::Lhs& value,
                                     const typename Fold::Data& data) {
#if defined(UNIGPU_CUDA) && __CUDA_ARCH__ >= 800
  if constexpr (kSame<typename Fold::Lhs, float> && Fold::kKind >= Kind::kMin) {
    if constexpr (Fold::kKind == Kind::kMin)
      asm("min.NaN.f32 %0, %0, %1;" : "+f"(total) : "f"(value));
    if constexpr (Fold::kKind == Kind::kMax)
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(total) : "f"(value));
    if constexpr (Fold::kKind == Kind::kFmin) total = fminf(total, value);
    if constexpr (Fold::kKind == Kind::kFmax) total = fmaxf(total, value);
  } else
#endif
    Fold::apply(total, value, data);
}

template <int Size>
struct Copy : Operator<Bits<Size, Size>, Bits<Size, Size>> {
  static constexpr bool kReadsLhs = false;

  static UNIGPU_DETAIL_INLINE void apply(Bits<Size, Size>& lhs, const Bits<Size, Size>& rhs,
                                         const NoData&) {
    lhs = rhs;
  }
};

}  // namespace unigpu::detail::reduction
