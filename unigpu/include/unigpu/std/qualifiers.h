// Traits that add or remove a qualifier, a reference, a pointer or an extent.
#pragma once

#include <unigpu/std/constants.h>

namespace std {

#define UNIGPU_STRIPS(name, pattern)              \
  UNIGPU_STD_TRANSFORM(name, type_identity<Type>) \
  template <class Type>                           \
  struct name<pattern> : type_identity<Type> {};
UNIGPU_STRIPS(remove_const, const Type)
UNIGPU_STRIPS(remove_volatile, volatile Type)
UNIGPU_STRIPS(remove_reference, Type&)
UNIGPU_STRIPS(remove_pointer, Type*)
UNIGPU_STRIPS(remove_extent, Type[])
#undef UNIGPU_STRIPS
template <class Type>
struct remove_reference<Type&&> : type_identity<Type> {};
template <class Type>
struct remove_pointer<Type* const> : type_identity<Type> {};
template <class Type>
struct remove_pointer<Type* volatile> : type_identity<Type> {};
template <class Type>
struct remove_pointer<Type* const volatile> : type_identity<Type> {};
template <class Type, size_t Length>
struct remove_extent<Type[Length]> : type_identity<Type> {};

UNIGPU_STD_TRANSFORM(remove_all_extents, type_identity<Type>)
template <class Type>
struct remove_all_extents<Type[]> : remove_all_extents<Type> {};
template <class Type, size_t Length>
struct remove_all_extents<Type[Length]> : remove_all_extents<Type> {};

UNIGPU_STD_TRANSFORM(remove_cv, remove_const<remove_volatile_t<Type>>)
UNIGPU_STD_TRANSFORM(remove_cvref, remove_cv<remove_reference_t<Type>>)
UNIGPU_STD_TRANSFORM(add_const, type_identity<const Type>)
UNIGPU_STD_TRANSFORM(add_volatile, type_identity<volatile Type>)
UNIGPU_STD_TRANSFORM(add_cv, type_identity<const volatile Type>)

namespace unigpu_detail {
template <class Type>
using lvalue_of = Type&;
template <class Type>
using rvalue_of = Type&&;
template <class Type>
using pointer_to = remove_reference_t<Type>*;
// A type that cannot take the addition, such as void, stays as it is.
template <template <class...> class Add, class Type>
using Added = type_identity<valid_or<Type, Add, Type>>;
}  // namespace unigpu_detail

UNIGPU_STD_TRANSFORM(add_lvalue_reference, unigpu_detail::Added<unigpu_detail::lvalue_of, Type>)
UNIGPU_STD_TRANSFORM(add_rvalue_reference, unigpu_detail::Added<unigpu_detail::rvalue_of, Type>)
UNIGPU_STD_TRANSFORM(add_pointer, unigpu_detail::Added<unigpu_detail::pointer_to, Type>)

template <class Type>
__host__ __device__ add_rvalue_reference_t<Type> declval() noexcept;

}  // namespace std
