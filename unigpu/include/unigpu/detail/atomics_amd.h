// The atomic primitives on hipRTC.
//
// PCIe has three atomic operations: integer addition, exchange and compare-and-swap. On most chips
// every other instruction does nothing to pinned, managed or a peer's memory. A kernel cannot tell
// such memory from its device's own, so those instructions are used only on shared memory, or where
// the caller knows better.
#pragma once

namespace unigpu {
namespace detail {

// These chips carry out any instruction on any memory. Where PCIe lacks it they use a load and a
// store, which is atomic for the device but not for the system.
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__) || \
    defined(__GFX12__)
constexpr bool atomics_reach_any_memory = true;
#else
constexpr bool atomics_reach_any_memory = false;
#endif

// Whether the user has promised that atomics on T meet only the device's own memory. Clang defines
// the second macro for -munsafe-fp-atomics.
template <class T>
#if defined(UNIGPU_DEVICE_MEMORY_ATOMICS)
using is_promised_device_memory = flag<true>;
#elif defined(__AMDGCN_UNSAFE_FP_ATOMICS__)
using is_promised_device_memory = is_real<T>;
#else
using is_promised_device_memory = flag<false>;
#endif

constexpr int hip_scope(Scope scope) {
  return scope == Scope::block    ? __HIP_MEMORY_SCOPE_WORKGROUP
         : scope == Scope::device ? __HIP_MEMORY_SCOPE_AGENT
                                  : __HIP_MEMORY_SCOPE_SYSTEM;
}

template <Scope scope, class T>
__device__ __forceinline__ T atomic_load(const T* address) {
  return __hip_atomic_load(address, __ATOMIC_RELAXED, hip_scope(scope));
}
template <Scope scope, class T>
__device__ __forceinline__ void atomic_store(T* address, T value) {
  __hip_atomic_store(address, value, __ATOMIC_RELAXED, hip_scope(scope));
}

template <Scope scope, class T>
__device__ __forceinline__ T atomic_compare_exchange(T* address, T expected, T value) {
  __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED, hip_scope(scope));
  return expected;
}

// The compilers of ROCm 7 assume, unless told, that no atomic operation meets pinned, managed or
// peer memory. Once told, they add floats by compare-and-swap where they must, as earlier ones do.
#if __has_extension(clang_atomic_attributes)
#define UNIGPU_ANY_MEMORY [[clang::atomic(fine_grained_memory, remote_memory)]]
#else
#define UNIGPU_ANY_MEMORY
#endif

#define UNIGPU_BUILTIN_ATOMIC(Operation, accepts, builtin, memory)                 \
  struct Operation;                                                                \
  template <Scope scope, class T>                                                  \
  __device__ __forceinline__ enable_if_t<accepts<T>::value, T> builtin_atomic(     \
      Operation*, T* address, T value) {                                           \
    memory { return builtin(address, value, __ATOMIC_RELAXED, hip_scope(scope)); } \
  }
UNIGPU_BUILTIN_ATOMIC(Add, is_number, __hip_atomic_fetch_add, UNIGPU_ANY_MEMORY)
UNIGPU_BUILTIN_ATOMIC(Exchange, is_number, __hip_atomic_exchange, UNIGPU_ANY_MEMORY)
UNIGPU_BUILTIN_ATOMIC(Min, is_integer, __hip_atomic_fetch_min, )
UNIGPU_BUILTIN_ATOMIC(Max, is_integer, __hip_atomic_fetch_max, )
UNIGPU_BUILTIN_ATOMIC(And, is_integer, __hip_atomic_fetch_and, )
UNIGPU_BUILTIN_ATOMIC(Or, is_integer, __hip_atomic_fetch_or, )
UNIGPU_BUILTIN_ATOMIC(Xor, is_integer, __hip_atomic_fetch_xor, )
#undef UNIGPU_BUILTIN_ATOMIC
#undef UNIGPU_ANY_MEMORY

// These builtins take their scope only as a literal.
#define UNIGPU_BUILTIN_COUNTER(Operation, builtin)                                            \
  struct Operation;                                                                           \
  template <Scope scope>                                                                      \
  __device__ __forceinline__ unsigned builtin_atomic(Operation*, unsigned* address,           \
                                                     unsigned limit) {                        \
    if (scope == Scope::block) return builtin(address, limit, __ATOMIC_RELAXED, "workgroup"); \
    if (scope == Scope::device) return builtin(address, limit, __ATOMIC_RELAXED, "agent");    \
    return builtin(address, limit, __ATOMIC_RELAXED, "");                                     \
  }
UNIGPU_BUILTIN_COUNTER(Increment, __builtin_amdgcn_atomic_inc32)
UNIGPU_BUILTIN_COUNTER(Decrement, __builtin_amdgcn_atomic_dec32)
#undef UNIGPU_BUILTIN_COUNTER

// The compiler answers this itself wherever it can follow the pointer.
__device__ __forceinline__ bool is_in_shared_memory(const void* address) {
  return __builtin_amdgcn_is_shared((const __attribute__((address_space(0))) void*)address);
}

// The chip's instruction, for an address in shared memory or in the device's own.
template <Scope scope, class Operation, class T>
__device__ __forceinline__ T device_memory_atomic(Operation* operation, T* address, T value) {
  return builtin_atomic<scope>(operation, address, value);
}
#define UNIGPU_FLOAT_ADDITION(T, builtin)                                                      \
  template <Scope scope>                                                                       \
  __device__ __forceinline__ T device_memory_atomic(Add* operation, T* address, T value) {     \
    if (is_in_shared_memory(address)) return builtin_atomic<scope>(operation, address, value); \
    return builtin(address, value);                                                            \
  }
#if __has_builtin(__builtin_amdgcn_global_atomic_fadd_f32)
UNIGPU_FLOAT_ADDITION(float, __builtin_amdgcn_global_atomic_fadd_f32)
#endif
#if __has_builtin(__builtin_amdgcn_global_atomic_fadd_f64)
UNIGPU_FLOAT_ADDITION(double, __builtin_amdgcn_global_atomic_fadd_f64)
#endif
#undef UNIGPU_FLOAT_ADDITION

template <class Operation, Scope scope, class T>
__device__ __forceinline__ T atomic_by_swapping(T* address, T value);

template <class Operation, Scope scope, class T>
__device__ __forceinline__ auto native_atomic(Operation* operation, scope_tag<scope>, T* address,
                                              T value)
    -> decltype(builtin_atomic<scope>(operation, address, value)) {
  constexpr bool within_device = scope != Scope::system;
  if (within_device && is_promised_device_memory<T>::value) {
    return device_memory_atomic<scope>(operation, address, value);
  }
  constexpr bool adds = is_one_of<Operation, Add>::value;
  constexpr bool crosses_pcie =
      is_one_of<Operation, Exchange>::value || (adds && is_integer<T>::value);
  constexpr bool is_safe = crosses_pcie || (within_device && (adds || atomics_reach_any_memory));
  if (is_safe || is_in_shared_memory(address)) {
    return builtin_atomic<scope>(operation, address, value);
  }
  return atomic_by_swapping<Operation, scope>(address, value);
}

}  // namespace detail
}  // namespace unigpu
