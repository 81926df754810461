// float4 and its like, with CUDA's layout. Their operators come with <hip/hip_vector_types.h>.
#pragma once

// clang-format off
#define UNIGPU_FOR_EACH_VECTOR_FAMILY(X)                    \
  X(char, signed char)    X(uchar, unsigned char)           \
  X(short, short)         X(ushort, unsigned short)         \
  X(int, int)             X(uint, unsigned)                 \
  X(long, long)           X(ulong, unsigned long)           \
  X(longlong, long long)  X(ulonglong, unsigned long long)  \
  X(float, float)         X(double, double)
// clang-format on

#if !defined(UNIGPU_CUDA)

// uint3 is not among these: the platform needs it earlier, for threadIdx.
#define UNIGPU_VECTOR3(name, T) \
  struct name##3 { T x, y, z; };
UNIGPU_VECTOR3(char, signed char)
UNIGPU_VECTOR3(uchar, unsigned char)
UNIGPU_VECTOR3(short, short)
UNIGPU_VECTOR3(ushort, unsigned short)
UNIGPU_VECTOR3(int, int)
UNIGPU_VECTOR3(long, long)
UNIGPU_VECTOR3(ulong, unsigned long)
UNIGPU_VECTOR3(longlong, long long)
UNIGPU_VECTOR3(ulonglong, unsigned long long)
UNIGPU_VECTOR3(float, float)
UNIGPU_VECTOR3(double, double)
#undef UNIGPU_VECTOR3

#define UNIGPU_VECTORS(name, T)                                                 \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; }                         \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
UNIGPU_FOR_EACH_VECTOR_FAMILY(UNIGPU_VECTORS)
#undef UNIGPU_VECTORS

#endif

// The 16-bit floats are complete only once their headers are included.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace unigpu {
namespace detail {

template <>
struct is_half<__half> : flag<true> {};
template <>
struct is_bfloat16<__nv_bfloat16> : flag<true> {};

#define UNIGPU_VECTOR_TRAIT(Vector, T, lanes) \
  template <>                                 \
  struct vector_traits<Vector> : vector_of<T, lanes> {};
#define UNIGPU_VECTOR_TRAITS(name, T) \
  UNIGPU_VECTOR_TRAIT(name##1, T, 1)  \
  UNIGPU_VECTOR_TRAIT(name##2, T, 2)  \
  UNIGPU_VECTOR_TRAIT(name##3, T, 3)  \
  UNIGPU_VECTOR_TRAIT(name##4, T, 4)

#if defined(UNIGPU_CUDA)
// CUDA 13 deprecates double4 and the other vectors of 32 bytes.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1444
#endif
UNIGPU_FOR_EACH_VECTOR_FAMILY(UNIGPU_VECTOR_TRAITS)
#if defined(UNIGPU_CUDA)
#pragma nv_diagnostic pop
#endif
UNIGPU_VECTOR_TRAIT(dim3, unsigned, 3)
UNIGPU_VECTOR_TRAIT(__half2, __half, 2)
UNIGPU_VECTOR_TRAIT(__nv_bfloat162, __nv_bfloat16, 2)
#undef UNIGPU_VECTOR_TRAIT
#undef UNIGPU_VECTOR_TRAITS
#undef UNIGPU_FOR_EACH_VECTOR_FAMILY

}  // namespace detail
}  // namespace unigpu
