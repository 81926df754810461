// Heaps, sorting and permutations. Nothing here recurses, since a thread of a GPU has little stack.
#pragma once

#include <unigpu/std/modifying.h>

namespace std {
namespace unigpu_detail {

// Moves the element at `parent` down a heap of `total` elements, to where it belongs.
template <class Iterator, class Compare>
constexpr void sift_down(Iterator heap, difference_t<Iterator> total, difference_t<Iterator> parent,
                         Compare& is_less) {
  for (auto child = 2 * parent + 1; child < total; parent = child, child = 2 * parent + 1) {
    if (child + 1 < total && is_less(heap[child], heap[child + 1])) ++child;
    if (!is_less(heap[parent], heap[child])) break;
    std::iter_swap(heap + parent, heap + child);
  }
}

}  // namespace unigpu_detail

template <class Iterator, class Compare = unigpu_detail::Less>
constexpr void make_heap(Iterator first, Iterator last, Compare is_less = {}) {
  for (auto parent = (last - first) / 2; parent-- > 0;) {
    unigpu_detail::sift_down(first, last - first, parent, is_less);
  }
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr void push_heap(Iterator first, Iterator last, Compare is_less = {}) {
  for (auto child = last - first - 1; child > 0; child = (child - 1) / 2) {
    Iterator parent = first + (child - 1) / 2;
    if (!is_less(*parent, first[child])) break;
    std::iter_swap(parent, first + child);
  }
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr void pop_heap(Iterator first, Iterator last, Compare is_less = {}) {
  if (last - first < 2) return;
  std::iter_swap(first, --last);
  unigpu_detail::sift_down(first, last - first, 0, is_less);
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr void sort_heap(Iterator first, Iterator last, Compare is_less = {}) {
  for (; first != last; --last) std::pop_heap(first, last, is_less);
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr Iterator is_heap_until(Iterator first, Iterator last, Compare is_less = {}) {
  for (unigpu_detail::difference_t<Iterator> child = 1; child < last - first; ++child) {
    if (is_less(first[(child - 1) / 2], first[child])) return first + child;
  }
  return last;
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr bool is_heap(Iterator first, Iterator last, Compare is_less = {}) {
  return std::is_heap_until(first, last, is_less) == last;
}

namespace unigpu_detail {

// Gathers the smallest elements before `middle`, as a heap.
template <class Iterator, class Compare>
constexpr void heap_of_smallest(Iterator first, Iterator middle, Iterator last, Compare& is_less) {
  std::make_heap(first, middle, is_less);
  for (Iterator place = middle; first != middle && place != last; ++place) {
    if (!is_less(*place, *first)) continue;
    std::iter_swap(place, first);
    unigpu_detail::sift_down(first, middle - first, 0, is_less);
  }
}

}  // namespace unigpu_detail

template <class Iterator, class Compare = unigpu_detail::Less>
constexpr void partial_sort(Iterator first, Iterator middle, Iterator last, Compare is_less = {}) {
  unigpu_detail::heap_of_smallest(first, middle, last, is_less);
  std::sort_heap(first, middle, is_less);
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr void sort(Iterator first, Iterator last, Compare is_less = {}) {
  std::partial_sort(first, last, last, is_less);
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr void nth_element(Iterator first, Iterator nth, Iterator last, Compare is_less = {}) {
  if (nth == last) return;
  unigpu_detail::heap_of_smallest(first, nth + 1, last, is_less);
  if (nth != first) std::iter_swap(first, nth);
}
template <class Iterator, class Out, class Compare = unigpu_detail::Less>
constexpr Out partial_sort_copy(Iterator first, Iterator last, Out out, Out out_last,
                                Compare is_less = {}) {
  Out filled = out;
  for (; first != last && filled != out_last; ++first) *filled++ = *first;
  std::make_heap(out, filled, is_less);
  for (; out != filled && first != last; ++first) {
    if (!is_less(*first, *out)) continue;
    *out = *first;
    unigpu_detail::sift_down(out, filled - out, 0, is_less);
  }
  std::sort_heap(out, filled, is_less);
  return filled;
}

template <class Iterator, class Compare = unigpu_detail::Less>
constexpr Iterator is_sorted_until(Iterator first, Iterator last, Compare is_less = {}) {
  first = std::adjacent_find(first, last, [&](auto&& a, auto&& b) { return is_less(b, a); });
  return first == last ? last : ++first;
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr bool is_sorted(Iterator first, Iterator last, Compare is_less = {}) {
  return std::is_sorted_until(first, last, is_less) == last;
}

template <class Iterator, class Compare = unigpu_detail::Less>
constexpr bool next_permutation(Iterator first, Iterator last, Compare is_less = {}) {
  if (first == last) return false;
  // The longest descending tail has no later permutation, so the element before it must increase.
  Iterator tail = unigpu_detail::stepped(last, -1);
  while (tail != first && !is_less(*unigpu_detail::stepped(tail, -1), *tail)) --tail;
  if (tail != first) {
    Iterator pivot = unigpu_detail::stepped(tail, -1), larger = unigpu_detail::stepped(last, -1);
    while (!is_less(*pivot, *larger)) --larger;
    std::iter_swap(pivot, larger);
  }
  std::reverse(tail, last);
  return tail != first;
}
template <class Iterator, class Compare = unigpu_detail::Less>
constexpr bool prev_permutation(Iterator first, Iterator last, Compare is_less = {}) {
  return std::next_permutation(first, last, [&](auto&& a, auto&& b) { return is_less(b, a); });
}

}  // namespace std
