// What NVRTC has built in, beyond functions of numbers, for the targets that are not NVIDIA's.
#pragma once

// CUDA source hides device code behind these, and would lose it without a word if they were unset.
// 700 is the last architecture whose fast paths need neither PTX nor tensor cores as a rule.
#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 700
#endif

#ifndef NULL
#define NULL __null
#endif

#ifdef NDEBUG
#define assert(...) static_cast<void>(0)
#else
#define assert(...)                     \
  ((__VA_ARGS__) ? static_cast<void>(0) \
                 : ::unigpu::detail::fail_assertion(#__VA_ARGS__, __FILE__, __LINE__))
#endif

constexpr int warpSize = UNIGPU_WARP_SIZE;

typedef long clock_t;
__device__ __forceinline__ clock_t clock() { return clock64(); }

__device__ __forceinline__ void* operator new(size_t, void* place) noexcept { return place; }
__device__ __forceinline__ void* operator new[](size_t, void* place) noexcept { return place; }

namespace std {

template <class T>
constexpr typename unigpu::detail::remove_reference<T>::type&& move(T&& x) noexcept {
  return static_cast<typename unigpu::detail::remove_reference<T>::type&&>(x);
}
template <class T>
constexpr T&& forward(typename unigpu::detail::remove_reference<T>::type& x) noexcept {
  return static_cast<T&&>(x);
}

// The compiler builds these itself, and expects this layout.
template <class T>
class initializer_list {
 public:
  using value_type = T;
  using reference = const T&;
  using const_reference = const T&;
  using size_type = size_t;
  using iterator = const T*;
  using const_iterator = const T*;

  constexpr initializer_list() : first_(nullptr), size_(0) {}
  constexpr size_t size() const { return size_; }
  constexpr const T* begin() const { return first_; }
  constexpr const T* end() const { return first_ + size_; }

 private:
  constexpr initializer_list(const T* first, size_t size) : first_(first), size_(size) {}
  const T* first_;
  size_t size_;
};

}  // namespace std

// Loads and stores with a hint for NVIDIA's caches. Those that bypass a cache are how some kernels
// talk between blocks, so they must reach memory each time.
#define UNIGPU_CACHED_LOAD(name)                        \
  template <class T>                                    \
  __device__ __forceinline__ T name(const T* address) { \
    return *address;                                    \
  }
#define UNIGPU_CACHED_STORE(name)                                                     \
  template <class T>                                                                  \
  __device__ __forceinline__ void name(T* address, unigpu::detail::same_t<T> value) { \
    *address = value;                                                                 \
  }
UNIGPU_CACHED_LOAD(__ldg)
UNIGPU_CACHED_LOAD(__ldca)
UNIGPU_CACHED_LOAD(__ldcs)
UNIGPU_CACHED_LOAD(__ldlu)
UNIGPU_CACHED_STORE(__stwb)
UNIGPU_CACHED_STORE(__stcs)
#undef UNIGPU_CACHED_LOAD
#undef UNIGPU_CACHED_STORE

namespace unigpu {
namespace detail {

// T as the widest words that its alignment allows.
template <class T>
struct Pieces {
  struct Aligned {
    char bytes[alignof(T) < 8 ? alignof(T) : 8];
  };
  using Piece = bits_t<Aligned>;
  static constexpr int count = sizeof(T) / sizeof(Piece);
  Piece at[count];
};

}  // namespace detail
}  // namespace unigpu

template <class T>
__device__ __forceinline__ T __ldcv(const T* address) {
  using namespace unigpu::detail;
  using Pieces = unigpu::detail::Pieces<T>;
  Pieces pieces;
  auto from = reinterpret_cast<const typename Pieces::Piece*>(address);
  for (int i = 0; i < Pieces::count; ++i) pieces.at[i] = atomic_load<Scope::system>(from + i);
#if defined(UNIGPU_CPU)
  unigpu::detail::cpu::spin_rarely();
#endif
  return unigpu::detail::bit_cast<T>(pieces);
}
template <class T>
__device__ __forceinline__ T __ldcg(const T* address) {
  return __ldcv(address);
}
template <class T>
__device__ __forceinline__ void __stwt(T* address, unigpu::detail::same_t<T> value) {
  using namespace unigpu::detail;
  using Pieces = unigpu::detail::Pieces<T>;
  Pieces pieces = unigpu::detail::bit_cast<Pieces>(value);
  auto to = reinterpret_cast<typename Pieces::Piece*>(address);
  for (int i = 0; i < Pieces::count; ++i) atomic_store<Scope::system>(to + i, pieces.at[i]);
}
template <class T>
__device__ __forceinline__ void __stcg(T* address, unigpu::detail::same_t<T> value) {
  __stwt(address, value);
}
