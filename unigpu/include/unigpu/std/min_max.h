// std::min, max and clamp.
//
// These take and return values, not references: device code cannot refer to a constant of the host.
#pragma once

namespace std {

template <class Type>
__host__ __device__ constexpr Type min(Type a, Type b) {
  return b < a ? b : a;
}
template <class Type>
__host__ __device__ constexpr Type max(Type a, Type b) {
  return a < b ? b : a;
}
template <class Type>
__host__ __device__ constexpr Type clamp(Type x, Type low, Type high) {
  return x < low ? low : high < x ? high : x;
}

// These match only if the third argument is a comparison, since programs define their own `min` of
// three numbers.
template <class Type, class Compare>
constexpr auto min(Type a, Type b, Compare is_less) -> decltype(void(is_less(a, b)), Type(a)) {
  return is_less(b, a) ? b : a;
}
template <class Type, class Compare>
constexpr auto max(Type a, Type b, Compare is_less) -> decltype(void(is_less(a, b)), Type(a)) {
  return is_less(a, b) ? b : a;
}
template <class Type, class Compare>
constexpr auto clamp(Type x, Type low, Type high, Compare is_less)
    -> decltype(void(is_less(x, low)), Type(x)) {
  return is_less(x, low) ? low : is_less(high, x) ? high : x;
}

template <class Type, class... Compare>
constexpr Type min(initializer_list<Type> values, Compare... is_less) {
  Type best = *values.begin();
  for (const Type& value : values) best = std::min<Type>(best, value, is_less...);
  return best;
}
template <class Type, class... Compare>
constexpr Type max(initializer_list<Type> values, Compare... is_less) {
  Type best = *values.begin();
  for (const Type& value : values) best = std::max<Type>(best, value, is_less...);
  return best;
}

}  // namespace std
