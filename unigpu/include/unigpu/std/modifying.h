// The algorithms that copy, fill, remove and rearrange.
#pragma once

#include <unigpu/std/searching.h>

namespace std {

template <class Iterator, class Out, class Function>
constexpr Out transform(Iterator first, Iterator last, Out out, Function function) {
  for (; first != last; ++first, void(++out)) *out = function(*first);
  return out;
}
template <class Iterator, class Other, class Out, class Function>
constexpr Out transform(Iterator first, Iterator last, Other other, Out out, Function function) {
  for (; first != last; ++first, void(++other), ++out) *out = function(*first, *other);
  return out;
}

template <class Iterator, class Out>
constexpr Out copy(Iterator first, Iterator last, Out out) {
  for (; first != last; ++first, void(++out)) *out = *first;
  return out;
}
template <class Iterator, class Count, class Out>
constexpr Out copy_n(Iterator first, Count times, Out out) {
  for (; times > 0; --times, void(++first), ++out) *out = *first;
  return out;
}
template <class Iterator, class Out, class Test>
constexpr Out copy_if(Iterator first, Iterator last, Out out, Test passes) {
  for (; first != last; ++first) {
    if (passes(*first)) *out++ = *first;
  }
  return out;
}
template <class Iterator, class Out>
constexpr Out copy_backward(Iterator first, Iterator last, Out out) {
  while (first != last) *--out = *--last;
  return out;
}
template <class Iterator, class Out>
constexpr Out move(Iterator first, Iterator last, Out out) {
  for (; first != last; ++first, void(++out)) *out = std::move(*first);
  return out;
}
template <class Iterator, class Out>
constexpr Out move_backward(Iterator first, Iterator last, Out out) {
  while (first != last) *--out = std::move(*--last);
  return out;
}

template <class Out, class Type>
constexpr void fill(Out first, Out last, const Type& value) {
  for (; first != last; ++first) *first = value;
}
template <class Out, class Count, class Type>
constexpr Out fill_n(Out out, Count times, const Type& value) {
  for (; times > 0; --times, void(++out)) *out = value;
  return out;
}
template <class Out, class Function>
constexpr void generate(Out first, Out last, Function function) {
  for (; first != last; ++first) *first = function();
}
template <class Out, class Count, class Function>
constexpr Out generate_n(Out out, Count times, Function function) {
  for (; times > 0; --times, void(++out)) *out = function();
  return out;
}

template <class Iterator, class Test, class Type>
constexpr void replace_if(Iterator first, Iterator last, Test passes, const Type& value) {
  for (; first != last; ++first) {
    if (passes(*first)) *first = value;
  }
}
template <class Iterator, class Type>
constexpr void replace(Iterator first, Iterator last, const Type& old, const Type& value) {
  std::replace_if(first, last, [&](auto&& item) { return item == old; }, value);
}
template <class Iterator, class Out, class Test, class Type>
constexpr Out replace_copy_if(Iterator first, Iterator last, Out out, Test passes,
                              const Type& value) {
  for (; first != last; ++first, void(++out)) {
    if (passes(*first)) {
      *out = value;
    } else {
      *out = *first;
    }
  }
  return out;
}
template <class Iterator, class Out, class Type>
constexpr Out replace_copy(Iterator first, Iterator last, Out out, const Type& old,
                           const Type& value) {
  return std::replace_copy_if(first, last, out, [&](auto&& item) { return item == old; }, value);
}

template <class Iterator, class Test>
constexpr Iterator remove_if(Iterator first, Iterator last, Test passes) {
  Iterator out = first = std::find_if(first, last, passes);
  while (first != last && ++first != last) {
    if (!passes(*first)) *out++ = std::move(*first);
  }
  return out;
}
template <class Iterator, class Type>
constexpr Iterator remove(Iterator first, Iterator last, const Type& value) {
  return std::remove_if(first, last, [&](auto&& item) { return item == value; });
}
template <class Iterator, class Out, class Test>
constexpr Out remove_copy_if(Iterator first, Iterator last, Out out, Test passes) {
  return std::copy_if(first, last, out, [&](auto&& item) { return !passes(item); });
}
template <class Iterator, class Out, class Type>
constexpr Out remove_copy(Iterator first, Iterator last, Out out, const Type& value) {
  return std::remove_copy_if(first, last, out, [&](auto&& item) { return item == value; });
}

template <class Iterator, class Match = unigpu_detail::Equal>
constexpr Iterator unique(Iterator first, Iterator last, Match matches = {}) {
  if (first == last) return last;
  Iterator kept = first;
  while (++first != last) {
    if (!matches(*kept, *first) && ++kept != first) *kept = std::move(*first);
  }
  return ++kept;
}
template <class Iterator, class Out, class Match = unigpu_detail::Equal>
constexpr Out unique_copy(Iterator first, Iterator last, Out out, Match matches = {}) {
  while (first != last) {
    unigpu_detail::value_t<Iterator> kept = *first;
    *out++ = kept;
    first = std::find_if_not(++first, last, [&](auto&& item) { return matches(kept, item); });
  }
  return out;
}

template <class Iterator, class Other>
constexpr void iter_swap(Iterator a, Other b) {
  unigpu_detail::swap_values(*a, *b);
}
template <class Iterator, class Other>
constexpr Other swap_ranges(Iterator first, Iterator last, Other other) {
  for (; first != last; ++first, void(++other)) std::iter_swap(first, other);
  return other;
}

template <class Iterator>
constexpr void reverse(Iterator first, Iterator last) {
  for (; first != last && first != --last; ++first) std::iter_swap(first, last);
}
template <class Iterator, class Out>
constexpr Out reverse_copy(Iterator first, Iterator last, Out out) {
  for (; first != last; ++out) *out = *--last;
  return out;
}

template <class Iterator>
constexpr Iterator rotate(Iterator first, Iterator middle, Iterator last) {
  Iterator result = unigpu_detail::stepped(first, unigpu_detail::steps_between(middle, last));
  // Each swap puts one element in its place, and leaves a shorter rotation to do.
  for (Iterator source = middle; first != middle && middle != last;) {
    std::iter_swap(first++, source++);
    if (first == middle) middle = source;
    if (source == last) source = middle;
  }
  return result;
}
template <class Iterator, class Out>
constexpr Out rotate_copy(Iterator first, Iterator middle, Iterator last, Out out) {
  return std::copy(first, middle, std::copy(middle, last, out));
}

namespace unigpu_cxx20 {
template <class Iterator>
constexpr Iterator shift_left(Iterator first, Iterator last,
                              unigpu_detail::difference_t<Iterator> steps) {
  if (steps <= 0) return last;
  if (steps >= unigpu_detail::steps_between(first, last)) return first;
  return std::move(unigpu_detail::stepped(first, steps), last, first);
}
template <class Iterator>
constexpr Iterator shift_right(Iterator first, Iterator last,
                               unigpu_detail::difference_t<Iterator> steps) {
  auto kept = unigpu_detail::steps_between(first, last) - steps;
  if (steps <= 0) return first;
  if (kept <= 0) return last;
  // The standard leaves open what the vacated places hold. A rotation needs no step backwards.
  return std::rotate(first, unigpu_detail::stepped(first, kept), last);
}
}  // namespace unigpu_cxx20

template <class Iterator, class Test>
constexpr Iterator partition(Iterator first, Iterator last, Test passes) {
  Iterator boundary = first = std::find_if_not(first, last, passes);
  while (first != last && ++first != last) {
    if (passes(*first)) std::iter_swap(boundary++, first);
  }
  return boundary;
}
template <class Iterator, class Passed, class Failed, class Test>
constexpr pair<Passed, Failed> partition_copy(Iterator first, Iterator last, Passed passed,
                                              Failed failed, Test passes) {
  for (; first != last; ++first) {
    if (passes(*first)) {
      *passed++ = *first;
    } else {
      *failed++ = *first;
    }
  }
  return {passed, failed};
}
template <class Iterator, class Test>
constexpr bool is_partitioned(Iterator first, Iterator last, Test passes) {
  return std::none_of(std::find_if_not(first, last, passes), last, passes);
}

}  // namespace std
