// Traits that say what kind of type a type is.
#pragma once

#include <unigpu/std/qualifiers.h>

namespace std {

template <class First, class Second>
struct is_same : false_type {};
template <class Type>
struct is_same<Type, Type> : true_type {};
template <class First, class Second>
inline constexpr bool is_same_v = is_same<First, Second>::value;

namespace unigpu_detail {

template <class Type, class... Candidates>
inline constexpr bool is_among = (is_same_v<remove_cv_t<Type>, Candidates> || ...);

template <class Type>
inline constexpr bool is_wide_character = is_among<Type,
#if defined(__cpp_char8_t)
                                                   char8_t,
#endif
                                                   wchar_t, char16_t, char32_t>;

template <class Type>
struct MemberPointer : false_type {
  using member = void;
};
template <class Member, class Owner>
struct MemberPointer<Member Owner::*> : true_type {
  using member = Member;
  using owner = Owner;
};

}  // namespace unigpu_detail

UNIGPU_STD_TEST(is_const, !is_same_v<Type, remove_const_t<Type>>)
UNIGPU_STD_TEST(is_volatile, !is_same_v<Type, remove_volatile_t<Type>>)
UNIGPU_STD_TEST(is_void, unigpu_detail::is_among<Type, void>)
UNIGPU_STD_TEST(is_null_pointer, unigpu_detail::is_among<Type, decltype(nullptr)>)
UNIGPU_STD_TEST(is_integral, unigpu::detail::is_integer<remove_cv_t<Type>>::value ||
                                 unigpu_detail::is_wide_character<Type> ||
                                 unigpu_detail::is_among<Type, __int128_t, __uint128_t>)
UNIGPU_STD_TEST(is_floating_point, unigpu_detail::is_among<Type, float, double, long double>)
UNIGPU_STD_TEST(is_array, !is_same_v<Type, remove_extent_t<Type>>)
UNIGPU_STD_TEST(is_pointer, !is_same_v<Type, remove_pointer_t<Type>>)
UNIGPU_STD_TEST(is_reference, !is_same_v<Type, remove_reference_t<Type>>)
UNIGPU_STD_TEST(is_lvalue_reference,
                is_reference_v<Type>&& is_same_v<Type, add_lvalue_reference_t<Type>>)
UNIGPU_STD_TEST(is_rvalue_reference, is_reference_v<Type> && !is_lvalue_reference_v<Type>)
// Only references and functions cannot be made const.
UNIGPU_STD_TEST(is_function, !is_const_v<add_const_t<Type>> && !is_reference_v<Type>)
UNIGPU_STD_TEST(is_enum, __is_enum(Type))
UNIGPU_STD_TEST(is_union, __is_union(Type))
UNIGPU_STD_TEST(is_class, __is_class(Type))
UNIGPU_STD_TEST(is_member_pointer, unigpu_detail::MemberPointer<remove_cv_t<Type>>::value)
UNIGPU_STD_TEST(is_member_function_pointer,
                is_function_v<typename unigpu_detail::MemberPointer<remove_cv_t<Type>>::member>)
UNIGPU_STD_TEST(is_member_object_pointer,
                is_member_pointer_v<Type> && !is_member_function_pointer_v<Type>)

UNIGPU_STD_TEST(is_arithmetic, is_integral_v<Type> || is_floating_point_v<Type>)
UNIGPU_STD_TEST(is_fundamental, is_arithmetic_v<Type> || is_void_v<Type> || is_null_pointer_v<Type>)
UNIGPU_STD_TEST(is_compound, !is_fundamental_v<Type>)
UNIGPU_STD_TEST(is_object, !is_function_v<Type> && !is_reference_v<Type> && !is_void_v<Type>)
UNIGPU_STD_TEST(is_scalar, is_arithmetic_v<Type> || is_enum_v<Type> || is_pointer_v<Type> ||
                               is_member_pointer_v<Type> || is_null_pointer_v<Type>)
UNIGPU_STD_TEST(is_signed,
                is_floating_point_v<Type> ||
                    conditional_t<is_integral_v<Type>, remove_cv_t<Type>, unsigned>(-1) < 1)
UNIGPU_STD_TEST(is_unsigned, is_arithmetic_v<Type> && !is_signed_v<Type>)

UNIGPU_STD_TEST(is_trivial, __is_trivial(Type))
UNIGPU_STD_TEST(is_trivially_copyable, __is_trivially_copyable(Type))
UNIGPU_STD_TEST(is_standard_layout, __is_standard_layout(Type))
UNIGPU_STD_TEST(is_pod, __is_pod(Type))
UNIGPU_STD_TEST(is_literal_type, __is_literal_type(Type))
UNIGPU_STD_TEST(is_empty, __is_empty(Type))
UNIGPU_STD_TEST(is_polymorphic, __is_polymorphic(Type))
UNIGPU_STD_TEST(is_abstract, __is_abstract(Type))
UNIGPU_STD_TEST(is_final, __is_final(Type))
UNIGPU_STD_TEST(is_aggregate, __is_aggregate(remove_cv_t<Type>))
UNIGPU_STD_TEST(has_virtual_destructor, __has_virtual_destructor(Type))
UNIGPU_STD_TEST(has_unique_object_representations,
                __has_unique_object_representations(remove_cv_t<remove_all_extents_t<Type>>))
UNIGPU_STD_RELATION(is_base_of, __is_base_of(First, Second))

template <class Type>
struct alignment_of : integral_constant<size_t, alignof(Type)> {};
template <class Type>
inline constexpr size_t alignment_of_v = alignof(Type);

template <class Type>
struct rank : integral_constant<size_t, 0> {};
template <class Type>
struct rank<Type[]> : integral_constant<size_t, rank<Type>::value + 1> {};
template <class Type, size_t Length>
struct rank<Type[Length]> : rank<Type[]> {};
template <class Type>
inline constexpr size_t rank_v = rank<Type>::value;

template <class Type, unsigned Axis = 0>
struct extent : integral_constant<size_t, 0> {};
template <class Type, unsigned Axis>
struct extent<Type[], Axis> : integral_constant<size_t, Axis ? extent<Type, Axis - 1>::value : 0> {
};
template <class Type, size_t Length, unsigned Axis>
struct extent<Type[Length], Axis>
    : integral_constant<size_t, Axis ? extent<Type[], Axis>::value : Length> {};
template <class Type, unsigned Axis = 0>
inline constexpr size_t extent_v = extent<Type, Axis>::value;

namespace unigpu_cxx20 {
UNIGPU_STD_TEST(is_bounded_array, extent_v<Type> != 0)
UNIGPU_STD_TEST(is_unbounded_array, is_array_v<Type>&& extent_v<Type> == 0)
constexpr bool is_constant_evaluated() noexcept { return __builtin_is_constant_evaluated(); }
}  // namespace unigpu_cxx20

}  // namespace std
