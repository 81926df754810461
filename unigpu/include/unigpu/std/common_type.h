// The type, and the reference, to which several types all convert.
#pragma once

#include <unigpu/std/operations.h>
#include <unigpu/std/transformations.h>

namespace std {

template <class... Types>
struct common_type {};
template <class... Types>
using common_type_t = typename common_type<Types...>::type;

namespace unigpu_detail {

template <class First, class Second>
using either_t = decltype(false ? std::declval<First (&)()>()() : std::declval<Second (&)()>()());
template <class First, class Second>
using DecayedEither = decay<decltype(false ? std::declval<First>() : std::declval<Second>())>;

// Trait of the first two types, then of that and the rest.
template <class Void, template <class...> class Trait, class... Types>
struct Folded {};
template <template <class...> class Trait, class First, class Second, class... Rest>
struct Folded<void_t<typename Trait<First, Second>::type>, Trait, First, Second, Rest...>
    : Trait<typename Trait<First, Second>::type, Rest...> {};

}  // namespace unigpu_detail

template <class Type>
struct common_type<Type> : common_type<Type, Type> {};
// After decay it asks common_type again, since the user may have specialised it for those types.
template <class First, class Second>
struct common_type<First, Second>
    : conditional_t<is_same_v<First, decay_t<First>> && is_same_v<Second, decay_t<Second>>,
                    unigpu_detail::valid_or<unigpu_detail::NoType, unigpu_detail::DecayedEither,
                                            First, Second>,
                    common_type<decay_t<First>, decay_t<Second>>> {};
template <class First, class Second, class Third, class... Rest>
struct common_type<First, Second, Third, Rest...>
    : unigpu_detail::Folded<void, common_type, First, Second, Third, Rest...> {};

template <class First, class Second, template <class> class QualifyFirst,
          template <class> class QualifySecond>
struct basic_common_reference {};

namespace unigpu_detail {

template <class First, class Second,
          class Result = either_t<qualified_like<Second, First>&, qualified_like<First, Second>&>>
using common_lvalue_t = enable_if_t<is_reference_v<Result>, Result>;

template <class First, class Second>
auto join_references(type_identity<First&>, type_identity<Second&>)
    -> common_lvalue_t<First, Second>;
template <class First, class Second>
auto join_references(type_identity<First&>, type_identity<Second&&>)
    -> common_lvalue_t<First, const Second>;
template <class First, class Second>
auto join_references(type_identity<First&&>, type_identity<Second&>)
    -> common_lvalue_t<const First, Second>;
template <class First, class Second>
auto join_references(type_identity<First&&>, type_identity<Second&&>)
    -> remove_reference_t<common_lvalue_t<First, Second>>&&;

template <class From>
struct Qualify {
  template <class To, class Plain = qualified_like<remove_reference_t<From>, To>>
  using referring = conditional_t<is_lvalue_reference_v<From>, Plain&,
                                  conditional_t<is_reference_v<From>, Plain&&, Plain>>;
  template <class To>
  using apply = referring<To>;
};

// The standard's four ways to a common reference, in the order in which they are tried.
template <class First, class Second>
using joined_t =
    decltype(unigpu_detail::join_references(type_identity<First>(), type_identity<Second>()));
template <class First, class Second>
using ByReferences =
    type_identity<enable_if_t<is_convertible_v<First, joined_t<First, Second>> &&
                                  is_convertible_v<Second, joined_t<First, Second>>,
                              joined_t<First, Second>>>;
template <class First, class Second>
using ByTheUser =
    type_identity<typename basic_common_reference<remove_cvref_t<First>, remove_cvref_t<Second>,
                                                  Qualify<First>::template apply,
                                                  Qualify<Second>::template apply>::type>;
template <class First, class Second>
using ByEither = type_identity<either_t<First, Second>>;
template <class First, class Second>
using CommonReference =
    valid_or<valid_or<valid_or<common_type<First, Second>, ByEither, First, Second>, ByTheUser,
                      First, Second>,
             ByReferences, First, Second>;

}  // namespace unigpu_detail

namespace unigpu_cxx20 {
template <class... Types>
struct common_reference : unigpu_detail::Folded<void, common_reference, Types...> {};
template <class Type>
struct common_reference<Type> : type_identity<Type> {};
template <class First, class Second>
struct common_reference<First, Second> : unigpu_detail::CommonReference<First, Second> {};
template <class... Types>
using common_reference_t = typename common_reference<Types...>::type;
}  // namespace unigpu_cxx20

}  // namespace std
