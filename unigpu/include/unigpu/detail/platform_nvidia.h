// The primitives on NVRTC, and what it lacks of the C library.
#pragma once

#define INFINITY (__builtin_bit_cast(float, 0x7f800000u))
#define NAN (__builtin_bit_cast(float, 0x7fc00000u))

// HIP source sizes arrays by warpSize, and NVIDIA's is not a constant expression. The macro gives
// an identifier, not a number, so that a local or a member may still be named warpSize.
constexpr int unigpu_warp_size = UNIGPU_WARP_SIZE;
#define warpSize unigpu_warp_size

// Portable source passes ~0ull to name every lane of any warp. This silences the warning that it is
// truncated to 32 bits.
#pragma nv_diag_suppress 69

namespace unigpu {
namespace detail {

__device__ __forceinline__ void fail_assertion(const char* condition, const char* file, int line) {
  __assertfail(condition, file, line, "", 1);
}

__device__ __forceinline__ unsigned lane_id() {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

using word_t = uint32_t;  // What one exchange moves.

__device__ __forceinline__ word_t exchange_word(mask_t mask, word_t word, unsigned source_lane) {
  return __shfl_sync(mask, word, source_lane);
}
__device__ __forceinline__ mask_t ballot(mask_t mask, bool vote) {
  return __ballot_sync(mask, vote);
}
__device__ __forceinline__ mask_t active_lanes(Site) { return __activemask(); }

// The atomic primitives take integers. They serve only the types that NVIDIA's functions do not.
template <Scope scope, class T>
__device__ __forceinline__ T atomic_load(T* address) {
  return *static_cast<volatile T*>(address);
}

template <Scope scope, class T>
__device__ __forceinline__ T atomic_compare_exchange(T* address, T expected, T value) {
  return atomicCAS(address, expected, value);
}
#define UNIGPU_SYSTEM_COMPARE_EXCHANGE(T)                                                      \
  template <>                                                                                  \
  __device__ __forceinline__ T atomic_compare_exchange<Scope::system>(T * address, T expected, \
                                                                      T value) {               \
    return atomicCAS_system(address, expected, value);                                         \
  }
#if __CUDA_ARCH__ >= 600
UNIGPU_SYSTEM_COMPARE_EXCHANGE(uint32_t)
UNIGPU_SYSTEM_COMPARE_EXCHANGE(uint64_t)
#endif
#undef UNIGPU_SYSTEM_COMPARE_EXCHANGE

#define UNIGPU_NATIVE_ATOMIC(Operation, function)                                \
  struct Operation;                                                              \
  template <class T>                                                             \
  __device__ __forceinline__ enable_if_t<is_integer<T>::value, T> native_atomic( \
      Operation*, scope_tag<Scope::device>, T* address, T value) {               \
    return T(function(reinterpret_cast<bits_t<T>*>(address), bits_t<T>(value))); \
  }
UNIGPU_NATIVE_ATOMIC(Add, atomicAdd)
UNIGPU_NATIVE_ATOMIC(And, atomicAnd)
UNIGPU_NATIVE_ATOMIC(Or, atomicOr)
UNIGPU_NATIVE_ATOMIC(Xor, atomicXor)
UNIGPU_NATIVE_ATOMIC(Exchange, atomicExch)
#undef UNIGPU_NATIVE_ATOMIC

}  // namespace detail
}  // namespace unigpu
