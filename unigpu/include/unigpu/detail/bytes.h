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

}  // namespace detail
}  // namespace unigpu
