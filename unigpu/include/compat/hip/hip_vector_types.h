// HIP's operators on float4 and its like. They work element by element, and a scalar operand is
// converted to the element's type. A source's own operators win over these templates.
#pragma once

namespace unigpu {
namespace detail {

template <class Vector>
using element_t = typename vector_traits<Vector>::element;

// `Result`, for the vectors of built-in numbers.
template <class Vector, class Result = Vector>
using if_vector_t = enable_if_t<is_number<element_t<Vector>>::value, Result>;

template <class Vector>
struct Elements {
  static constexpr int count = vector_traits<Vector>::lanes;
  element_t<Vector> at[count];
};

template <class Vector>
__device__ __forceinline__ Vector broadcast(element_t<Vector> x) {
  Elements<Vector> all;
  for (auto& element : all.at) element = x;
  return bit_cast<Vector>(all);
}

}  // namespace detail
}  // namespace unigpu

#define UNIGPU_VECTOR_OPERATOR(op)                                                                 \
  template <class Vector>                                                                          \
  __device__ __forceinline__ unigpu::detail::if_vector_t<Vector> operator op(Vector a, Vector b) { \
    using namespace unigpu::detail;                                                                \
    Elements<Vector> left = bit_cast<Elements<Vector>>(a), right = bit_cast<Elements<Vector>>(b);  \
    for (int i = 0; i < Elements<Vector>::count; ++i) left.at[i] op## = right.at[i];               \
    return bit_cast<Vector>(left);                                                                 \
  }                                                                                                \
  template <class Vector>                                                                          \
  __device__ __forceinline__ unigpu::detail::if_vector_t<Vector> operator op(                      \
      Vector a, unigpu::detail::element_t<Vector> b) {                                             \
    return operator op<Vector>(a, unigpu::detail::broadcast<Vector>(b));                           \
  }                                                                                                \
  template <class Vector>                                                                          \
  __device__ __forceinline__ unigpu::detail::if_vector_t<Vector> operator op(                      \
      unigpu::detail::element_t<Vector> a, Vector b) {                                             \
    return operator op<Vector>(unigpu::detail::broadcast<Vector>(a), b);                           \
  }                                                                                                \
  template <class Vector>                                                                          \
  __device__ __forceinline__ unigpu::detail::if_vector_t<Vector, Vector&> operator op## =          \
      (Vector & a, Vector b) {                                                                     \
    return a = operator op<Vector>(a, b);                                                          \
  }                                                                                                \
  template <class Vector>                                                                          \
  __device__ __forceinline__ unigpu::detail::if_vector_t<Vector, Vector&> operator op## =          \
      (Vector & a, unigpu::detail::element_t<Vector> b) {                                          \
    return a = operator op<Vector>(a, b);                                                          \
  }
UNIGPU_VECTOR_OPERATOR(+)
UNIGPU_VECTOR_OPERATOR(-)
UNIGPU_VECTOR_OPERATOR(*)
UNIGPU_VECTOR_OPERATOR(/)
UNIGPU_VECTOR_OPERATOR(%)
UNIGPU_VECTOR_OPERATOR(&)
UNIGPU_VECTOR_OPERATOR(|)
UNIGPU_VECTOR_OPERATOR(^)
UNIGPU_VECTOR_OPERATOR(<<)
UNIGPU_VECTOR_OPERATOR(>>)
#undef UNIGPU_VECTOR_OPERATOR

template <class Vector>
__device__ __forceinline__ unigpu::detail::if_vector_t<Vector> operator-(Vector a) {
  return operator* <Vector>(a, unigpu::detail::element_t<Vector>(-1));
}
template <class Vector>
__device__ __forceinline__ unigpu::detail::if_vector_t<Vector> operator~(Vector a) {
  return operator^ <Vector>(a, unigpu::detail::element_t<Vector>(-1));
}

// Two vectors are equal if all of their elements are.
template <class Vector>
__device__ __forceinline__ unigpu::detail::if_vector_t<Vector, bool> operator==(Vector a,
                                                                                Vector b) {
  using namespace unigpu::detail;
  Elements<Vector> left = bit_cast<Elements<Vector>>(a), right = bit_cast<Elements<Vector>>(b);
  bool equal = true;
  for (int i = 0; i < Elements<Vector>::count; ++i) equal &= left.at[i] == right.at[i];
  return equal;
}
template <class Vector>
__device__ __forceinline__ unigpu::detail::if_vector_t<Vector, bool> operator!=(Vector a,
                                                                                Vector b) {
  return !operator== <Vector>(a, b);
}
