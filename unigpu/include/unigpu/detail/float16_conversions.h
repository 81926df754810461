// The named conversions of one 16-bit float type. See float16_type.h, which includes this.
// The comments give the names for __half.

// __float2half, __double2half, __half2float
__device__ __forceinline__ UNIGPU_SCALAR UNIGPU_NAME(__float2, )(float x) { return x; }
__device__ __forceinline__ UNIGPU_SCALAR UNIGPU_NAME(__double2, )(double x) { return x; }
__device__ __forceinline__ float UNIGPU_NAME(__, 2float)(UNIGPU_SCALAR x) { return x; }

// __half_as_short, __half_as_ushort, __short_as_half, __ushort_as_half
#define UNIGPU_BIT_CASTS(word, Integer)                                                  \
  __device__ __forceinline__ Integer UNIGPU_NAME(__, _as_##word)(UNIGPU_SCALAR x) {      \
    return UNIGPU_RAW(x).x;                                                              \
  }                                                                                      \
  __device__ __forceinline__ UNIGPU_SCALAR UNIGPU_NAME(__##word##_as_, )(Integer bits) { \
    return UNIGPU_RAW{uint16_t(bits)};                                                   \
  }
UNIGPU_BIT_CASTS(short, short)
UNIGPU_BIT_CASTS(ushort, unsigned short)
#undef UNIGPU_BIT_CASTS

// __float2half_rn, __half2int_rz, __ull2half_ru... Templates, so that only those in use cost time.
#define UNIGPU_INTEGER_CONVERSIONS(word, Integer, suffix, mode)                          \
  template <class Result = Integer>                                                      \
  __device__ __forceinline__ Result UNIGPU_NAME(__, 2##word##suffix)(UNIGPU_SCALAR x) {  \
    return unigpu::detail::to_integer<Result, unigpu::detail::Rounding::mode>(float(x)); \
  }                                                                                      \
  template <class Result = UNIGPU_SCALAR>                                                \
  __device__ __forceinline__ Result UNIGPU_NAME(__##word##2, suffix)(Integer x) {        \
    return UNIGPU_NAME(__float2, suffix)<Result>(unigpu::detail::round_to_odd(x));       \
  }
#define UNIGPU_ROUNDED_CONVERSIONS(suffix, mode)                                               \
  template <class Result = UNIGPU_SCALAR>                                                      \
  __device__ __forceinline__ Result UNIGPU_NAME(__float2, suffix)(float x) {                   \
    return Result(                                                                             \
        UNIGPU_RAW{unigpu::detail::narrow<UNIGPU_FORMAT, unigpu::detail::Rounding::mode>(x)}); \
  }                                                                                            \
  UNIGPU_INTEGER_CONVERSIONS(short, int16_t, suffix, mode)                                     \
  UNIGPU_INTEGER_CONVERSIONS(ushort, uint16_t, suffix, mode)                                   \
  UNIGPU_INTEGER_CONVERSIONS(int, int32_t, suffix, mode)                                       \
  UNIGPU_INTEGER_CONVERSIONS(uint, uint32_t, suffix, mode)                                     \
  UNIGPU_INTEGER_CONVERSIONS(ll, int64_t, suffix, mode)                                        \
  UNIGPU_INTEGER_CONVERSIONS(ull, uint64_t, suffix, mode)
UNIGPU_ROUNDED_CONVERSIONS(_rn, nearest)
UNIGPU_ROUNDED_CONVERSIONS(_rz, toward_zero)
UNIGPU_ROUNDED_CONVERSIONS(_rd, down)
UNIGPU_ROUNDED_CONVERSIONS(_ru, up)
#undef UNIGPU_INTEGER_CONVERSIONS
#undef UNIGPU_ROUNDED_CONVERSIONS

// make_half2, __halves2half2, __floats2half2_rn, __float2half2_rn, __float22half2_rn
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(make_, 2)(UNIGPU_SCALAR x, UNIGPU_SCALAR y) {
  return {x, y};
}
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(__halves2, 2)(UNIGPU_SCALAR x, UNIGPU_SCALAR y) {
  return {x, y};
}
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(__floats2, 2_rn)(float x, float y) {
  return {x, y};
}
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(__float2, 2_rn)(float x) { return {x, x}; }
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(__float22, 2_rn)(float2 v) { return {v.x, v.y}; }

// __half22float2, __low2half, __high2half, __low2half2, __high2half2, __lows2half2, __highs2half2
__device__ __forceinline__ float2 UNIGPU_NAME(__, 22float2)(UNIGPU_PAIR v) { return {v.x, v.y}; }
__device__ __forceinline__ UNIGPU_SCALAR UNIGPU_NAME(__low2, )(UNIGPU_PAIR v) { return v.x; }
__device__ __forceinline__ UNIGPU_SCALAR UNIGPU_NAME(__high2, )(UNIGPU_PAIR v) { return v.y; }
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(__low2, 2)(UNIGPU_PAIR v) { return {v.x, v.x}; }
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(__high2, 2)(UNIGPU_PAIR v) { return {v.y, v.y}; }
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(__lows2, 2)(UNIGPU_PAIR a, UNIGPU_PAIR b) {
  return {a.x, b.x};
}
__device__ __forceinline__ UNIGPU_PAIR UNIGPU_NAME(__highs2, 2)(UNIGPU_PAIR a, UNIGPU_PAIR b) {
  return {a.y, b.y};
}

__device__ __forceinline__ float __low2float(UNIGPU_PAIR v) { return v.x; }
__device__ __forceinline__ float __high2float(UNIGPU_PAIR v) { return v.y; }
__device__ __forceinline__ UNIGPU_PAIR __lowhigh2highlow(UNIGPU_PAIR v) { return {v.y, v.x}; }
