// Reading one type's bytes as another's.
#pragma once

namespace unigpu {
namespace detail {

template <size_t nbytes>
__device__ __forceinline__ void copy_bytes(void* to, const void* from) {
#if defined(UNIGPU_CUDA)
  memcpy(to, from, nbytes);
#else
  __builtin_memcpy(to, from, nbytes);
#endif
}

template <class To, class From>
__device__ __forceinline__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "unigpu: a bit cast needs types of one size");
  To to;
  copy_bytes<sizeof(To)>(&to, &from);
  return to;
}

// For an access that a GPU needs aligned, and that is made byte by byte here. Binding the reference
// lets cpu+check report a misaligned address, and costs nothing elsewhere.
template <size_t Alignment>
__device__ __forceinline__ void expect_aligned(const void* address) {
  struct alignas(Alignment) Aligned {};
  [[maybe_unused]] const Aligned& bound = *static_cast<const Aligned*>(address);
}

}  // namespace detail
}  // namespace unigpu
