// Kernels for a descriptor, which add a mark of their own so that a test sees which one ran.
#include <unigpu/reduction_layout.h>

struct Unused {
  char byte;
};

template <int Mark>
__global__ void basic(uint64_t destination, uint64_t destination_stride, uint64_t source,
                      uint64_t source_stride, uint64_t count, Unused) {
  for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    atomicAdd(reinterpret_cast<int*>(destination + i * destination_stride),
              *reinterpret_cast<const int*>(source + i * source_stride) + Mark);
  }
}

template <int Mark>
__global__ void general(unigpu::ReductionLayout layout, Unused) {
  if (layout.version != 1) return;
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < layout.count;
       i += gridDim.x * blockDim.x) {
    uint64_t destination = layout.destination, source = layout.source;
    int64_t rest = i;
    for (unsigned axis = 0; axis < layout.rank; rest /= layout.shape[axis++]) {
      destination += rest % layout.shape[axis] * layout.destination_strides[axis];
      source += rest % layout.shape[axis] * layout.source_strides[axis];
    }
    atomicAdd(reinterpret_cast<int*>(destination), *reinterpret_cast<const int*>(source) + Mark);
  }
}

__global__ void narrow_count(uint64_t, uint64_t, uint64_t, uint64_t, int, Unused) {}
