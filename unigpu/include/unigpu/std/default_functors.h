// What the algorithms use where the caller gives no functor. They are not std::less and its like,
// so that <algorithm> need not declare those common words.
#pragma once

#include <unigpu/std/namespaces.h>

namespace std {
namespace unigpu_detail {

#define UNIGPU_FUNCTOR(Name, operation)                                \
  struct Name {                                                        \
    template <class Left, class Right>                                 \
    constexpr auto operator()(Left&& a, Right&& b) const {             \
      return static_cast<Left&&>(a) operation static_cast<Right&&>(b); \
    }                                                                  \
  };
UNIGPU_FUNCTOR(Less, <)
UNIGPU_FUNCTOR(Equal, ==)
UNIGPU_FUNCTOR(Plus, +)
UNIGPU_FUNCTOR(Minus, -)
UNIGPU_FUNCTOR(Times, *)
#undef UNIGPU_FUNCTOR

}  // namespace unigpu_detail
}  // namespace std
