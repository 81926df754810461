// The algorithms on ranges that are in order: binary searches, merging and sets.
#pragma once

#include <unigpu/std/modifying.h>

namespace std {

template <class Iterator, class Test>
constexpr Iterator partition_point(Iterator first, Iterator last, Test passes) {
  for (auto left = unigpu_detail::steps_between(first, last); left > 0;) {
    Iterator middle = unigpu_detail::stepped(first, left / 2);
    if (passes(*middle)) {
      first = ++middle;
      --left;
    }
    left /= 2;
  }
  return first;
}
template <class Iterator, class Type, class Compare = unigpu_detail::Less>
constexpr Iterator lower_bound(Iterator first, Iterator last, const Type& value,
                               Compare is_less = {}) {
  return std::partition_point(first, last, [&](auto&& item) { return is_less(item, value); });
}
template <class Iterator, class Type, class Compare = unigpu_detail::Less>
constexpr Iterator upper_bound(Iterator first, Iterator last, const Type& value,
                               Compare is_less = {}) {
  return std::partition_point(first, last, [&](auto&& item) { return !is_less(value, item); });
}
template <class Iterator, class Type, class Compare = unigpu_detail::Less>
constexpr pair<Iterator, Iterator> equal_range(Iterator first, Iterator last, const Type& value,
                                               Compare is_less = {}) {
  first = std::lower_bound(first, last, value, is_less);
  return {first, std::upper_bound(first, last, value, is_less)};
}
template <class Iterator, class Type, class Compare = unigpu_detail::Less>
constexpr bool binary_search(Iterator first, Iterator last, const Type& value,
                             Compare is_less = {}) {
  first = std::lower_bound(first, last, value, is_less);
  return first != last && !is_less(value, *first);
}

template <class Iterator, class Other, class Out, class Compare = unigpu_detail::Less>
constexpr Out merge(Iterator first, Iterator last, Other other, Other other_last, Out out,
                    Compare is_less = {}) {
  while (first != last && other != other_last) {
    if (is_less(*other, *first)) {
      *out++ = *other++;
    } else {
      *out++ = *first++;
    }
  }
  return std::copy(other, other_last, std::copy(first, last, out));
}

template <class Iterator, class Other, class Compare = unigpu_detail::Less>
constexpr bool includes(Iterator first, Iterator last, Other other, Other other_last,
                        Compare is_less = {}) {
  for (; first != last && other != other_last && !is_less(*other, *first); ++first) {
    if (!is_less(*first, *other)) ++other;
  }
  return other == other_last;
}

// The flags say which elements are kept: those of the first range alone, of both, of the other
// alone.
#define UNIGPU_SET_OPERATION(name, keeps_first, keeps_both, keeps_other)                    \
  template <class Iterator, class Other, class Out, class Compare = unigpu_detail::Less>    \
  constexpr Out name(Iterator first, Iterator last, Other other, Other other_last, Out out, \
                     Compare is_less = {}) {                                                \
    while (first != last && other != other_last) {                                          \
      if (is_less(*first, *other)) {                                                        \
        if constexpr (keeps_first) *out++ = *first;                                         \
        ++first;                                                                            \
      } else if (is_less(*other, *first)) {                                                 \
        if constexpr (keeps_other) *out++ = *other;                                         \
        ++other;                                                                            \
      } else {                                                                              \
        if constexpr (keeps_both) *out++ = *first;                                          \
        ++first;                                                                            \
        ++other;                                                                            \
      }                                                                                     \
    }                                                                                       \
    if constexpr (keeps_first) out = std::copy(first, last, out);                           \
    if constexpr (keeps_other) out = std::copy(other, other_last, out);                     \
    return out;                                                                             \
  }
UNIGPU_SET_OPERATION(set_union, true, true, true)
UNIGPU_SET_OPERATION(set_intersection, false, true, false)
UNIGPU_SET_OPERATION(set_difference, true, false, false)
UNIGPU_SET_OPERATION(set_symmetric_difference, true, false, true)
#undef UNIGPU_SET_OPERATION

}  // namespace std
