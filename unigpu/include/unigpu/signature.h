// Spells a kernel's parameter types as integers in a template argument list. They come back to
// Python inside the mangled name of unigpu_probe<...>, which every compiler can report.
// unigpu/_compiler/catalog/probes.py reads them and must agree with the enums here.
#ifndef UNIGPU_SIGNATURE_H_
#define UNIGPU_SIGNATURE_H_

#include <unigpu/portability.h>

// A deprecated type, such as CUDA 13's double4, is reported in the user's code already.
#ifdef __CUDACC_RTC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444
#endif

namespace unigpu {
namespace detail {
namespace signature {

using number = unsigned long long;

enum form : number { by_value, by_pointer, by_view };
enum scalar : number {
  opaque,
  record,
  boolean,
  character,
  signed_integer,
  unsigned_integer,
  floating,
  brain_floating
};

template <number...>
struct numbers {};

template <number Scalar, number LaneSize>
struct lanes_of {
  static constexpr number kind = Scalar, lane_size = LaneSize;
};

// What a type is made of. The unused parameter selects a specialisation by its condition.
template <class T, class = void>
struct lanes : lanes_of<is_half<T>::value       ? floating
                        : is_bfloat16<T>::value ? brain_floating
                                                : record,
                        sizeof(T)> {};

template <bool>
struct when {};
template <>
struct when<true> {
  using type = void;
};

template <class T>
struct integer_lanes : lanes_of<(T(-1) < T(1)) ? signed_integer : unsigned_integer, sizeof(T)> {};

// clang-format off
template <> struct lanes<bool> : lanes_of<boolean, 1> {};
template <> struct lanes<char> : lanes_of<character, 1> {};
template <> struct lanes<float> : lanes_of<floating, 4> {};
template <> struct lanes<double> : lanes_of<floating, 8> {};
template <> struct lanes<signed char> : integer_lanes<signed char> {};
template <> struct lanes<unsigned char> : integer_lanes<unsigned char> {};
template <> struct lanes<short> : integer_lanes<short> {};
template <> struct lanes<unsigned short> : integer_lanes<unsigned short> {};
template <> struct lanes<int> : integer_lanes<int> {};
template <> struct lanes<unsigned> : integer_lanes<unsigned> {};
template <> struct lanes<long> : integer_lanes<long> {};
template <> struct lanes<unsigned long> : integer_lanes<unsigned long> {};
template <> struct lanes<long long> : integer_lanes<long long> {};
template <> struct lanes<unsigned long long> : integer_lanes<unsigned long long> {};
template <> struct lanes<wchar_t> : integer_lanes<wchar_t> {};
template <> struct lanes<char16_t> : integer_lanes<char16_t> {};
template <> struct lanes<char32_t> : integer_lanes<char32_t> {};
// clang-format on

template <class T>
struct lanes<T*> : lanes_of<unsigned_integer, sizeof(T*)> {};

// Compilers differ on the sign under a plain enum, but agree on what it is promoted to.
template <class T, class = void>
struct enum_lanes : lanes<__underlying_type(T)> {};
template <class T>
struct enum_lanes<T, typename when<sizeof(false ? T() : 0) == sizeof(T)>::type>
    : lanes<decltype(false ? T() : 0)> {};

template <class T>
struct lanes<T, typename when<__is_enum(T)>::type> : enum_lanes<T> {};

template <class T>
struct lanes<T, typename when<(vector_traits<T>::lanes > 0)>::type>
    : lanes<typename vector_traits<T>::element> {};

// The complex classes of libcu++ and Thrust, and those written like them.
template <template <class> class Complex, class Real>
struct lanes<Complex<Real>,
             typename when<sizeof(static_cast<const Complex<Real>*>(nullptr)->imag()) * 2 ==
                           sizeof(Complex<Real>)>::type> : lanes<Real> {};

// Takes qualifiers and array extents off a type: float[4] is four lanes of float.
template <class T>
struct plain {
  using type = T;
  static constexpr bool is_const = false;
};
template <class T>
struct plain<const T> : plain<T> {
  static constexpr bool is_const = true;
};
template <class T>
struct plain<volatile T> : plain<T> {};
template <class T>
struct plain<const volatile T> : plain<const T> {};
#if !(defined(__UNIGPU_CPU__) && defined(__clang__))  // There the qualifier is defined away.
template <class T>
struct plain<T* __restrict__> : plain<T*> {};
#endif

template <class T>
struct innermost : plain<T> {};
template <class T, decltype(sizeof(0)) Extent>
struct innermost<T[Extent]> : innermost<T> {};

// void, and types that are only declared, stand for any data.
template <class T, class = void>
struct element : lanes_of<opaque, 0> {
  static constexpr number size = 0, alignment = 1;
};
template <class T>
struct element<T, typename when<(sizeof(T[1]) > 0)>::type> : lanes<typename innermost<T>::type> {
  static constexpr number size = sizeof(T), alignment = alignof(T);
};

template <class T, number Form, number Rank = 0>
struct described : element<T> {
  static constexpr number form = Form, rank = Rank, is_const = innermost<T>::is_const;
};

template <class T>
struct parameter : described<T, by_value> {};
template <class T>
struct parameter<T*> : described<T, by_pointer> {};
template <class T>
struct parameter<T&> : described<T, by_pointer> {};
template <class T, int Rank>
struct parameter<View<T, Rank>> : described<T, by_view, Rank> {};

// Column by column, because a mangled name abbreviates a repeated row.
template <class... Rows>
using table = numbers<Rows::form..., Rows::is_const..., Rows::rank..., Rows::kind...,
                      Rows::lane_size..., Rows::size..., Rows::alignment...>;

}  // namespace signature
}  // namespace detail
}  // namespace unigpu

// These names are used after the user's source. The prefix keeps its macros from replacing them.
template <class... Parameters>
__device__ unigpu::detail::signature::table<unigpu::detail::signature::parameter<Parameters>...>
unigpu_describe_kernel(void (*)(Parameters...));

template <class T>
__device__ unigpu::detail::signature::table<unigpu::detail::signature::parameter<T*>>
unigpu_describe_variable(T*);

// Picks the overload that returns void, since only that one can be a kernel.
template <class... Parameters>
__host__ __device__ constexpr auto unigpu_pick_kernel(void (*kernel)(Parameters...)) {
  return kernel;
}

template <class Table>
__device__ char unigpu_probe;

#ifdef UNIGPU_WITH_FIELDS
#include <unigpu/fields.h>
#endif

#ifdef __CUDACC_RTC__
#pragma nv_diagnostic pop
#endif

#endif  // UNIGPU_SIGNATURE_H_
