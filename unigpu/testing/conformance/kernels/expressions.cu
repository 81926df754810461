// Evaluates C++ expressions of x, y and z, one element for each thread. The test supplies rows.h:
// it defines KERNELS as a KERNEL for each table, with a ROW for each expression.
#include "rows.h"

// A result as 64 bits: an integer's value, or a double's bits.
__device__ inline long long widen(double result) { return __double_as_longlong(result); }
__device__ inline long long widen(float result) { return widen(double(result)); }
template <class Integer>
__device__ inline long long widen(Integer result) {
  return result;
}

#define ROW(...)                 \
  *results = widen(__VA_ARGS__); \
  results += count;

#define KERNEL(name, Operand, rows)                                                         \
  extern "C" __global__ void name(const void* data, long long* results, int count) {        \
    int i = blockIdx.x * blockDim.x + threadIdx.x;                                          \
    if (i >= count) return;                                                                 \
    const Operand* operands = static_cast<const Operand*>(data) + i;                        \
    [[maybe_unused]] Operand x = operands[0], y = operands[count], z = operands[2 * count]; \
    results += i;                                                                           \
    rows                                                                                    \
  }

KERNELS
