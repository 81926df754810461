// The other four comparisons, for a class template that has == and <.
#pragma once

// After the two operands' types come the template's parameters. A type that holds a comma goes
// through a macro without arguments.
#define UNIGPU_STD_COMPARISONS(Left, Right, ...)             \
  template <__VA_ARGS__>                                     \
  constexpr bool operator!=(const Left& a, const Right& b) { \
    return !(a == b);                                        \
  }                                                          \
  template <__VA_ARGS__>                                     \
  constexpr bool operator>(const Left& a, const Right& b) {  \
    return b < a;                                            \
  }                                                          \
  template <__VA_ARGS__>                                     \
  constexpr bool operator<=(const Left& a, const Right& b) { \
    return !(b < a);                                         \
  }                                                          \
  template <__VA_ARGS__>                                     \
  constexpr bool operator>=(const Left& a, const Right& b) { \
    return !(a < b);                                         \
  }
