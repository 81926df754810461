// The arithmetic, comparison, maths and atomic functions of one 16-bit float type.
// See float16_type.h, which includes this.

// Each of these defines a function of scalars, and the one that applies it to both halves of pairs.
#define UNIGPU_UNARY(name, pair_name, result)                                       \
  __device__ __forceinline__ UNIGPU_SCALAR name(UNIGPU_SCALAR a) { return result; } \
  __device__ __forceinline__ UNIGPU_PAIR pair_name(UNIGPU_PAIR a) { return {name(a.x), name(a.y)}; }
#define UNIGPU_BINARY(name, pair_name, result)                                      \
  __device__ __forceinline__ UNIGPU_SCALAR name(UNIGPU_SCALAR a, UNIGPU_SCALAR b) { \
    return result;                                                                  \
  }                                                                                 \
  __device__ __forceinline__ UNIGPU_PAIR pair_name(UNIGPU_PAIR a, UNIGPU_PAIR b) {  \
    return {name(a.x, b.x), name(a.y, b.y)};                                        \
  }
#define UNIGPU_TERNARY(name, pair_name, result)                                                   \
  __device__ __forceinline__ UNIGPU_SCALAR name(UNIGPU_SCALAR a, UNIGPU_SCALAR b,                 \
                                                UNIGPU_SCALAR c) {                                \
    return result;                                                                                \
  }                                                                                               \
  __device__ __forceinline__ UNIGPU_PAIR pair_name(UNIGPU_PAIR a, UNIGPU_PAIR b, UNIGPU_PAIR c) { \
    return {name(a.x, b.x, c.x), name(a.y, b.y, c.y)};                                            \
  }

UNIGPU_UNARY(__hneg, __hneg2, -a)
UNIGPU_UNARY(__habs, __habs2, fabsf(a))
UNIGPU_BINARY(__hadd, __hadd2, a + b)
UNIGPU_BINARY(__hsub, __hsub2, a - b)
UNIGPU_BINARY(__hmul, __hmul2, a* b)
UNIGPU_BINARY(__hdiv, __h2div, a / b)
UNIGPU_BINARY(__hadd_rn, __hadd2_rn, __fadd_rn(a, b))
UNIGPU_BINARY(__hsub_rn, __hsub2_rn, __fsub_rn(a, b))
UNIGPU_BINARY(__hmul_rn, __hmul2_rn, __fmul_rn(a, b))
UNIGPU_BINARY(__hadd_sat, __hadd2_sat, __saturatef(a + b))
UNIGPU_BINARY(__hsub_sat, __hsub2_sat, __saturatef(a - b))
UNIGPU_BINARY(__hmul_sat, __hmul2_sat, __saturatef(a* b))
UNIGPU_BINARY(__hmin, __hmin2, fminf(a, b))
UNIGPU_BINARY(__hmax, __hmax2, fmaxf(a, b))
UNIGPU_BINARY(__hmin_nan, __hmin2_nan, a != a || b != b ? NAN : fminf(a, b))
UNIGPU_BINARY(__hmax_nan, __hmax2_nan, a != a || b != b ? NAN : fmaxf(a, b))
UNIGPU_TERNARY(__hfma, __hfma2, UNIGPU_FORMAT::fma(a, b, c))
UNIGPU_TERNARY(__hfma_sat, __hfma2_sat, __saturatef(__hfma(a, b, c)))
UNIGPU_TERNARY(__hfma_relu, __hfma2_relu, __hmax_nan(__hfma(a, b, c), 0.0f))

UNIGPU_UNARY(hrcp, h2rcp, 1 / float(a))
#define UNIGPU_MATH(name) UNIGPU_UNARY(h##name, h2##name, name##f(a))
UNIGPU_MATH(sqrt)
UNIGPU_MATH(rsqrt)
UNIGPU_MATH(sin)
UNIGPU_MATH(cos)
UNIGPU_MATH(tanh)
UNIGPU_MATH(exp)
UNIGPU_MATH(exp2)
UNIGPU_MATH(exp10)
UNIGPU_MATH(log)
UNIGPU_MATH(log2)
UNIGPU_MATH(log10)
UNIGPU_MATH(floor)
UNIGPU_MATH(ceil)
UNIGPU_MATH(trunc)
UNIGPU_MATH(rint)
#undef UNIGPU_MATH
#undef UNIGPU_UNARY
#undef UNIGPU_BINARY
#undef UNIGPU_TERNARY

// __heq, __heq2 (1.0 or 0.0 in each half), __hbeq2 (both) and __heq2_mask. A `u` makes NaN true.
#define UNIGPU_COMPARISON(name, result)                                                          \
  __device__ __forceinline__ bool __h##name(UNIGPU_SCALAR a, UNIGPU_SCALAR b) { return result; } \
  __device__ __forceinline__ UNIGPU_PAIR __h##name##2(UNIGPU_PAIR a, UNIGPU_PAIR b) {            \
    return {float(__h##name(a.x, b.x)), float(__h##name(a.y, b.y))};                             \
  }                                                                                              \
  __device__ __forceinline__ bool __hb##name##2(UNIGPU_PAIR a, UNIGPU_PAIR b) {                  \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                           \
  }                                                                                              \
  __device__ __forceinline__ unsigned __h##name##2_mask(UNIGPU_PAIR a, UNIGPU_PAIR b) {          \
    return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u;                    \
  }
UNIGPU_COMPARISON(eq, a == b)
UNIGPU_COMPARISON(ne, a < b || b < a)
UNIGPU_COMPARISON(lt, a < b)
UNIGPU_COMPARISON(le, a <= b)
UNIGPU_COMPARISON(gt, a > b)
UNIGPU_COMPARISON(ge, a >= b)
UNIGPU_COMPARISON(equ, !__hne(a, b))
UNIGPU_COMPARISON(neu, a != b)
UNIGPU_COMPARISON(ltu, !(a >= b))
UNIGPU_COMPARISON(leu, !(a > b))
UNIGPU_COMPARISON(gtu, !(a <= b))
UNIGPU_COMPARISON(geu, !(a < b))
#undef UNIGPU_COMPARISON

__device__ __forceinline__ bool __hisnan(UNIGPU_SCALAR a) { return a != a; }
__device__ __forceinline__ UNIGPU_PAIR __hisnan2(UNIGPU_PAIR a) { return __hneu2(a, a); }
__device__ __forceinline__ int __hisinf(UNIGPU_SCALAR a) {
  return (float(a) == INFINITY) - (float(a) == -INFINITY);
}

// Templates, because HIP source often brings its own.
#define UNIGPU_ATOMIC_ADD(Type)                                                                  \
  template <class Operation = unigpu::detail::Add>                                               \
  __device__ __forceinline__ Type atomicAdd(Type* address, Type value) {                         \
    return unigpu::detail::atomic_by_swapping<Operation, unigpu::detail::Scope::device>(address, \
                                                                                        value);  \
  }
UNIGPU_ATOMIC_ADD(UNIGPU_SCALAR)
UNIGPU_ATOMIC_ADD(UNIGPU_PAIR)
#undef UNIGPU_ATOMIC_ADD
