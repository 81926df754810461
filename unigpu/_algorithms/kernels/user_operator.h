// Runs a user's statements as an operator.
//
// A reference to a field of a packed struct is misaligned, which C++ does not allow. So the
// statements see an aligned twin of each packed type, with a `move_fields` that converts.
#pragma once

#include <unigpu/reduction/operators.h>

namespace unigpu::detail::reduction {

template <bool Unpack, class T>
UNIGPU_DETAIL_INLINE void move_field(T& field, char* stored) {
  Unpack ? copy_bytes<sizeof(T)>(&field, stored) : copy_bytes<sizeof(T)>(stored, &field);
}

template <class Twin, class T>
UNIGPU_DETAIL_INLINE decltype(auto) unpacked(T& stored) {
  if constexpr (kSame<const Twin, const T>) {
    return stored;
  } else {
    Twin twin;
    Twin::template move_fields<true>(twin, &at<char>(reinterpret_cast<const char*>(&stored)));
    return twin;
  }
}

template <class Statements, class L, class R, class D>
struct UserOperator : Operator<L, R, D> {
  static UNIGPU_DETAIL_INLINE void apply(L& lhs, const R& rhs, const D& data) {
    if constexpr (kIsLarge<L> || kIsLarge<R>) {
      run_apart(lhs, rhs, data);
    } else {
      run(lhs, rhs, data);
    }
  }

 private:
  static UNIGPU_DETAIL_APART void run_apart(L& lhs, const R& rhs, const D& data) {
    run(lhs, rhs, data);
  }

  static UNIGPU_DETAIL_INLINE void run(L& lhs, const R& rhs, const D& data) {
    using Left = typename Statements::Lhs;
    auto&& left = unpacked<Left>(lhs);
    Statements::run(left, unpacked<typename Statements::Rhs>(rhs),
                    unpacked<typename Statements::Data>(data));
    if constexpr (!kSame<Left, L>) {
      Left::template move_fields<false>(left, reinterpret_cast<char*>(&lhs));
    }
  }
};

}  // namespace unigpu::detail::reduction
