// Texture objects with no texture unit, by the formulas of the CUDA Programming Guide. Where that
// does not say how a value is rounded, this follows what an H100 was seen to do.
//
// A handle is the address of a description, which the texels follow in C order. Coordinates and
// sums are worked in double, where every product is exact, so that fusing cannot change a result.
// Nearly all of this is templates, which cost little in a kernel that reads no texture.
#pragma once

typedef unsigned long long cudaTextureObject_t;
typedef unsigned long long cudaSurfaceObject_t;

namespace unigpu {
namespace detail {
namespace textures {

enum Address : uint8_t { clamp, border, wrap, mirror };
enum Format : uint8_t { float32, float16, int8, uint8, int16, uint16, int32, uint32 };

// unigpu/_runtime/arrays/texture.py writes this. Saved binaries read it, so no field may move.
struct alignas(32) Description {
  int extent[3];  // x comes first.
  Address address[3];
  uint8_t rank, channels;
  Format format;
  bool is_linear, is_normalized, is_scaled, is_fetch_only;
};

#if defined(UNIGPU_HIP)
// Constant memory lets the compiler read a description once, outside the kernel's loops.
using Described = const Description __attribute__((address_space(4)))*;
// A failure has no message here, since printing one would make every kernel that reads a texture
// set up printf.
#define UNIGPU_REQUIRE(condition, message) ((condition) ? void() : __builtin_trap())
#else
using Described = const Description*;
#define UNIGPU_REQUIRE(condition, message) \
  ((condition) ? void() : fail_assertion(message, "unigpu's textures", 0))
#endif

template <class T, int Lanes = vector_traits<T>::lanes>
struct Texel : vector_traits<T> {};
template <class T>
struct Texel<T, 0> : vector_of<T, 1> {};

// Where the hardware would return meaningless bits, this ends the kernel.
template <class T, int Rank>
__device__ __forceinline__ Described open(cudaTextureObject_t handle) {
  using Element = typename Texel<T>::element;
  constexpr bool wants_floats = is_one_of<Element, float>::value;
  static_assert(
      (wants_floats || is_integer<Element>::value) && sizeof(Element) <= 4 && Texel<T>::lanes != 3,
      "unigpu: a texture is read as float or an integer of up to 32 bits, or 2 or 4 of those");
  Described texture = reinterpret_cast<Described>(handle);
  UNIGPU_REQUIRE(handle != 0, "the texture object is not 0");
  UNIGPU_REQUIRE(texture->rank == Rank, "the texture has as many axes as it is read with");
  UNIGPU_REQUIRE(texture->channels >= Texel<T>::lanes,
                 "the texture has the channels that are read");
  UNIGPU_REQUIRE(wants_floats == (texture->format <= float16 || texture->is_scaled),
                 "a texture is read as float just if it holds floats or has scaled=True");
  return texture;
}

template <class Stored>
__device__ __forceinline__ Stored stored(Described texture, size_t index) {
  return reinterpret_cast<const Stored*>(reinterpret_cast<uintptr_t>(texture + 1))[index];
}

template <class Bits>
__device__ __forceinline__ float from_half(Bits bits) {
  unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
  if (exponent == 0) size = float(fraction) / 16777216;
  return bits >> 15 ? -size : size;
}

// One channel of one texel. Integers that are read as floats are scaled to [0, 1] or [-1, 1].
template <class Element>
__device__ inline Element channel(Described texture, Format format, size_t index) {
  if (format == float32) return Element(stored<float>(texture, index));
  if (format == float16) return Element(from_half(stored<uint16_t>(texture, index)));
  if (format >= int32) return Element(stored<int32_t>(texture, index));
  int whole = format == int8    ? stored<int8_t>(texture, index)
              : format == uint8 ? stored<uint8_t>(texture, index)
              : format == int16 ? stored<int16_t>(texture, index)
                                : stored<uint16_t>(texture, index);
  if (is_integer<Element>::value) return Element(whole);
  double step = format == int8    ? 1.0 / 127
                : format == uint8 ? 1.0 / 255
                : format == int16 ? 1.0 / 32767
                                  : 1.0 / 65535;
  return Element(whole * step);
}

// The lowest signed integer counts as less than -1 in a blend, but no result is.
template <class T, class Element, int Lanes>
__device__ __forceinline__ T finished(Element (&result)[Lanes], Format format) {
  if (!is_integer<Element>::value && format >= int8) {
    for (Element& lane : result) lane = lane < Element(-1) ? Element(-1) : lane;
  }
  return bit_cast<T>(result);
}

// The two texels on either side of a coordinate, and the second one's share in 256ths.
struct Between {
  int index[2];  // Negative on the border.
  int share;
};

// How many bits after the point the hardware keeps of a normalized coordinate. It keeps more for
// larger textures.
__device__ __forceinline__ int normalized_bits(Described texture, int axis) {
  int width = texture->extent[0], height = texture->extent[1];
  int side = axis == 2 ? 0 : width < height ? height : width;
  return side > 1 << 16 ? 23 : side > 1 << 13 || texture->extent[2] > 2300 ? 22 : 21;
}

template <class Real>
__device__ __forceinline__ Between locate(Described texture, int axis, Real coordinate) {
  const int length = texture->extent[axis];
  const Address address = texture->address[axis];
  const bool repeats = address >= wrap;
  // NaN is recognised by its bits, because fast maths drops a test for it. Subnormal numbers count
  // as 0 too.
  unsigned size = bit_cast<unsigned>(coordinate) & 0x7fffffff;
  double at = size > 0x7f800000 - repeats || size < 0x800000 ? 0 : coordinate;
  if (repeats) at -= 2 * __builtin_trunc(at / 2);
  if (texture->is_normalized) {
    double steps = 1 << normalized_bits(texture, axis);
    at = __builtin_floor(at * steps) * (length / steps);
  }
  if (!repeats) at = at < -1 ? -1 : at > length + 1 ? length + 1 : at;

  int fixed = texture->is_linear ? int(__builtin_floor(at * 256 + 0.5)) - 128
                                 : int(__builtin_floor(at)) * 256;
  if (address == clamp) fixed = fixed < 0 ? 0 : fixed >> 8 < length - 1 ? fixed : (length - 1) << 8;
  Between between = {{fixed >> 8, (fixed >> 8) + 1}, fixed & 255};
  for (int& index : between.index) {
    if (repeats) {
      while (index < 0) index += 2 * length;
      if (index >= 2 * length) index -= 2 * length;
      if (index >= length) index = address == wrap ? index - length : 2 * length - 1 - index;
    } else if (index < 0 || index >= length) {
      index = address == border ? -1 : index < 0 ? 0 : length - 1;
    }
  }
  return between;
}

// A corner's weight in 256ths. They are shared out along z, then x, then y, and so add up exactly.
template <int Rank>
__device__ __forceinline__ int weight_of(int corner, const Between (&axes)[Rank]) {
  int weight = 256;
  for (int turn = 0; turn < 3; ++turn) {
    int axis = (turn + 2) % 3;
    if (axis >= Rank) continue;
    int half = axis == 1 && !(corner & 1) ? 127 : 128;
    int second = (weight * axes[axis].share + half) >> 8;
    weight = corner >> axis & 1 ? second : weight - second;
  }
  return weight;
}

// A blend has only the precision of its texels, or 16 bits for scaled integers.
template <class Sum>
__device__ __forceinline__ Sum rounded(Sum sum, Format format) {
  if (format >= int8) {
    double steps = format == int8 || format == int16 ? 32767 : 65535;
    return __builtin_floor(sum * steps + 0.5) * (1 / steps);
  }
  // Ties go away from zero. An infinity or a quiet NaN has no bit among those that are dropped.
  uint64_t unit = uint64_t(1) << (format == float16 ? 42 : 29);
  return bit_cast<double>((bit_cast<uint64_t>(sum) + unit / 2) & -unit);
}

template <class T, int Rank>
__device__ __forceinline__ T blend(Described texture, Format format, const Between (&axes)[Rank]) {
  using Element = typename Texel<T>::element;
  constexpr int lanes = Texel<T>::lanes;
  Element result[lanes] = {};
  double sums[lanes] = {};
#ifdef UNIGPU_HIP
#pragma unroll
#endif
  for (int corner = 0; corner < 1 << Rank; ++corner) {
    int weight = weight_of(corner, axes);
    size_t texel = 0;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      int index = corner >> axis & 1 ? axes[axis].index[1] : axes[axis].index[0];
      if (index < 0) weight = 0;
      texel = texel * texture->extent[axis] + index;
    }
    for (int lane = 0; lane < lanes && weight; ++lane) {
      result[lane] = channel<Element>(texture, format, texel * texture->channels + lane);
      sums[lane] += double(weight) * result[lane];
    }
    // A texel that has all the weight keeps its bits, even those of a NaN.
    if (weight == 256 || is_integer<Element>::value) return finished<T>(result, format);
  }
  for (int lane = 0; lane < lanes; ++lane)
    result[lane] = Element(rounded(sums[lane] / 256, format));
  return finished<T>(result, format);
}

template <class T, int Rank>
__device__ inline T sample(cudaTextureObject_t handle, const float (&at)[Rank]) {
  Described texture = open<T, Rank>(handle);
  UNIGPU_REQUIRE(!texture->is_fetch_only, "tex1D reads at most 131072 texels: use tex1Dfetch");
  Between axes[Rank];
  for (int axis = 0; axis < Rank; ++axis) axes[axis] = locate(texture, axis, at[axis]);
  return blend<T>(texture, texture->format, axes);
}

template <class T>
__device__ inline T fetch(cudaTextureObject_t handle, int index) {
  Described texture = open<T, 1>(handle);
  const Between axes[] = {{{index < texture->extent[0] ? index : -1, -1}, 0}};
  return blend<T>(texture, texture->format, axes);
}

#undef UNIGPU_REQUIRE

}  // namespace textures
}  // namespace detail
}  // namespace unigpu

