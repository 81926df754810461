// What the algorithms need to know of an iterator.
#pragma once

#include <unigpu/std/operations.h>

namespace std {

struct input_iterator_tag {};
struct output_iterator_tag {};
struct forward_iterator_tag : input_iterator_tag {};
struct bidirectional_iterator_tag : forward_iterator_tag {};
struct random_access_iterator_tag : bidirectional_iterator_tag {};

namespace unigpu_detail {

template <class Category, class Value, class Difference, class Pointer, class Reference>
struct IteratorTypes {
  using iterator_category = Category;
  using value_type = Value;
  using difference_type = Difference;
  using pointer = Pointer;
  using reference = Reference;
};
template <class Iterator>
using OwnTypes = IteratorTypes<typename Iterator::iterator_category, typename Iterator::value_type,
                               typename Iterator::difference_type, typename Iterator::pointer,
                               typename Iterator::reference>;

}  // namespace unigpu_detail

template <class Iterator>
struct iterator_traits
    : unigpu_detail::valid_or<unigpu_detail::NoType, unigpu_detail::OwnTypes, Iterator> {};
template <class Type>
struct iterator_traits<Type*>
    : unigpu_detail::IteratorTypes<random_access_iterator_tag, remove_cv_t<Type>, ptrdiff_t, Type*,
                                   Type&> {};

namespace unigpu_detail {

template <class Iterator>
using value_t = typename iterator_traits<Iterator>::value_type;
template <class Iterator>
using difference_t = typename iterator_traits<Iterator>::difference_type;
template <class Iterator, class Tag>
inline constexpr bool has_tag =
    is_base_of_v<Tag, typename iterator_traits<Iterator>::iterator_category>;

// std::distance and std::next under other names, since programs use those two for their own things.
template <class Iterator>
constexpr difference_t<Iterator> steps_between(Iterator first, Iterator last) {
  if constexpr (has_tag<Iterator, random_access_iterator_tag>) {
    return last - first;
  } else {
    difference_t<Iterator> steps = 0;
    for (; first != last; ++first) ++steps;
    return steps;
  }
}
template <class Iterator>
constexpr Iterator stepped(Iterator place, difference_t<Iterator> steps = 1) {
  if constexpr (has_tag<Iterator, random_access_iterator_tag>) {
    place += steps;
  } else {
    for (; steps > 0; --steps) ++place;
    if constexpr (has_tag<Iterator, bidirectional_iterator_tag>) {
      for (; steps < 0; ++steps) --place;
    }
  }
  return place;
}

}  // namespace unigpu_detail
}  // namespace std
