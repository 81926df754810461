// The atomic functions of both vendors, in the three scopes.
//
// On NVIDIA the compiler's own functions win for the types that they take, and these add the types
// that only HIP has. An operation uses the platform's `native_atomic` if there is one for its type
// and scope, and compare-and-swap otherwise.
#pragma once

namespace unigpu {
namespace detail {

#define UNIGPU_OPERATION(Name, result)                         \
  struct Name {                                                \
    template <class T>                                         \
    static __device__ __forceinline__ T next(T old, T value) { \
      return result;                                           \
    }                                                          \
  };
UNIGPU_OPERATION(Add, old + value)
UNIGPU_OPERATION(Min, ::min(old, value))
UNIGPU_OPERATION(Max, ::max(old, value))
UNIGPU_OPERATION(And, old& value)
UNIGPU_OPERATION(Or, old | value)
UNIGPU_OPERATION(Xor, old ^ value)
UNIGPU_OPERATION(Exchange, ((void)old, value))
UNIGPU_OPERATION(Increment, old >= value ? 0 : old + 1)
UNIGPU_OPERATION(Decrement, old == 0 || old > value ? value : old - 1)
#undef UNIGPU_OPERATION

// Bits are compared, not values, so that NaN cannot keep the loop going.
template <class Operation, Scope scope, class T>
__device__ __forceinline__ T atomic_by_swapping(T* address, T value) {
  using Bits = bits_t<T>;
  Bits* target = reinterpret_cast<Bits*>(address);
  Bits seen = atomic_load<scope>(target), expected;
  do {
    expected = seen;
    Bits next = bit_cast<Bits>(Operation::next(bit_cast<T>(expected), value));
#if defined(UNIGPU_HIP)
    // Minima, maxima and bit masks come here too, and most of their updates change nothing.
    if (next == expected) break;
#endif
    seen = atomic_compare_exchange<scope>(target, expected, next);
  } while (seen != expected);
  return bit_cast<T>(seen);
}

// Call with 0 as the last argument, which prefers the first overload.
template <class Operation, Scope scope, class T>
__device__ __forceinline__ auto atomic_update(T* address, T value, int)
    -> decltype(native_atomic(static_cast<Operation*>(nullptr), scope_tag<scope>(), address,
                              value)) {
  return native_atomic(static_cast<Operation*>(nullptr), scope_tag<scope>(), address, value);
}
template <class Operation, Scope scope, class T>
__device__ __forceinline__ T atomic_update(T* address, T value, long) {
  return atomic_by_swapping<Operation, scope>(address, value);
}

template <class T>
using atomic_integer_t = enable_if_t<is_integer<T>::value && (sizeof(T) >= 4), T>;
template <class T>
using atomic_number_t = enable_if_t<is_number<T>::value && (sizeof(T) >= 4), T>;
template <class T>
using atomic_counter_t = enable_if_t<is_one_of<T, unsigned>::value, T>;
template <class T>
using atomic_swappable_t =
    enable_if_t<is_number<T>::value && (sizeof(T) >= 4 || is_one_of<T, unsigned short>::value), T>;

}  // namespace detail
}  // namespace unigpu

#define UNIGPU_ATOMIC(name, scope, Operation, accepted, operand)                                   \
  template <class T>                                                                               \
  __device__ __forceinline__ T name(T* address, unigpu::detail::accepted<T> value) {               \
    return unigpu::detail::atomic_update<unigpu::detail::Operation, unigpu::detail::Scope::scope>( \
        address, operand, 0);                                                                      \
  }

#define UNIGPU_ATOMICS(suffix, scope)                                                            \
  UNIGPU_ATOMIC(atomicAdd##suffix, scope, Add, atomic_number_t, value)                           \
  UNIGPU_ATOMIC(atomicSub##suffix, scope, Add, atomic_number_t, T(-value))                       \
  UNIGPU_ATOMIC(atomicMin##suffix, scope, Min, atomic_number_t, value)                           \
  UNIGPU_ATOMIC(atomicMax##suffix, scope, Max, atomic_number_t, value)                           \
  UNIGPU_ATOMIC(atomicExch##suffix, scope, Exchange, atomic_number_t, value)                     \
  UNIGPU_ATOMIC(atomicAnd##suffix, scope, And, atomic_integer_t, value)                          \
  UNIGPU_ATOMIC(atomicOr##suffix, scope, Or, atomic_integer_t, value)                            \
  UNIGPU_ATOMIC(atomicXor##suffix, scope, Xor, atomic_integer_t, value)                          \
  UNIGPU_ATOMIC(atomicInc##suffix, scope, Increment, atomic_counter_t, value)                    \
  UNIGPU_ATOMIC(atomicDec##suffix, scope, Decrement, atomic_counter_t, value)                    \
  template <class T>                                                                             \
  __device__ __forceinline__ T atomicCAS##suffix(T* address,                                     \
                                                 unigpu::detail::atomic_swappable_t<T> expected, \
                                                 unigpu::detail::same_t<T> value) {              \
    using namespace unigpu::detail;                                                              \
    using Bits = bits_t<T>;                                                                      \
    return bit_cast<T>(atomic_compare_exchange<Scope::scope>(                                    \
        reinterpret_cast<Bits*>(address), bit_cast<Bits>(expected), bit_cast<Bits>(value)));     \
  }
UNIGPU_ATOMICS(, device)
UNIGPU_ATOMICS(_block, block)
UNIGPU_ATOMICS(_system, system)
#undef UNIGPU_ATOMIC
#undef UNIGPU_ATOMICS
