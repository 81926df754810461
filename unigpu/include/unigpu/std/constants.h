// Types that stand for a value or for another type, and logic on them.
#pragma once

#include <unigpu/std/namespaces.h>

namespace std {

using unigpu::detail::conditional;
using unigpu::detail::conditional_t;
using unigpu::detail::enable_if;
using unigpu::detail::enable_if_t;
template <class...>
using void_t = void;

template <class Type>
struct type_identity {
  using type = Type;
};
template <class Type>
using type_identity_t = typename type_identity<Type>::type;

template <class Type, Type Value>
struct integral_constant {
  using value_type = Type;
  using type = integral_constant;
  static constexpr Type value = Value;
  constexpr operator Type() const noexcept { return Value; }
  constexpr Type operator()() const noexcept { return Value; }
};
template <bool Value>
using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <class... Tests>
struct conjunction : true_type {};
template <class Test>
struct conjunction<Test> : Test {};
template <class Test, class... Rest>
struct conjunction<Test, Rest...> : conditional_t<bool(Test::value), conjunction<Rest...>, Test> {};
template <class... Tests>
inline constexpr bool conjunction_v = conjunction<Tests...>::value;

template <class... Tests>
struct disjunction : false_type {};
template <class Test>
struct disjunction<Test> : Test {};
template <class Test, class... Rest>
struct disjunction<Test, Rest...> : conditional_t<bool(Test::value), Test, disjunction<Rest...>> {};
template <class... Tests>
inline constexpr bool disjunction_v = disjunction<Tests...>::value;

template <class Test>
struct negation : bool_constant<!bool(Test::value)> {};
template <class Test>
inline constexpr bool negation_v = negation<Test>::value;

namespace unigpu_detail {

template <class Void, class Otherwise, template <class...> class Attempt, class... Types>
struct Try : false_type {
  using result = Otherwise;
};
template <class Otherwise, template <class...> class Attempt, class... Types>
struct Try<void_t<Attempt<Types...>>, Otherwise, Attempt, Types...> : true_type {
  using result = Attempt<Types...>;
};

// Whether Attempt<Types...> is a valid type.
template <template <class...> class Attempt, class... Types>
inline constexpr bool is_valid = Try<void, void, Attempt, Types...>::value;
// That type, if it is.
template <class Otherwise, template <class...> class Attempt, class... Types>
using valid_or = typename Try<void, Otherwise, Attempt, Types...>::result;

// The base of a trait that has no answer.
struct NoType {};

}  // namespace unigpu_detail
}  // namespace std

// A question about one type, as a class and as a variable.
#define UNIGPU_STD_TEST(name, ...)               \
  template <class Type>                          \
  struct name : bool_constant<(__VA_ARGS__)> {}; \
  template <class Type>                          \
  inline constexpr bool name##_v = name<Type>::value;

// A question about two types.
#define UNIGPU_STD_RELATION(name, ...)           \
  template <class First, class Second>           \
  struct name : bool_constant<(__VA_ARGS__)> {}; \
  template <class First, class Second>           \
  inline constexpr bool name##_v = name<First, Second>::value;

// A question about a type and the arguments that it is given.
#define UNIGPU_STD_CALL_TEST(name, ...)          \
  template <class Type, class... Arguments>      \
  struct name : bool_constant<(__VA_ARGS__)> {}; \
  template <class Type, class... Arguments>      \
  inline constexpr bool name##_v = name<Type, Arguments...>::value;

// A trait whose `type` comes from the base class given.
#define UNIGPU_STD_TRANSFORM(name, ...) \
  template <class Type>                 \
  struct name : __VA_ARGS__ {};         \
  template <class Type>                 \
  using name##_t = typename name<Type>::type;
