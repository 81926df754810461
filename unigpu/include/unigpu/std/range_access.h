// std::begin, std::size and their like.
#pragma once

#include <unigpu/std/reverse_iterator.h>

namespace std {

#define UNIGPU_METHOD(name)                                           \
  template <class Range>                                              \
  constexpr auto name(Range& range) -> decltype(range.name()) {       \
    return range.name();                                              \
  }                                                                   \
  template <class Range>                                              \
  constexpr auto name(const Range& range) -> decltype(range.name()) { \
    return range.name();                                              \
  }
#define UNIGPU_ACCESS(name, of_array)                                   \
  UNIGPU_METHOD(name)                                                   \
  template <class Type, size_t Length>                                  \
  constexpr auto name([[maybe_unused]] Type(&items)[Length]) noexcept { \
    return of_array;                                                    \
  }
UNIGPU_ACCESS(begin, items + 0)
UNIGPU_ACCESS(end, items + Length)
UNIGPU_ACCESS(rbegin, reverse_iterator<Type*>(items + Length))
UNIGPU_ACCESS(rend, reverse_iterator<Type*>(items))
UNIGPU_ACCESS(data, items + 0)
UNIGPU_ACCESS(size, Length)
UNIGPU_ACCESS(empty, false)
#undef UNIGPU_ACCESS
#undef UNIGPU_METHOD

// An initializer_list has no such methods.
#define UNIGPU_LIST_ACCESS(name, result)                       \
  template <class Type>                                        \
  constexpr auto name(initializer_list<Type> items) noexcept { \
    return result;                                             \
  }
UNIGPU_LIST_ACCESS(rbegin, reverse_iterator<const Type*>(items.end()))
UNIGPU_LIST_ACCESS(rend, reverse_iterator<const Type*>(items.begin()))
UNIGPU_LIST_ACCESS(data, items.begin())
UNIGPU_LIST_ACCESS(empty, items.size() == 0)
#undef UNIGPU_LIST_ACCESS

#define UNIGPU_CONST_ACCESS(name)                                            \
  template <class Range>                                                     \
  constexpr auto c##name(const Range& range) -> decltype(std::name(range)) { \
    return std::name(range);                                                 \
  }
UNIGPU_CONST_ACCESS(begin)
UNIGPU_CONST_ACCESS(end)
UNIGPU_CONST_ACCESS(rbegin)
UNIGPU_CONST_ACCESS(rend)
#undef UNIGPU_CONST_ACCESS

namespace unigpu_cxx20 {
template <class Range>
constexpr ptrdiff_t ssize(const Range& range) {
  return ptrdiff_t(std::size(range));
}
}  // namespace unigpu_cxx20

}  // namespace std
