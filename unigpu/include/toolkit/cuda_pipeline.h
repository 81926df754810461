// The C functions for asynchronous copies, for the targets that have no CUDA toolkit. Each copy is
// done at once, so there is nothing to wait for.
#pragma once

__device__ __forceinline__ void __pipeline_memcpy_async(void* to, const void* from, size_t nbytes,
                                                        size_t zeros_at_end = 0) {
  using unigpu::detail::expect_aligned;
  assert((nbytes == 4 || nbytes == 8 || nbytes == 16) && zeros_at_end <= nbytes);
  if (nbytes == 4) expect_aligned<4>(to), expect_aligned<4>(from);
  if (nbytes == 8) expect_aligned<8>(to), expect_aligned<8>(from);
  if (nbytes == 16) expect_aligned<16>(to), expect_aligned<16>(from);
  __builtin_memcpy(to, from, nbytes - zeros_at_end);
  __builtin_memset(static_cast<char*>(to) + nbytes - zeros_at_end, 0, zeros_at_end);
}
__device__ __forceinline__ void __pipeline_commit() {}
__device__ __forceinline__ void __pipeline_wait_prior(size_t) {}
