// The C functions for asynchronous copies, for the targets that have no CUDA toolkit. Each copy is
// done at once, so there is nothing to wait for.
#pragma once

__device__ __forceinline__ void __pipeline_memcpy_async(void* to, const void* from, size_t nbytes,
                                                        size_t zeros_at_end = 0) {
  __builtin_memcpy(to, from, nbytes - zeros_at_end);
  __builtin_memset(static_cast<char*>(to) + nbytes - zeros_at_end, 0, zeros_at_end);
}
__device__ __forceinline__ void __pipeline_commit() {}
__device__ __forceinline__ void __pipeline_wait_prior(size_t) {}
