// std::pair.
#pragma once

#include <unigpu/std/comparisons.h>
#include <unigpu/std/integer_sequence.h>
#include <unigpu/std/swap.h>
#include <unigpu/std/transformations.h>
#include <unigpu/std/tuple_protocol.h>

namespace std {

struct piecewise_construct_t {
  explicit piecewise_construct_t() = default;
};
constexpr piecewise_construct_t piecewise_construct{};

namespace unigpu_detail {

// A base of this makes a pair assign through the references that it holds. Any other pair keeps
// the compiler's own assignment, and so can be copied as bytes.
template <class First, class Second, bool = is_reference_v<First> || is_reference_v<Second>>
struct PairMembers {
  First first;
  Second second;

  constexpr PairMembers() : first(), second() {}
  template <class Left, class Right>
  constexpr PairMembers(Left&& a, Right&& b)
      : first(static_cast<Left&&>(a)), second(static_cast<Right&&>(b)) {}
  template <class Left, class Right, size_t... Lefts, size_t... Rights>
  constexpr PairMembers(Left& a, Right& b, index_sequence<Lefts...>, index_sequence<Rights...>)
      : first(a.template unigpu_forward<Lefts>()...),
        second(b.template unigpu_forward<Rights>()...) {}
};
template <class First, class Second>
struct PairMembers<First, Second, true> : PairMembers<First, Second, false> {
  using PairMembers<First, Second, false>::PairMembers;
  PairMembers(const PairMembers&) = default;
  PairMembers(PairMembers&&) = default;
  constexpr PairMembers& operator=(const PairMembers& other) {
    this->first = other.first;
    this->second = other.second;
    return *this;
  }
  constexpr PairMembers& operator=(PairMembers&& other) {
    this->first = static_cast<First&&>(other.first);
    this->second = static_cast<Second&&>(other.second);
    return *this;
  }
};

}  // namespace unigpu_detail

template <class First, class Second>
struct pair : unigpu_detail::PairMembers<First, Second> {
 private:
  using Members = unigpu_detail::PairMembers<First, Second>;
  template <bool IsImplicit, class Left, class Right>
  using if_made_of =
      enable_if_t<is_constructible_v<First, Left> && is_constructible_v<Second, Right> &&
                      IsImplicit ==
                          (is_convertible_v<Left, First> && is_convertible_v<Right, Second>),
                  int>;
  template <class Left, class Right>
  using if_assigned =
      enable_if_t<is_assignable_v<First&, Left> && is_assignable_v<Second&, Right>, pair&>;

 public:
  using first_type = First;
  using second_type = Second;

  template <
      class Left = First, class Right = Second,
      enable_if_t<is_default_constructible_v<Left> && is_default_constructible_v<Right>, int> = 0>
  constexpr pair() : Members() {}

#define UNIGPU_CONSTRUCTORS(mark, is_implicit)                                                  \
  template <class Left = First, class Right = Second,                                           \
            if_made_of<is_implicit, const Left&, const Right&> = 0>                             \
  mark constexpr pair(const First& a, const Second& b) : Members(a, b) {}                       \
  template <class Left = First, class Right = Second, if_made_of<is_implicit, Left, Right> = 0> \
  mark constexpr pair(Left&& a, Right&& b)                                                      \
      : Members(static_cast<Left&&>(a), static_cast<Right&&>(b)) {}                             \
  template <class Left, class Right, if_made_of<is_implicit, const Left&, const Right&> = 0>    \
  mark constexpr pair(const pair<Left, Right>& other) : Members(other.first, other.second) {}   \
  template <class Left, class Right, if_made_of<is_implicit, Left, Right> = 0>                  \
  mark constexpr pair(pair<Left, Right>&& other)                                                \
      : Members(static_cast<Left&&>(other.first), static_cast<Right&&>(other.second)) {}
  UNIGPU_STD_IMPLICIT_AND_EXPLICIT(UNIGPU_CONSTRUCTORS)
#undef UNIGPU_CONSTRUCTORS

  // It takes two tuples. They are not named, so that <utility> need not declare std::tuple.
  template <class Left, class Right>
  constexpr pair(piecewise_construct_t, Left a, Right b)
      : Members(a, b, make_index_sequence<tuple_size_v<Left>>(),
                make_index_sequence<tuple_size_v<Right>>()) {}

  template <class Left, class Right>
  constexpr if_assigned<const Left&, const Right&> operator=(const pair<Left, Right>& other) {
    this->first = other.first;
    this->second = other.second;
    return *this;
  }
  template <class Left, class Right>
  constexpr if_assigned<Left, Right> operator=(pair<Left, Right>&& other) {
    this->first = static_cast<Left&&>(other.first);
    this->second = static_cast<Right&&>(other.second);
    return *this;
  }

  constexpr void swap(pair& other) {
    unigpu_detail::swap_values(this->first, other.first);
    unigpu_detail::swap_values(this->second, other.second);
  }
};
template <class First, class Second>
__host__ __device__ pair(First, Second) -> pair<First, Second>;

template <class First, class Second>
constexpr pair<unigpu_cxx20::unwrap_ref_decay_t<First>, unigpu_cxx20::unwrap_ref_decay_t<Second>>
make_pair(First&& a, Second&& b) {
  return {static_cast<First&&>(a), static_cast<Second&&>(b)};
}

template <class First, class Second>
constexpr enable_if_t<is_swappable_v<First> && is_swappable_v<Second>> swap(
    pair<First, Second>& a, pair<First, Second>& b) noexcept(is_nothrow_swappable_v<First> &&
                                                             is_nothrow_swappable_v<Second>) {
  a.swap(b);
}

template <class First, class Second>
constexpr bool operator==(const pair<First, Second>& a, const pair<First, Second>& b) {
  return a.first == b.first && a.second == b.second;
}
template <class First, class Second>
constexpr bool operator<(const pair<First, Second>& a, const pair<First, Second>& b) {
  return a.first < b.first || (!(b.first < a.first) && a.second < b.second);
}
#define UNIGPU_PAIR pair<First, Second>
UNIGPU_STD_COMPARISONS(UNIGPU_PAIR, UNIGPU_PAIR, class First, class Second)
#undef UNIGPU_PAIR

template <class First, class Second>
struct tuple_size<pair<First, Second>> : integral_constant<size_t, 2> {};
template <class First, class Second>
struct tuple_element<0, pair<First, Second>> : type_identity<First> {};
template <class First, class Second>
struct tuple_element<1, pair<First, Second>> : type_identity<Second> {};

#define UNIGPU_GET(qualifier, reference)                                                        \
  template <size_t Index, class First, class Second>                                            \
  constexpr qualifier tuple_element_t<Index, pair<First, Second>> reference get(                \
      qualifier pair<First, Second> reference both) noexcept {                                  \
    if constexpr (Index == 0) {                                                                 \
      return static_cast<qualifier First reference>(both.first);                                \
    } else {                                                                                    \
      return static_cast<qualifier Second reference>(both.second);                              \
    }                                                                                           \
  }                                                                                             \
  template <class Type, class Other>                                                            \
  constexpr qualifier Type reference get(qualifier pair<Type, Other> reference both) noexcept { \
    return static_cast<qualifier Type reference>(both.first);                                   \
  }                                                                                             \
  template <class Type, class Other>                                                            \
  constexpr qualifier Type reference get(qualifier pair<Other, Type> reference both) noexcept { \
    return static_cast<qualifier Type reference>(both.second);                                  \
  }
UNIGPU_STD_FOR_REFERENCES(UNIGPU_GET)
#undef UNIGPU_GET

}  // namespace std
