// unigpu::View, the kernel parameter that takes an array in any layout.
#pragma once

namespace unigpu {

// An N-dimensional array of T, which may be const. A launch fills it from an array of that type
// and rank. Indices are not checked.
template <class T, int N>
struct View {
  static_assert(N >= 1, "unigpu: a View has at least one dimension; take a pointer for a scalar");

  template <class... Indices>
  __device__ __forceinline__ T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == N, "unigpu: a View takes one index for each dimension");
    const int64_t index[] = {int64_t(indices)...};
    int64_t offset = 0;
    for (int d = 0; d < N; ++d) offset += index[d] * stride_bytes_[d];
    return *(T*)((char*)data_ + offset);
  }

  __device__ __forceinline__ int64_t shape(int dimension) const { return shape_[dimension]; }
  __device__ __forceinline__ int64_t stride_bytes(int dimension) const {
    return stride_bytes_[dimension];
  }

  // The number of elements.
  __device__ __forceinline__ int64_t size() const {
    int64_t count = 1;
    for (int d = 0; d < N; ++d) count *= shape_[d];
    return count;
  }

 private:
  // The launch writes these in this order.
  T* data_;
  int64_t shape_[N];
  int64_t stride_bytes_[N];
};

}  // namespace unigpu
