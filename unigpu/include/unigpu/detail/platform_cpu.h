// The primitives on the cpu backend, from those of its prelude.
#pragma once

#define __noinline__ __attribute__((noinline))

#if !defined(__clang__)
#define __builtin_assume(condition) static_cast<void>(0)
#endif

// AMD's documentation tells source to learn of 64 lanes from these, which its compiler predefines.
#if UNIGPU_WARP_SIZE == 64
#define __GFX9__ 1
#define __AMDGCN_WAVEFRONT_SIZE 64
#define __AMDGCN_WAVEFRONT_SIZE__ 64
#endif

#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))

extern "C" {
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
void* malloc(size_t) noexcept;
void free(void*) noexcept;
}

namespace unigpu {
namespace detail {

using cpu::fail_assertion;
using cpu::Site;

__forceinline__ unsigned lane_id() { return cpu::lane() % UNIGPU_WARP_SIZE; }

// Where the caller's warp starts in the engine's: 32 in the upper one of two logical warps.
__forceinline__ unsigned first_lane() { return cpu::lane() - lane_id(); }
__forceinline__ uint64_t native_mask(mask_t mask) { return uint64_t(mask) << first_lane(); }

using word_t = uint64_t;  // What one exchange moves.

__forceinline__ word_t exchange_word(mask_t mask, word_t word, unsigned source_lane) {
  return cpu::exchange(native_mask(mask), word, first_lane() + source_lane);
}
__forceinline__ mask_t ballot(mask_t mask, bool vote) {
  return mask_t(cpu::ballot(native_mask(mask), vote) >> first_lane());
}
__forceinline__ mask_t match_bits(mask_t mask, uint64_t bits) {
  return mask_t(cpu::match(native_mask(mask), bits) >> first_lane());
}
__forceinline__ mask_t active_lanes(Site site) {
  return mask_t(cpu::active_mask(site) >> first_lane());
}
__forceinline__ void sync_warp(mask_t mask) { cpu::sync_warp(native_mask(mask)); }

template <Scope scope, class T>
__forceinline__ T atomic_load(const T* address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}
template <Scope scope, class T>
__forceinline__ void atomic_store(T* address, T value) {
  __atomic_store_n(address, value, __ATOMIC_RELAXED);
}

// An operation that changes nothing may be a poll, which waits for a thread that is not running.
template <Scope scope, class T>
__forceinline__ T atomic_compare_exchange(T* address, T expected, T value) {
  T old = expected;
  __atomic_compare_exchange_n(address, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  if (old != expected) {
    cpu::spin();
  } else if (old == value) {
    cpu::spin_rarely();
  }
  return old;
}

#define UNIGPU_NATIVE_ATOMIC(Operation, builtin, polls)                                            \
  struct Operation;                                                                                \
  template <Scope scope, class T>                                                                  \
  __forceinline__ enable_if_t<is_integer<T>::value, T> native_atomic(Operation*, scope_tag<scope>, \
                                                                     T* address, T value) {        \
    T old = builtin(address, value, __ATOMIC_RELAXED);                                             \
    if (polls) cpu::spin();                                                                        \
    return old;                                                                                    \
  }
UNIGPU_NATIVE_ATOMIC(Add, __atomic_fetch_add, value == 0)
UNIGPU_NATIVE_ATOMIC(And, __atomic_fetch_and, (old & value) == old)
UNIGPU_NATIVE_ATOMIC(Or, __atomic_fetch_or, (old | value) == old)
UNIGPU_NATIVE_ATOMIC(Xor, __atomic_fetch_xor, value == 0)
UNIGPU_NATIVE_ATOMIC(Exchange, __atomic_exchange_n, old == value)
#undef UNIGPU_NATIVE_ATOMIC

}  // namespace detail
}  // namespace unigpu

__forceinline__ void __syncthreads(unigpu::detail::Site site = {}) {
  unigpu::detail::cpu::barrier(false, site);
}
__forceinline__ int __syncthreads_count(int vote, unigpu::detail::Site site = {}) {
  return unigpu::detail::cpu::barrier(vote, site).in_favour;
}
__forceinline__ int __syncthreads_or(int vote, unigpu::detail::Site site = {}) {
  return __syncthreads_count(vote, site) != 0;
}
__forceinline__ int __syncthreads_and(int vote, unigpu::detail::Site site = {}) {
  return __syncthreads_count(!vote, site) == 0;
}

__forceinline__ void __threadfence_block() { unigpu::detail::cpu::fence(false); }
__forceinline__ void __threadfence() { unigpu::detail::cpu::fence(); }
__forceinline__ void __threadfence_system() { unigpu::detail::cpu::fence(); }

__forceinline__ void __nanosleep(unsigned nanoseconds) { unigpu::detail::cpu::yield(nanoseconds); }
__forceinline__ long long clock64() { return unigpu::detail::cpu::clock(); }
[[noreturn]] __forceinline__ void __trap() { unigpu::detail::cpu::trap(); }
