// Inline PTX, 8-bit floats and intrinsics that return through pointers, as expressions.
#include <cuda_fp8.h>
#include <hip/hip_fp8.h>

// The result is %0, and x, y and z are %1, %2 and %3. `kind` is their constraint.
#define PTX(kind, text)                                                  \
  [=] {                                                                  \
    decltype(+x) result;                                                 \
    asm(text : "=" kind(result) : kind(x), kind(y), kind(z), "n"(0x96)); \
    return result;                                                       \
  }()

#ifndef __CUDA_FP8_TYPES_EXIST__
#error "Real files test this macro before they use the types"
#endif

// The same with other inputs, which are given with their constraints.
#define PTX_OF(kind, text, ...)                 \
  [=] {                                         \
    decltype(+x) result;                        \
    asm(text : "=" kind(result) : __VA_ARGS__); \
    return result;                              \
  }()

// Its value as an operand differs from its bytes.
struct Complement {
  unsigned word;
  __device__ operator unsigned() const { return ~word; }
};

// The chosen value, with the answers about it above.
#define TELLING(function, ...)                                  \
  [=] {                                                         \
    bool high = false, low = false;                             \
    unsigned chosen = function(x, y, __VA_ARGS__);              \
    return chosen | (unsigned long long)(2 * high + low) << 32; \
  }()

template <class Packed>
__device__ Packed with_bits(unsigned bits) {
  Packed packed;
  packed.__x = bits;
  return packed;
}
