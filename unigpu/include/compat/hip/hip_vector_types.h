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

#define UNIGPU_VECTOR_OPERATOR(op)                                                             \
  template <class V>                                                                           \
  __device__ __forceinline__ unigpu::detail::if_vector_t<V> operator op(V a, V b) {            \
    using namespace unigpu::detail;                                                            \
    Elements<V> left = bit_cast<Elements<V>>(a), right = bit_cast<Elements<V>>(b);             \
    for (int i = 0; i < Elements<V>::count; ++i) left.at[i] op## = right.at[i];                \
    return bit_cast<V>(left);                                                                  \
  }                                                                                            \
  template <class V>                                                                           \
  __device__ __forceinline__ unigpu::detail::if_vector_t<V> operator op(                       \
      V a, unigpu::detail::element_t<V> b) {                                                   \
    return operator op<V>(a, unigpu::detail::broadcast<V>(b));                                 \
  }                                                                                            \
  template <class V>                                                                           \
  __device__ __forceinline__ unigpu::detail::if_vector_t<V> operator op(                       \
      unigpu::detail::element_t<V> a, V b) {                                                   \
    return operator op<V>(unigpu::detail::broadcast<V>(a), b);                                 \
  }                                                                                            \
  template <class V>                                                                           \
  __device__ __forceinline__ unigpu::detail::if_vector_t<V, V&> operator op## = (V & a, V b) { \
    return a = operator op<V>(a, b);                                                           \
  }                                                                                            \
  template <class V>                                                                           \
  __device__ __forceinline__ unigpu::detail::if_vector_t<V, V&> operator op## =                \
      (V & a, unigpu::detail::element_t<V> b) {                                                \
    return a = operator op<V>(a, b);                                                           \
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

template <class V>
__device__ __forceinline__ unigpu::detail::if_vector_t<V> operator-(V a) {
  return operator* <V>(a, unigpu::detail::element_t<V>(-1));
}
template <class V>
__device__ __forceinline__ unigpu::detail::if_vector_t<V> operator~(V a) {
  return operator^ <V>(a, unigpu::detail::element_t<V>(-1));
}

// Two vectors are equal if all of their elements are.
template <class V>
__device__ __forceinline__ unigpu::detail::if_vector_t<V, bool> operator==(V a, V b) {
  using namespace unigpu::detail;
  Elements<V> left = bit_cast<Elements<V>>(a), right = bit_cast<Elements<V>>(b);
  bool equal = true;
  for (int i = 0; i < Elements<V>::count; ++i) equal &= left.at[i] == right.at[i];
  return equal;
}
template <class V>
__device__ __forceinline__ unigpu::detail::if_vector_t<V, bool> operator!=(V a, V b) {
  return !operator== <V>(a, b);
}
