// std::reverse_iterator.
#pragma once

#include <unigpu/std/comparisons.h>
#include <unigpu/std/iterator_traits.h>

namespace std {

template <class Iterator>
class reverse_iterator {
 public:
  using iterator_type = Iterator;
  using iterator_category = typename iterator_traits<Iterator>::iterator_category;
  using value_type = unigpu_detail::value_t<Iterator>;
  using difference_type = unigpu_detail::difference_t<Iterator>;
  using pointer = typename iterator_traits<Iterator>::pointer;
  using reference = typename iterator_traits<Iterator>::reference;

  constexpr reverse_iterator() : current() {}
  constexpr explicit reverse_iterator(Iterator place) : current(place) {}
  template <class Other, enable_if_t<is_convertible_v<Other, Iterator>, int> = 0>
  constexpr reverse_iterator(const reverse_iterator<Other>& other) : current(other.base()) {}

  constexpr Iterator base() const { return current; }
  constexpr reference operator*() const { return *unigpu_detail::stepped(current, -1); }
  constexpr pointer operator->() const { return __builtin_addressof(**this); }
  constexpr reference operator[](difference_type steps) const { return *(*this + steps); }

  constexpr reverse_iterator& operator++() {
    --current;
    return *this;
  }
  constexpr reverse_iterator& operator--() {
    ++current;
    return *this;
  }
  constexpr reverse_iterator operator++(int) { return reverse_iterator(current--); }
  constexpr reverse_iterator operator--(int) { return reverse_iterator(current++); }
  constexpr reverse_iterator& operator+=(difference_type steps) {
    current -= steps;
    return *this;
  }
  constexpr reverse_iterator& operator-=(difference_type steps) { return *this += -steps; }
  constexpr reverse_iterator operator+(difference_type steps) const {
    return reverse_iterator(current - steps);
  }
  constexpr reverse_iterator operator-(difference_type steps) const { return *this + -steps; }

 protected:
  Iterator current;
};

template <class Iterator>
constexpr reverse_iterator<Iterator> make_reverse_iterator(Iterator place) {
  return reverse_iterator<Iterator>(place);
}

template <class Iterator>
constexpr reverse_iterator<Iterator> operator+(unigpu_detail::difference_t<Iterator> steps,
                                               const reverse_iterator<Iterator>& place) {
  return place + steps;
}
template <class Left, class Right>
constexpr auto operator-(const reverse_iterator<Left>& a, const reverse_iterator<Right>& b)
    -> decltype(b.base() - a.base()) {
  return b.base() - a.base();
}
template <class Left, class Right>
constexpr bool operator==(const reverse_iterator<Left>& a, const reverse_iterator<Right>& b) {
  return a.base() == b.base();
}
template <class Left, class Right>
constexpr bool operator<(const reverse_iterator<Left>& a, const reverse_iterator<Right>& b) {
  return b.base() < a.base();
}
UNIGPU_STD_COMPARISONS(reverse_iterator<Left>, reverse_iterator<Right>, class Left, class Right)

}  // namespace std
