// std::plus, std::less and the other functors of the operators.
#pragma once

#include <unigpu/std/invoke.h>

namespace std {

#define UNIGPU_BINARY(name, Result, operation)                                                \
  template <class Type = void>                                                                \
  struct name {                                                                               \
    using first_argument_type = Type;                                                         \
    using second_argument_type = Type;                                                        \
    using result_type = Result;                                                               \
    constexpr Result operator()(const Type& a, const Type& b) const { return a operation b; } \
  };                                                                                          \
  template <>                                                                                 \
  struct name<void> {                                                                         \
    using is_transparent = void;                                                              \
    template <class Left, class Right>                                                        \
    constexpr auto operator()(Left&& a, Right&& b) const                                      \
        UNIGPU_STD_RETURNS(static_cast<Left&&>(a) operation static_cast<Right&&>(b))          \
  };
UNIGPU_BINARY(plus, Type, +)
UNIGPU_BINARY(minus, Type, -)
UNIGPU_BINARY(multiplies, Type, *)
UNIGPU_BINARY(divides, Type, /)
UNIGPU_BINARY(modulus, Type, %)
UNIGPU_BINARY(bit_and, Type, &)
UNIGPU_BINARY(bit_or, Type, |)
UNIGPU_BINARY(bit_xor, Type, ^)
UNIGPU_BINARY(equal_to, bool, ==)
UNIGPU_BINARY(not_equal_to, bool, !=)
UNIGPU_BINARY(less, bool, <)
UNIGPU_BINARY(greater, bool, >)
UNIGPU_BINARY(less_equal, bool, <=)
UNIGPU_BINARY(greater_equal, bool, >=)
UNIGPU_BINARY(logical_and, bool, &&)
UNIGPU_BINARY(logical_or, bool, ||)
#undef UNIGPU_BINARY

#define UNIGPU_UNARY(name, Result, operation)                                                      \
  template <class Type = void>                                                                     \
  struct name {                                                                                    \
    using argument_type = Type;                                                                    \
    using result_type = Result;                                                                    \
    constexpr Result operator()(const Type& x) const { return operation x; }                       \
  };                                                                                               \
  template <>                                                                                      \
  struct name<void> {                                                                              \
    using is_transparent = void;                                                                   \
    template <class Type>                                                                          \
    constexpr auto operator()(Type&& x) const UNIGPU_STD_RETURNS(operation static_cast<Type&&>(x)) \
  };
UNIGPU_UNARY(negate, Type, -)
UNIGPU_UNARY(bit_not, Type, ~)
UNIGPU_UNARY(logical_not, bool, !)
#undef UNIGPU_UNARY

namespace unigpu_cxx20 {
struct identity {
  using is_transparent = void;
  template <class Type>
  constexpr Type&& operator()(Type&& x) const noexcept {
    return static_cast<Type&&>(x);
  }
};
}  // namespace unigpu_cxx20

}  // namespace std
