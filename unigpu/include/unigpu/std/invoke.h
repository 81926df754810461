// Calling a function, a functor or a pointer to a member in one way, and the traits of such calls.
#pragma once

#include <unigpu/std/operations.h>
#include <unigpu/std/transformations.h>

// The rest of a function that returns this expression, and exists only where it is valid.
#define UNIGPU_STD_RETURNS(...) \
  noexcept(noexcept(__VA_ARGS__))->decltype(__VA_ARGS__) { return __VA_ARGS__; }

namespace std {
namespace unigpu_detail {

template <class Member, class Object>
inline constexpr bool is_owner =
    is_base_of_v<typename MemberPointer<Member>::owner, decay_t<Object>> ||
    is_same_v<typename MemberPointer<Member>::owner, decay_t<Object>>;

// The object whose member is meant. It may be given as itself, by std::ref or by a pointer.
template <class Member, class Object, enable_if_t<is_owner<Member, Object>, int> = 0>
constexpr Object&& owner(Object&& object) noexcept {
  return static_cast<Object&&>(object);
}
template <class Member, class Object>
constexpr Object& owner(reference_wrapper<Object> wrapper) noexcept {
  return wrapper.get();
}
template <class Member, class Pointer, enable_if_t<!is_owner<Member, Pointer>, int> = 0>
constexpr auto owner(Pointer&& pointer) UNIGPU_STD_RETURNS(*static_cast<Pointer&&>(pointer))

    template <class Function, class... Arguments>
    constexpr auto call(Function&& function, Arguments&&... arguments) UNIGPU_STD_RETURNS(
        static_cast<Function&&>(function)(static_cast<Arguments&&>(arguments)...))

        template <class Member, class Object, class... Arguments,
                  enable_if_t<is_member_function_pointer_v<Member>, int> = 0>
        constexpr auto call(Member member, Object&& object, Arguments&&... arguments)
            UNIGPU_STD_RETURNS((unigpu_detail::owner<Member>(static_cast<Object&&>(object)).*
                                member)(static_cast<Arguments&&>(arguments)...))

                template <class Member, class Object,
                          enable_if_t<is_member_object_pointer_v<Member>, int> = 0>
                constexpr auto call(Member member, Object&& object)
                    UNIGPU_STD_RETURNS(unigpu_detail::owner<Member>(static_cast<Object&&>(object)).*
                                       member)

                        template <class... Parts>
                        using CallResult =
                            type_identity<decltype(unigpu_detail::call(std::declval<Parts>()...))>;
template <class... Parts>
using calling = bool_constant<noexcept(unigpu_detail::call(std::declval<Parts>()...))>;

template <template <class, class> class Converts, class Result, class Call, class = void>
inline constexpr bool gives = false;
template <template <class, class> class Converts, class Result, class Call>
inline constexpr bool gives<Converts, Result, Call, void_t<typename Call::type>> =
    is_void_v<Result> || Converts<typename Call::type, Result>::value;

}  // namespace unigpu_detail

template <class Function, class... Arguments>
struct invoke_result : unigpu_detail::valid_or<unigpu_detail::NoType, unigpu_detail::CallResult,
                                               Function, Arguments...> {};
template <class Function, class... Arguments>
using invoke_result_t = typename invoke_result<Function, Arguments...>::type;

UNIGPU_STD_TRANSFORM(result_of, unigpu_detail::NoType)
template <class Function, class... Arguments>
struct result_of<Function(Arguments...)> : invoke_result<Function, Arguments...> {};

UNIGPU_STD_CALL_TEST(is_invocable,
                     unigpu_detail::is_valid<unigpu_detail::CallResult, Type, Arguments...>)
UNIGPU_STD_CALL_TEST(is_nothrow_invocable,
                     unigpu_detail::is_nothrow<unigpu_detail::calling, Type, Arguments...>)

template <class Result, class Function, class... Arguments>
struct is_invocable_r
    : bool_constant<
          unigpu_detail::gives<is_convertible, Result, invoke_result<Function, Arguments...>>> {};
template <class Result, class Function, class... Arguments>
inline constexpr bool is_invocable_r_v = is_invocable_r<Result, Function, Arguments...>::value;

template <class Result, class Function, class... Arguments>
struct is_nothrow_invocable_r
    : bool_constant<is_nothrow_invocable_v<Function, Arguments...> &&
                    unigpu_detail::gives<unigpu_cxx20::is_nothrow_convertible, Result,
                                         invoke_result<Function, Arguments...>>> {};
template <class Result, class Function, class... Arguments>
inline constexpr bool is_nothrow_invocable_r_v =
    is_nothrow_invocable_r<Result, Function, Arguments...>::value;

}  // namespace std
