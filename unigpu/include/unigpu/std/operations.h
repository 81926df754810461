// Traits that say whether a type can be converted, constructed, assigned or destroyed.
#pragma once

#include <unigpu/std/categories.h>

namespace std {
namespace unigpu_detail {

template <class Type>
__host__ __device__ void accept(Type) noexcept;

// Each of these is valid if the operation is, and then says whether that is noexcept.
template <class From, class To>
using converting =
    enable_if_t<!is_array_v<To> && !is_function_v<To>,
                bool_constant<noexcept(unigpu_detail::accept<To>(std::declval<From>()))>>;
template <class Type, class... Arguments>
using constructing = bool_constant<noexcept(Type(std::declval<Arguments>()...))>;
template <class To, class From>
using assigning = bool_constant<noexcept(std::declval<To>() = std::declval<From>())>;
template <class Type>
using destroying = bool_constant<noexcept(std::declval<Type&>().~Type())>;

template <template <class...> class Operation, class... Types>
inline constexpr bool is_nothrow = valid_or<false_type, Operation, Types...>::value;

// Asked about in place of a type for which the answer is known to be no, and about which the
// compiler would give a warning or an error.
struct Unmakeable {
  Unmakeable() = delete;
  ~Unmakeable() = delete;
};

template <class Type>
using size_of = integral_constant<size_t, sizeof(Type)>;

// NVRTC crashes when it is asked whether an incomplete class can be constructed. So such a class
// gets an ordinary error here, and NVRTC is asked about Unmakeable instead.
template <class Type, class Element = remove_all_extents_t<Type>,
          bool = !(__is_class(Element) || __is_union(Element)) || is_valid<size_of, Element>>
struct Complete : type_identity<Type> {};
template <class Type, class Element>
struct Complete<Type, Element, false> : type_identity<Unmakeable> {
  Element must_be_complete;
};
template <class Type>
using complete_t = typename Complete<Type>::type;

// The type whose destructor is tried. A reference is always destructible, so int stands in for it.
template <class Type>
using destroyed_t = conditional_t<is_reference_v<Type>, int,
                                  conditional_t<unigpu_cxx20::is_unbounded_array_v<Type> ||
                                                    is_function_v<Type> || is_void_v<Type>,
                                                Unmakeable, remove_all_extents_t<Type>>>;

template <class Type>
using copied_t = add_lvalue_reference_t<const Type>;

}  // namespace unigpu_detail

UNIGPU_STD_RELATION(is_convertible,
                    (is_void_v<First> && is_void_v<Second>) ||
                        unigpu_detail::is_valid<unigpu_detail::converting, First, Second>)
namespace unigpu_cxx20 {
UNIGPU_STD_RELATION(is_nothrow_convertible,
                    (is_void_v<First> && is_void_v<Second>) ||
                        unigpu_detail::is_nothrow<unigpu_detail::converting, First, Second>)
}

UNIGPU_STD_CALL_TEST(is_constructible,
                     __is_constructible(unigpu_detail::complete_t<Type>, Arguments...))
UNIGPU_STD_CALL_TEST(is_trivially_constructible,
                     __is_trivially_constructible(unigpu_detail::complete_t<Type>, Arguments...))
UNIGPU_STD_CALL_TEST(
    is_nothrow_constructible,
    unigpu_detail::is_nothrow<unigpu_detail::constructing,
                              conditional_t<is_constructible_v<Type, Arguments...>,
                                            remove_all_extents_t<Type>, unigpu_detail::Unmakeable>,
                              Arguments...>)
UNIGPU_STD_RELATION(is_assignable, __is_assignable(First, Second))
UNIGPU_STD_RELATION(is_trivially_assignable, __is_trivially_assignable(First, Second))
UNIGPU_STD_RELATION(is_nothrow_assignable,
                    unigpu_detail::is_nothrow<unigpu_detail::assigning, First, Second>)

// `is` stands for is, is_trivially or is_nothrow.
#define UNIGPU_SPECIAL_MEMBERS(is)                                                                \
  UNIGPU_STD_TEST(is##_default_constructible, is##_constructible_v<Type>)                         \
  UNIGPU_STD_TEST(is##_copy_constructible,                                                        \
                  is##_constructible_v<Type, unigpu_detail::copied_t<Type>>)                      \
  UNIGPU_STD_TEST(is##_move_constructible,                                                        \
                  is##_constructible_v<Type, add_rvalue_reference_t<Type>>)                       \
  UNIGPU_STD_TEST(is##_copy_assignable,                                                           \
                  is##_assignable_v<add_lvalue_reference_t<Type>, unigpu_detail::copied_t<Type>>) \
  UNIGPU_STD_TEST(is##_move_assignable,                                                           \
                  is##_assignable_v<add_lvalue_reference_t<Type>, add_rvalue_reference_t<Type>>)
UNIGPU_SPECIAL_MEMBERS(is)
UNIGPU_SPECIAL_MEMBERS(is_trivially)
UNIGPU_SPECIAL_MEMBERS(is_nothrow)
#undef UNIGPU_SPECIAL_MEMBERS

UNIGPU_STD_TEST(
    is_destructible,
    unigpu_detail::is_valid<unigpu_detail::destroying, unigpu_detail::destroyed_t<Type>>)
UNIGPU_STD_TEST(
    is_nothrow_destructible,
    unigpu_detail::is_nothrow<unigpu_detail::destroying, unigpu_detail::destroyed_t<Type>>)
#if defined(__clang__)
UNIGPU_STD_TEST(is_trivially_destructible, __is_trivially_destructible(Type))
#else
UNIGPU_STD_TEST(is_trivially_destructible, is_destructible_v<Type>&& __has_trivial_destructor(Type))
#endif

}  // namespace std
