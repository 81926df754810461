// std::swap, and the traits that ask about it.
#pragma once

#include <unigpu/std/operations.h>

namespace std {

template <class Type>
struct is_swappable;
template <class Type>
struct is_nothrow_swappable;

template <class Type>
__host__
    __device__ constexpr enable_if_t<is_move_constructible_v<Type> && is_move_assignable_v<Type>>
    swap(Type& a, Type& b) noexcept(is_nothrow_move_constructible_v<Type> &&
                                    is_nothrow_move_assignable_v<Type>) {
  Type old = static_cast<Type&&>(a);
  a = static_cast<Type&&>(b);
  b = static_cast<Type&&>(old);
}
template <class Type, size_t Length>
constexpr enable_if_t<is_swappable<Type>::value> swap(
    Type (&a)[Length], Type (&b)[Length]) noexcept(is_nothrow_swappable<Type>::value) {
  for (size_t i = 0; i < Length; ++i) swap(a[i], b[i]);
}

namespace unigpu_detail {

// With the type's own swap if it has one, also from inside a method named swap.
template <class First, class Second>
constexpr void swap_values(First&& a, Second&& b) {
  swap(static_cast<First&&>(a), static_cast<Second&&>(b));
}

template <class First, class Second>
using swapping = bool_constant<noexcept(swap(std::declval<First>(), std::declval<Second>())) &&
                               noexcept(swap(std::declval<Second>(), std::declval<First>()))>;

}  // namespace unigpu_detail

UNIGPU_STD_RELATION(is_swappable_with,
                    unigpu_detail::is_valid<unigpu_detail::swapping, First, Second>)
UNIGPU_STD_RELATION(is_nothrow_swappable_with,
                    unigpu_detail::is_nothrow<unigpu_detail::swapping, First, Second>)
UNIGPU_STD_TEST(is_swappable,
                is_swappable_with_v<add_lvalue_reference_t<Type>, add_lvalue_reference_t<Type>>)
UNIGPU_STD_TEST(
    is_nothrow_swappable,
    is_nothrow_swappable_with_v<add_lvalue_reference_t<Type>, add_lvalue_reference_t<Type>>)

}  // namespace std
