// Lists of integers as types.
#pragma once

#include <unigpu/std/namespaces.h>

namespace std {

template <class Type, Type... Values>
struct integer_sequence {
  using value_type = Type;
  static constexpr size_t size() noexcept { return sizeof...(Values); }
};

namespace unigpu_detail {

// Compilers have built-ins for this, but not every NVRTC. Doubling keeps the recursion shallow.
template <class Half, bool IsOdd>
struct Doubled;
template <class Type, Type... Values>
struct Doubled<integer_sequence<Type, Values...>, false> {
  using type = integer_sequence<Type, Values..., Type(sizeof...(Values) + Values)...>;
};
template <class Type, Type... Values>
struct Doubled<integer_sequence<Type, Values...>, true> {
  using type = integer_sequence<Type, Values..., Type(sizeof...(Values) + Values)...,
                                Type(2 * sizeof...(Values))>;
};

template <class Type, size_t Length>
struct Counted : Doubled<typename Counted<Type, Length / 2>::type, Length % 2 != 0> {};
template <class Type>
struct Counted<Type, 0> {
  using type = integer_sequence<Type>;
};

}  // namespace unigpu_detail

template <class Type, Type Length>
using make_integer_sequence = typename unigpu_detail::Counted<Type, Length>::type;

template <size_t... Values>
using index_sequence = integer_sequence<size_t, Values...>;
template <size_t Length>
using make_index_sequence = make_integer_sequence<size_t, Length>;
template <class... Types>
using index_sequence_for = make_index_sequence<sizeof...(Types)>;

}  // namespace std
