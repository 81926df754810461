// The operator behind astype, which gives NumPy's values on every backend.
#pragma once

#include <unigpu/reduction/operators.h>

namespace unigpu::detail::reduction {

// C++ leaves a float that is out of range undefined, and each processor gives another result. This
// gives x86's, as NumPy does there: the most negative integer, for NaN too.
template <class Signed, class Real>
UNIGPU_DETAIL_INLINE Signed truncated(Real value) {
  constexpr uint64_t kTopBit = uint64_t(1) << (8 * sizeof(Signed) - 1);
  const bool fits = value >= -Real(kTopBit) && value < Real(kTopBit);
  return fits ? Signed(value) : Signed(kTopBit);
}

// An unsigned integer takes a negative value modulo its range, as a narrow one takes a large value.
template <class To, class Real>
UNIGPU_DETAIL_INLINE To to_integer(Real value) {
  constexpr bool kSigned = To(-1) < To(0);
  if constexpr (sizeof(To) < 4 || (sizeof(To) == 4 && kSigned)) {
    return To(truncated<int32_t>(value));
  } else if constexpr (sizeof(To) == 4 || kSigned) {
    return To(truncated<int64_t>(value));
  } else {
    constexpr uint64_t kTopBit = uint64_t(1) << 63;
    return value >= Real(kTopBit) ? To(truncated<int64_t>(value - Real(kTopBit))) ^ kTopBit
                                  : To(truncated<int64_t>(value));
  }
}

template <class To, class From>
UNIGPU_DETAIL_INLINE To converted(const From& value) {
  if constexpr (is_half<From>::value || is_bfloat16<From>::value) {
    return converted<To>(float(value));
  } else if constexpr (kSame<From, Truth>) {
    return converted<To>(int(bool(value)));
  } else if constexpr (kComplex<From> && kSame<To, Truth>) {
    return value.x != 0 || value.y != 0;
  } else if constexpr (kComplex<From> && !kComplex<To>) {
    return converted<To>(value.x);
  } else if constexpr (kSame<To, Truth>) {
    return value != 0;
  } else if constexpr (is_bfloat16<To>::value) {
    return To(float(value));  // ml_dtypes rounds a double twice too
  } else if constexpr (!__is_class(To) && !kReal<To> && kReal<From>) {
    return to_integer<To>(value);
  } else {
    return convert<To>(value);
  }
}

template <class To, class From>
struct Conversion : Operator<To, From> {
  static constexpr bool kReadsLhs = false;

  static UNIGPU_DETAIL_INLINE void apply(To& lhs, const From& rhs, const NoData&) {
    lhs = converted<To>(rhs);
  }
};

}  // namespace unigpu::detail::reduction
