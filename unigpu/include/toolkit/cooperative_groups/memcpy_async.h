// Copies by a whole group, for the targets that have no CUDA toolkit. They are done at once.
#pragma once

#include <cooperative_groups.h>

namespace cooperative_groups {

template <class Group>
__device__ __forceinline__ void memcpy_async(const Group& group, void* destination,
                                             const void* source, size_t nbytes) {
  for (size_t byte = group.thread_rank(); byte < nbytes; byte += group.size()) {
    static_cast<char*>(destination)[byte] = static_cast<const char*>(source)[byte];
  }
}

template <class Group, class Type>
__device__ __forceinline__ void memcpy_async(const Group& group, Type* destination,
                                             size_t destination_count, const Type* source,
                                             size_t source_count) {
  memcpy_async(group, destination, source, min(destination_count, source_count) * sizeof(Type));
}

template <class Group>
__device__ __forceinline__ void wait(const Group& group, unigpu::detail::Site site = {}) {
  group.sync(site);
}

template <unsigned Stages, class Group>
__device__ __forceinline__ void wait_prior(const Group& group, unigpu::detail::Site site = {}) {
  group.sync(site);
}

}  // namespace cooperative_groups
