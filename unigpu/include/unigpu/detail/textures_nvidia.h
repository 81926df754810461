// NVIDIA's tex1D reads only a CUDA array, and its tex1Dfetch only linear memory. So a 1-D texture
// of unigpu's is one object of each kind, and these choose between them.
//
// The hardware reads only the low half of a handle. unigpu/cuda/textures.py puts the second object
// in the high half, with a bit that says which function needs it. A handle from another library has
// neither bit, so its low half is used.
#pragma once

namespace unigpu {
namespace detail {

template <int Bit>
__device__ __forceinline__ cudaTextureObject_t texture_marked(cudaTextureObject_t handle) {
  return handle >> Bit & 1 ? handle >> 32 & 0x1fffffff : handle & 0xffffffff;
}

}  // namespace detail
}  // namespace unigpu

// Some files define templates of these names. The unused pack `None` makes ours less specialised,
// so that theirs are chosen and no call is ambiguous.
#define UNIGPU_CHOOSING(name, Coordinate, bit)                                                     \
  template <class T, class... None>                                                                \
  __device__ T unigpu_##name(cudaTextureObject_t texture, Coordinate x, None... none) {            \
    return name<T>(unigpu::detail::texture_marked<bit>(texture), x, none...);                      \
  }                                                                                                \
  template <class T, class... None>                                                                \
  __device__ void unigpu_##name(T* out, cudaTextureObject_t texture, Coordinate x, None... none) { \
    name(out, unigpu::detail::texture_marked<bit>(texture), x, none...);                           \
  }
UNIGPU_CHOOSING(tex1D, float, 61)
UNIGPU_CHOOSING(tex1Dfetch, int, 62)
#undef UNIGPU_CHOOSING

#define tex1D unigpu_tex1D
#define tex1Dfetch unigpu_tex1Dfetch