// Some files define templates of these names. The unused pack `None` makes ours less specialised,
// so that theirs are chosen and no call is ambiguous.
template <class T, class... None>
__device__ T tex1Dfetch(cudaTextureObject_t texture, int x, None...) {
  static_assert(sizeof...(None) == 0, "unigpu: tex1Dfetch takes one index");
  return unigpu::detail::textures::fetch<T>(texture, x);
}
template <class T, class... None>
__device__ void tex1Dfetch(T* out, cudaTextureObject_t texture, int x, None... none) {
  *out = tex1Dfetch<T>(texture, x, none...);
}

#define UNIGPU_SAMPLER(name, rank, coordinates, ...)                                      \
  template <class T, class... None>                                                       \
  __device__ T name(cudaTextureObject_t texture, __VA_ARGS__, None...) {                  \
    static_assert(sizeof...(None) == 0, "unigpu: sparse textures work only on cuda");     \
    return unigpu::detail::textures::sample<T, rank>(texture, {UNIGPU_LIST coordinates}); \
  }                                                                                       \
  template <class T, class... None>                                                       \
  __device__ void name(T* out, cudaTextureObject_t texture, __VA_ARGS__, None... none) {  \
    *out = name<T>(texture, UNIGPU_LIST coordinates, none...);                            \
  }
#define UNIGPU_LIST(...) __VA_ARGS__
UNIGPU_SAMPLER(tex1D, 1, (x), float x)
UNIGPU_SAMPLER(tex2D, 2, (x, y), float x, float y)
UNIGPU_SAMPLER(tex3D, 3, (x, y, z), float x, float y, float z)
#undef UNIGPU_LIST
#undef UNIGPU_SAMPLER

// Surfaces are declared only so that their use gets a clear error.
#define UNIGPU_UNSUPPORTED_SURFACE(name)                                                         \
  template <class T = float, class... Arguments>                                                 \
  __device__ T name(Arguments...) {                                                              \
    static_assert(sizeof(T) == 0, "unigpu: surfaces work only on cuda; pass a pointer instead"); \
    return T();                                                                                  \
  }
UNIGPU_UNSUPPORTED_SURFACE(surf2Dread)
UNIGPU_UNSUPPORTED_SURFACE(surf2Dwrite)
#undef UNIGPU_UNSUPPORTED_SURFACE
