// Traits that give a related type: of another sign, after decay, or to store a value in.
#pragma once

#include <unigpu/std/categories.h>

namespace std {
namespace unigpu_detail {

// To, with the qualifiers of From.
template <class From, class To, class Const = conditional_t<is_const_v<From>, const To, To>>
using qualified_like = conditional_t<is_volatile_v<From>, volatile Const, Const>;

template <class Signed, class Unsigned>
struct Signs {
  using with_sign = Signed;
  using without_sign = Unsigned;
};
// long and long long have one size, so the size alone does not tell.
template <class Type>
using signs_of = conditional_t<
    is_among<Type, long long, unsigned long long>, Signs<long long, unsigned long long>,
    conditional_t<
        sizeof(Type) == 1, Signs<signed char, unsigned char>,
        conditional_t<sizeof(Type) == 2, Signs<short, unsigned short>,
                      conditional_t<sizeof(Type) == 4, Signs<int, unsigned>,
                                    conditional_t<sizeof(Type) == 8, Signs<long, unsigned long>,
                                                  Signs<__int128_t, __uint128_t>>>>>>;

template <class Type, bool = (is_integral_v<Type> && !is_among<Type, bool>) || is_enum_v<Type>>
struct Resigned {
  using with_sign = NoType;
  using without_sign = NoType;
};
template <class Type>
struct Resigned<Type, true> {
  using with_sign = type_identity<qualified_like<Type, typename signs_of<Type>::with_sign>>;
  using without_sign = type_identity<qualified_like<Type, typename signs_of<Type>::without_sign>>;
};

template <class Type, bool = is_enum_v<Type>>
struct Underlying {};
template <class Type>
struct Underlying<Type, true> : type_identity<__underlying_type(Type)> {};

template <class Type>
using Decayed = conditional_t<is_array_v<Type> || is_function_v<Type>,
                              add_pointer<remove_extent_t<Type>>, remove_cv<Type>>;

template <size_t... Values>
constexpr size_t largest() {
  size_t result = 0;
  ((result = result < Values ? Values : result), ...);
  return result;
}

}  // namespace unigpu_detail

UNIGPU_STD_TRANSFORM(make_signed, unigpu_detail::Resigned<Type>::with_sign)
UNIGPU_STD_TRANSFORM(make_unsigned, unigpu_detail::Resigned<Type>::without_sign)
UNIGPU_STD_TRANSFORM(underlying_type, unigpu_detail::Underlying<Type>)
UNIGPU_STD_TRANSFORM(decay, unigpu_detail::Decayed<remove_reference_t<Type>>)

template <size_t Size, size_t Alignment = 16>
struct aligned_storage {
  struct type {
    alignas(Alignment) unsigned char bytes[Size];
  };
};
template <size_t Size, size_t Alignment = 16>
using aligned_storage_t = typename aligned_storage<Size, Alignment>::type;

template <size_t Size, class... Types>
struct aligned_union {
  static constexpr size_t alignment_value = unigpu_detail::largest<alignof(Types)...>();
  using type = aligned_storage_t<unigpu_detail::largest<Size, sizeof(Types)...>(), alignment_value>;
};
template <size_t Size, class... Types>
using aligned_union_t = typename aligned_union<Size, Types...>::type;

template <class Type>
class reference_wrapper;

namespace unigpu_cxx20 {
UNIGPU_STD_TRANSFORM(unwrap_reference, type_identity<Type>)
template <class Type>
struct unwrap_reference<reference_wrapper<Type>> : type_identity<Type&> {};
UNIGPU_STD_TRANSFORM(unwrap_ref_decay, unwrap_reference<decay_t<Type>>)
}  // namespace unigpu_cxx20

}  // namespace std
