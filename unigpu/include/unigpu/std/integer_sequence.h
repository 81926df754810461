// Lists of integers as types.
#pragma once

#include <unigpu/std/namespaces.h>

namespace std {

template <class Type, Type... Values>
struct integer_sequence {
  using value_type = Type;
  static constexpr size_t size() noexcept { return sizeof...(Values); }
};

template <class Type, Type Length>
#if defined(__clang__) || defined(UNIGPU_CUDA)
using make_integer_sequence = __make_integer_seq<integer_sequence, Type, Length>;
#else
using make_integer_sequence = integer_sequence<Type, __integer_pack(Length)...>;
#endif

template <size_t... Values>
using index_sequence = integer_sequence<size_t, Values...>;
template <size_t Length>
using make_index_sequence = make_integer_sequence<size_t, Length>;
template <class... Types>
using index_sequence_for = make_index_sequence<sizeof...(Types)>;

}  // namespace std
