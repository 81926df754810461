// Kernels declared in every way that source may declare one. Each stores a number of its own.

__global__ void plain(int* out) { *out = 1; }

extern "C" __global__ void with_c_linkage(int* out) { *out = 2; }

extern "C" {
__global__ void in_c_block(int* out) { *out = 3; }
}

namespace outer {
namespace inner {
__global__ void plain(int* out) { *out = 4; }
}  // namespace inner
__global__ void defined_outside(int* out);
}  // namespace outer

__global__ void outer::defined_outside(int* out) { *out = 5; }

static __global__ void __launch_bounds__(64) file_local(int* out) { *out = 6; }

namespace {
__global__ void anonymous(int* out) { *out = 7; }
}  // namespace

#define MAKE_KERNEL(suffix, value) \
  extern "C" __global__ void made_##suffix(int* out) { *out = value; }
MAKE_KERNEL(eight, 8)

#if 0
__global__ void switched_off(int* out) { this does not compile }
#else
__global__ void switched_on(int* out) { *out = 9; }
#endif

#ifdef __NO_COMPILER_DEFINES_THIS__
__global__ void never_defined(int* out) {}
#endif

// __global__ void in_a_comment(int* out) {}

// The device library has a function of this name.
__global__ void fma(int* out) { *out = 10; }

template <class T, int N>
__global__ void scaled(T* out, T value) {
  *out = value * N;
}
template __global__ void scaled<int, 11>(int*, int);

__global__ void overloaded(int* out) {}
__global__ void overloaded(float* out) {}

__device__ void helper(int* out) {}
