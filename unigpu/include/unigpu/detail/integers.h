// CUDA's integer intrinsics.
#pragma once

__device__ __forceinline__ int __popc(unsigned x) { return __builtin_popcount(x); }
__device__ __forceinline__ int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__device__ __forceinline__ int __clz(int x) { return x ? __builtin_clz(x) : 32; }
__device__ __forceinline__ int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
__device__ __forceinline__ int __ffs(int x) { return x ? __builtin_ctz(x) + 1 : 0; }
__device__ __forceinline__ int __ffsll(long long x) { return x ? __builtin_ctzll(x) + 1 : 0; }

__device__ __forceinline__ unsigned long long __brevll(unsigned long long x) {
#if defined(__clang__)
  return __builtin_bitreverse64(x);
#else
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
  return __builtin_bswap64(x);
#endif
}
__device__ __forceinline__ unsigned __brev(unsigned x) { return unsigned(__brevll(x) >> 32); }

__device__ __forceinline__ int __mulhi(int x, int y) { return int(int64_t(x) * y >> 32); }
__device__ __forceinline__ unsigned __umulhi(unsigned x, unsigned y) {
  return unsigned(uint64_t(x) * y >> 32);
}
__device__ __forceinline__ long long __mul64hi(long long x, long long y) {
  return int64_t(__int128_t(x) * y >> 64);
}
__device__ __forceinline__ unsigned long long __umul64hi(unsigned long long x,
                                                         unsigned long long y) {
  return uint64_t(__uint128_t(x) * y >> 64);
}
__device__ __forceinline__ unsigned __umul24(unsigned x, unsigned y) {
  return (x & 0xffffff) * (y & 0xffffff);
}
__device__ __forceinline__ int __mul24(int x, int y) {
  return int(unsigned(int(unsigned(x) << 8) >> 8) * unsigned(int(unsigned(y) << 8) >> 8));
}

// Averages that cannot overflow.
__device__ __forceinline__ int __hadd(int x, int y) { return (x & y) + ((x ^ y) >> 1); }
__device__ __forceinline__ int __rhadd(int x, int y) { return (x | y) - ((x ^ y) >> 1); }
__device__ __forceinline__ unsigned __uhadd(unsigned x, unsigned y) {
  return (x & y) + ((x ^ y) >> 1);
}
__device__ __forceinline__ unsigned __urhadd(unsigned x, unsigned y) {
  return (x | y) - ((x ^ y) >> 1);
}

__device__ __forceinline__ unsigned __sad(int x, int y, unsigned z) {
  return z + (x < y ? unsigned(y) - x : unsigned(x) - y);
}
__device__ __forceinline__ unsigned __usad(unsigned x, unsigned y, unsigned z) {
  return z + (x < y ? y - x : x - y);
}

__device__ __forceinline__ unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  uint64_t bytes = uint64_t(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return result;
}

__device__ __forceinline__ unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t(high) << 32 | low) << umin(shift, 32) >> 32);
}
__device__ __forceinline__ unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t(high) << 32 | low) >> umin(shift, 32));
}
__device__ __forceinline__ unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift & 31);
}
__device__ __forceinline__ unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift & 31);
}

// Dot products of four bytes.
#define UNIGPU_DP4A(T, Byte, Vector)                                    \
  __device__ __forceinline__ T __dp4a(T x, T y, T z) {                  \
    unsigned sum = z;                                                   \
    for (int i = 0; i < 32; i += 8) sum += Byte(x >> i) * Byte(y >> i); \
    return sum;                                                         \
  }                                                                     \
  __device__ __forceinline__ T __dp4a(Vector x, Vector y, T z) {        \
    return unsigned(z) + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w; \
  }
UNIGPU_DP4A(int, int8_t, char4)
UNIGPU_DP4A(unsigned, uint8_t, uchar4)
#undef UNIGPU_DP4A
