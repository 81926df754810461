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
