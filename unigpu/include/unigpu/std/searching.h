// The algorithms that only read a range, which need not be sorted.
#pragma once

#include <unigpu/std/default_functors.h>
#include <unigpu/std/iterator_traits.h>
#include <unigpu/std/pair.h>

namespace std {

template <class Iterator, class Function>
constexpr Function for_each(Iterator first, Iterator last, Function function) {
  for (; first != last; ++first) function(*first);
  return function;
}
template <class Iterator, class Count, class Function>
constexpr Iterator for_each_n(Iterator first, Count times, Function function) {
  for (; times > 0; --times, void(++first)) function(*first);
  return first;
}

template <class Iterator, class Test>
constexpr Iterator find_if(Iterator first, Iterator last, Test passes) {
  while (first != last && !passes(*first)) ++first;
  return first;
}
template <class Iterator, class Test>
constexpr Iterator find_if_not(Iterator first, Iterator last, Test passes) {
  while (first != last && passes(*first)) ++first;
  return first;
}
template <class Iterator, class Type>
constexpr Iterator find(Iterator first, Iterator last, const Type& value) {
  return std::find_if(first, last, [&](auto&& item) { return item == value; });
}

template <class Iterator, class Test>
constexpr bool all_of(Iterator first, Iterator last, Test passes) {
  return std::find_if_not(first, last, passes) == last;
}
template <class Iterator, class Test>
constexpr bool none_of(Iterator first, Iterator last, Test passes) {
  return std::find_if(first, last, passes) == last;
}
template <class Iterator, class Test>
constexpr bool any_of(Iterator first, Iterator last, Test passes) {
  return !std::none_of(first, last, passes);
}

template <class Iterator, class Test>
constexpr unigpu_detail::difference_t<Iterator> count_if(Iterator first, Iterator last,
                                                         Test passes) {
  unigpu_detail::difference_t<Iterator> found = 0;
  for (; first != last; ++first) found += bool(passes(*first));
  return found;
}
template <class Iterator, class Type>
constexpr unigpu_detail::difference_t<Iterator> count(Iterator first, Iterator last,
                                                      const Type& value) {
  return std::count_if(first, last, [&](auto&& item) { return item == value; });
}

template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr pair<Iterator, Other> mismatch(Iterator first, Iterator last, Other other,
                                         Match matches = {}) {
  for (; first != last && matches(*first, *other); ++first) ++other;
  return {first, other};
}
template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr pair<Iterator, Other> mismatch(Iterator first, Iterator last, Other other,
                                         Other other_last, Match matches = {}) {
  for (; first != last && other != other_last && matches(*first, *other); ++first) ++other;
  return {first, other};
}

template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr bool equal(Iterator first, Iterator last, Other other, Match matches = {}) {
  return std::mismatch(first, last, other, matches).first == last;
}
template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr bool equal(Iterator first, Iterator last, Other other, Other other_last,
                     Match matches = {}) {
  auto stops = std::mismatch(first, last, other, other_last, matches);
  return stops.first == last && stops.second == other_last;
}

template <class Iterator, class Other, class Compare = unigpu_detail::Less>
constexpr bool lexicographical_compare(Iterator first, Iterator last, Other other, Other other_last,
                                       Compare is_less = {}) {
  for (; other != other_last; ++first, void(++other)) {
    if (first == last || is_less(*first, *other)) return true;
    if (is_less(*other, *first)) break;
  }
  return false;
}

template <class Iterator, class Match = unigpu_detail::Equal>
constexpr Iterator adjacent_find(Iterator first, Iterator last, Match matches = {}) {
  if (first == last) return last;
  for (Iterator after = first; ++after != last; first = after) {
    if (matches(*first, *after)) return first;
  }
  return last;
}

template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr Iterator find_first_of(Iterator first, Iterator last, Other other, Other other_last,
                                 Match matches = {}) {
  return std::find_if(first, last, [&](auto&& item) {
    return std::any_of(other, other_last, [&](auto&& wanted) { return matches(item, wanted); });
  });
}

template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr Iterator search(Iterator first, Iterator last, Other other, Other other_last,
                          Match matches = {}) {
  for (;; ++first) {
    auto stops = std::mismatch(first, last, other, other_last, matches);
    if (stops.second == other_last) return first;
    if (stops.first == last) return last;
  }
}

template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr Iterator find_end(Iterator first, Iterator last, Other other, Other other_last,
                            Match matches = {}) {
  Iterator latest = last;
  if (other == other_last) return last;
  while ((first = std::search(first, last, other, other_last, matches)) != last) latest = first++;
  return latest;
}

template <class Iterator, class Count, class Type, class Match = unigpu_detail::Equal>
constexpr Iterator search_n(Iterator first, Iterator last, Count times, const Type& value,
                            Match matches = {}) {
  Iterator run = first;
  for (Count seen = 0; seen < times;) {
    if (first == last) return last;
    bool is_match = matches(*first, value);
    ++first;
    seen = is_match ? seen + 1 : 0;
    if (!is_match) run = first;
  }
  return run;
}

template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr bool is_permutation(Iterator first, Iterator last, Other other, Other other_last,
                              Match matches = {}) {
  using unigpu_detail::steps_between;
  return steps_between(first, last) == steps_between(other, other_last) &&
         std::all_of(first, last, [&](auto&& item) {
           auto is_alike = [&](auto&& candidate) { return matches(item, candidate); };
           return std::count_if(first, last, is_alike) ==
                  std::count_if(other, other_last, is_alike);
         });
}
template <class Iterator, class Other, class Match = unigpu_detail::Equal>
constexpr bool is_permutation(Iterator first, Iterator last, Other other, Match matches = {}) {
  Other other_last = unigpu_detail::stepped(other, unigpu_detail::steps_between(first, last));
  return std::is_permutation(first, last, other, other_last, matches);
}

template <class Iterator, class Compare = unigpu_detail::Less>
constexpr Iterator min_element(Iterator first, Iterator last, Compare is_less = {}) {
  Iterator best = first;
  for (; first != last; ++first) {
    if (first != best && is_less(*first, *best)) best = first;
  }
  return best;
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr Iterator max_element(Iterator first, Iterator last, Compare is_less = {}) {
  return std::min_element(first, last, [&](auto&& a, auto&& b) { return is_less(b, a); });
}
// Unlike max_element, this gives the last of the largest.
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr pair<Iterator, Iterator> minmax_element(Iterator first, Iterator last,
                                                  Compare is_less = {}) {
  return {std::min_element(first, last, is_less),
          std::min_element(first, last, [&](auto&& a, auto&& b) { return !is_less(a, b); })};
}

// A pair of values, as std::min gives a value.
template <class Type, class Compare = unigpu_detail::Less>
constexpr pair<Type, Type> minmax(Type a, Type b, Compare is_less = {}) {
  return is_less(b, a) ? pair<Type, Type>(b, a) : pair<Type, Type>(a, b);
}
template <class Type, class Compare = unigpu_detail::Less>
constexpr pair<Type, Type> minmax(initializer_list<Type> values, Compare is_less = {}) {
  auto places = std::minmax_element(values.begin(), values.end(), is_less);
  return {*places.first, *places.second};
}

}  // namespace std
