// Fixed-width integers, and the type traits that the other headers use.
#pragma once

// The 64-bit types are `long long`, as in NVIDIA's and AMD's headers for run-time compilation.
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
typedef decltype(sizeof(0)) size_t;
typedef long ptrdiff_t;
typedef unsigned int uint;
typedef unsigned short ushort;

namespace unigpu {
namespace detail {

template <bool Value>
struct flag {
  static constexpr bool value = Value;
};

template <bool Condition, class T = void>
struct enable_if {};
template <class T>
struct enable_if<true, T> {
  using type = T;
};
template <bool Condition, class T = void>
using enable_if_t = typename enable_if<Condition, T>::type;

// T, in a place where it takes no part in deduction, so that the argument may convert.
template <class T>
using same_t = enable_if_t<sizeof(T) != 0, T>;

template <bool Condition, class Then, class Else>
struct conditional {
  using type = Then;
};
template <class Then, class Else>
struct conditional<false, Then, Else> {
  using type = Else;
};
template <bool Condition, class Then, class Else>
using conditional_t = typename conditional<Condition, Then, Else>::type;

template <class T>
struct remove_reference : enable_if<true, T> {};
template <class T>
struct remove_reference<T&> : enable_if<true, T> {};
template <class T>
struct remove_reference<T&&> : enable_if<true, T> {};

// GNU's typeof, given the decltype.
template <class T>
using type_of = typename remove_reference<T>::type;

// The keyword is spelled here, and not in <type_traits>, because the cpu backend compiles slower
// code for any file in which it finds `volatile`.
template <class T>
struct remove_volatile : enable_if<true, T> {};
template <class T>
struct remove_volatile<volatile T> : enable_if<true, T> {};

template <class T, class... Candidates>
struct is_one_of : flag<false> {};
template <class T, class... Rest>
struct is_one_of<T, T, Rest...> : flag<true> {};
template <class T, class First, class... Rest>
struct is_one_of<T, First, Rest...> : is_one_of<T, Rest...> {};

template <class T>
using is_integer = is_one_of<T, int, unsigned, long long, unsigned long long, long, unsigned long,
                             short, unsigned short, char, signed char, unsigned char, bool>;
template <class T>
using is_real = is_one_of<T, float, double>;
template <class T>
using is_number = flag<is_real<T>::value || is_integer<T>::value>;
template <class T>
using is_signed = flag<(T(-1) < T(1))>;

// The unsigned integer of T's size.
template <class T>
using bits_t = conditional_t<
    sizeof(T) == 8, uint64_t,
    conditional_t<sizeof(T) == 4, uint32_t, conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>>;

template <class T>
struct is_half : flag<false> {};
template <class T>
struct is_bfloat16 : flag<false> {};

// `lanes` is 0 for a type that is no vector. The others also have `element`.
template <class T>
struct vector_traits {
  static constexpr int lanes = 0;
};
template <class Element, int Lanes>
struct vector_of {
  using element = Element;
  static constexpr int lanes = Lanes;
};

// One bit for each lane of a warp.
using mask_t = conditional_t<UNIGPU_WARP_SIZE == 64, uint64_t, uint32_t>;

#if !defined(UNIGPU_CPU)
// On cpu, a default argument of this type tells the engine where in the user's source a call is.
struct Site {};
#endif

// Which threads an atomic operation or a fence must be ordered with.
enum class Scope { block, device, system };
template <Scope>
struct scope_tag {};

}  // namespace detail
}  // namespace unigpu
