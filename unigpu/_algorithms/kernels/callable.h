// An operator as a user's kernel calls it: NAME::apply<EXCLUSIVE>(lhs, rhs) and NAME::fold.
#pragma once

#include <unigpu/reduction/update.h>

namespace unigpu::detail::reduction {

template <class T>
using AsDeclared = conditional_t<kSame<T, Truth>, bool, T>;

// Whether a `Given` holds the bits of a `Wanted`: the user's own struct, a vendor's complex type,
// or `long` beside `long long`.
template <class Given, class Wanted>
__host__ __device__ constexpr bool stands_for() {
  if constexpr (kSame<Given, Wanted>) {
    return true;
  } else if constexpr (sizeof(Given) != sizeof(Wanted)) {
    return false;
  } else if constexpr (kInteger<Given> && kInteger<Wanted>) {
    return (Given(-1) < Given(0)) == (Wanted(-1) < Wanted(0)) && !kSame<Given, bool> &&
           !kSame<Wanted, bool>;
  } else {
    return __is_class(Given) && __is_class(Wanted) && !is_half<Given>::value &&
           !is_half<Wanted>::value && !is_bfloat16<Given>::value && !is_bfloat16<Wanted>::value &&
           (vector_traits<Given>::lanes == 0 || !kComplex<Wanted> || kSame<Given, float2> ||
            kSame<Given, double2>);
  }
}

// `Constants::data()` gives the operator's data.
template <class Apply, class Fold, class Constants>
struct Callable {
  using LHS = AsDeclared<typename Apply::Lhs>;
  using RHS = AsDeclared<typename Apply::Rhs>;

  template <bool EXCLUSIVE, class L, class R = RHS>
  static UNIGPU_DETAIL_INLINE void apply(L& lhs, const R& rhs) {
    call<Apply, EXCLUSIVE>(lhs, rhs);
  }

  template <bool EXCLUSIVE, class L, class R = RHS>
  static UNIGPU_DETAIL_INLINE void fold(L& lhs, const R& rhs) {
    call<Fold, EXCLUSIVE>(lhs, rhs);
  }

 private:
  template <class Op, bool Exclusive, class L, class R>
  static UNIGPU_DETAIL_INLINE void call(L& lhs, const R& rhs) {
    static_assert(stands_for<L, AsDeclared<typename Op::Lhs>>(),
                  "unigpu: the first argument does not have the type that the operator updates");
    using U = Update<Op, Exclusive ? Access::kExclusive : Access::kAtomic,
                     smaller(int(alignof(L)), kPackBytes)>;
    if constexpr (stands_for<R, RHS>()) {
      U::one(reinterpret_cast<char*>(&lhs), bit_cast<typename Op::Rhs>(rhs), Constants::data());
    } else {
      U::one(reinterpret_cast<char*>(&lhs), convert<RHS>(rhs), Constants::data());
    }
  }
};

}  // namespace unigpu::detail::reduction
