// What the complex classes of the libraries are built on, and how their operands become values.
#pragma once

#include <unigpu/complex/trigonometric.h>

namespace unigpu {
namespace detail {

// Argument-dependent lookup searches this namespace in every call with a complex argument, so it
// holds nothing but the base classes.
namespace complex_storage {

// The names are PyCUDA's, whose fields are public. The alignment is given here, and not in the
// class, so that the compiler loads both parts of an operand with one instruction.
template <class Part, size_t Alignment>
struct alignas(Alignment) Fields {
  Part _M_re, _M_im;
};

// Thrust's class leaves a new number unset. The standard's makes it zero.
template <class Part, size_t Alignment, bool StartsAtZero>
struct Storage : Fields<Part, Alignment> {
  Storage() = default;
  __host__ __device__ constexpr Storage(Part re, Part im) : Fields<Part, Alignment>{re, im} {}
};

// Clang refuses a __shared__ variable whose constructor sets fields, but not one that only
// value-initialises its base.
template <class Part, size_t Alignment>
struct Storage<Part, Alignment, true> : Fields<Part, Alignment> {
  __host__ __device__ constexpr Storage() : Fields<Part, Alignment>() {}
  __host__ __device__ constexpr Storage(Part re, Part im) : Fields<Part, Alignment>{re, im} {}
};

template <class Part, bool IsAligned, bool StartsAtZero>
using base_t = Storage<Part, IsAligned ? 2 * sizeof(Part) : alignof(Part), StartsAtZero>;

}  // namespace complex_storage

namespace complex_math {

template <class Type>
using if_number_t = enable_if_t<is_number<Type>::value || __is_enum(Type)>;

// An operand in the precision Part: a Value if it is complex, and else a plain number.
template <class Part, class Other, size_t Alignment>
__host__ __device__ constexpr Value<Part> operand(
    const complex_storage::Fields<Other, Alignment>& z) {
  return {Part(z._M_re), Part(z._M_im)};
}
template <class Part, class Other, size_t Alignment>
__host__ __device__ inline Value<Part> operand(
    const volatile complex_storage::Fields<Other, Alignment>& z) {
  return {Part(z._M_re), Part(z._M_im)};
}
template <class Part, class Number, class = if_number_t<Number>>
__host__ __device__ constexpr Part operand(Number x) {
  return Part(x);
}

// The same, but always a Value.
template <class Part, class Type>
__host__ __device__ constexpr Value<Part> widened(const Type& x) {
  if constexpr (is_one_of<decltype(operand<Part>(x)), Part>::value) {
    return {operand<Part>(x), Part(0)};
  } else {
    return operand<Part>(x);
  }
}

template <class Part, bool IsComplex>
struct Kind {};
template <template <class> class Class, class Part>
__host__ __device__ Kind<Part, true> kind_of(const volatile Class<Part>*);
template <template <class> class Class, class Number, class = if_number_t<Number>>
__host__ __device__ Kind<conditional_t<__is_enum(Number), int, Number>, false> kind_of(
    const volatile Number*);

template <class Left, bool LeftIsComplex, class Right, bool RightIsComplex>
__host__ __device__ enable_if_t<LeftIsComplex || RightIsComplex, decltype(false ? Left() : Right())>
    common_part(Kind<Left, LeftIsComplex>, Kind<Right, RightIsComplex>);

// The precision in which two operands meet, if one is a Class and the other a Class or a number.
template <template <class> class Class, class Left, class Right>
using common_part_t =
    decltype(complex_math::common_part(complex_math::kind_of<Class>(static_cast<Left*>(nullptr)),
                                       complex_math::kind_of<Class>(static_cast<Right*>(nullptr))));

}  // namespace complex_math
}  // namespace detail
}  // namespace unigpu

// Declares `symbol` for two complex numbers of one type, and for any mix with real numbers and
// other precisions. The second is as general as a template can be, so that an overload which the
// user's file adds for some mix wins over it and does not clash.
#define UNIGPU_COMPLEX_BINARY(Result, symbol, ...)                                            \
  template <class Part>                                                                       \
  __host__ __device__ Result symbol(const complex<Part>& a, const complex<Part>& b) {         \
    namespace math = ::unigpu::detail::complex_math;                                          \
    return __VA_ARGS__;                                                                       \
  }                                                                                           \
  template <class Left, class Right,                                                          \
            class Part = ::unigpu::detail::complex_math::common_part_t<complex, Left, Right>> \
  __host__ __device__ Result symbol(const Left& a, const Right& b) {                          \
    namespace math = ::unigpu::detail::complex_math;                                          \
    return __VA_ARGS__;                                                                       \
  }

// Declares a function from complex numbers to complex numbers.
#define UNIGPU_COMPLEX_FUNCTION(name)                                     \
  template <class Part>                                                   \
  __host__ __device__ inline complex<Part> name(const complex<Part>& z) { \
    namespace math = ::unigpu::detail::complex_math;                      \
    return math::name(math::operand<Part>(z));                            \
  }
