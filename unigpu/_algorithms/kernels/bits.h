// Elements as raw words, so that any type moves at the widest access that its address allows.
#pragma once

#define UNIGPU_DETAIL_INLINE __device__ __forceinline__
#define UNIGPU_DETAIL_APART __device__ __attribute__((noinline))

// Initialises a variable that only some iterations of a loop load. Otherwise Clang keeps its value
// from the iteration before, and waits for all loads under way before it overwrites that.
#ifdef UNIGPU_HIP
#define UNIGPU_DETAIL_UNSET = {}
#else
#define UNIGPU_DETAIL_UNSET
#endif

namespace unigpu::detail::reduction {

// A GPU's compiler takes minutes to spread elements of kilobytes over registers. So large ones are
// moved by loops, and passed to functions that are not inlined.
template <class T>
#ifdef UNIGPU_CPU
constexpr bool kIsLarge = false;
#else
constexpr bool kIsLarge = sizeof(T) > 256;
#endif

constexpr int kPackBytes = 16;  // the widest access of one GPU thread

// AMD's compiler waits for loads wherever a branch that was not taken might have begun one. So that
// several are under way at once, the usual case there gets a path of its own with no branches.
#ifdef UNIGPU_HIP
constexpr bool kLoadsNeedStraightPath = true;
#else
constexpr bool kLoadsNeedStraightPath = false;
#endif

// A number as a type, for a lambda that needs it at compile time.
template <int N>
struct Count {
  static constexpr int value = N;
};

template <class A, class B>
constexpr bool kSame = is_one_of<A, B>::value;

template <int Size>
using Word = conditional_t<
    Size == 1, uint8_t,
    conditional_t<Size == 2, uint16_t, conditional_t<Size == 4, uint32_t, unsigned long long>>>;

template <class T>
__host__ __device__ constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}
template <class T>
__host__ __device__ constexpr T larger(T a, T b) {
  return a < b ? b : a;
}
__host__ __device__ constexpr int lowest_bit(int n) { return n & -n; }
__host__ __device__ constexpr bool is_power_of_two(int n) { return n == lowest_bit(n); }

template <int Size, int Alignment>
struct alignas(Alignment) Bits {
  static constexpr int kWordBytes = smaller(Alignment, 4);
  Word<kWordBytes> words[Size / kWordBytes];
};

template <int Size, int Alignment>
struct Storage {
  using type = Bits<Size, Alignment>;
};
#ifdef UNIGPU_HIP
// Clang copies a struct by `memcpy`, and then takes it apart as soon as it is loaded or leaves it
// in scratch memory. A vector stays in one piece, so that its load need not be waited for.
template <>
struct Storage<8, 8> {
  using type = uint32_t __attribute__((ext_vector_type(2)));
};
template <>
struct Storage<16, 16> {
  using type = uint32_t __attribute__((ext_vector_type(4)));
};
#endif

// `Lanes` consecutive elements, at an address that is as aligned as their size, up to `Alignment`.
template <class T, int Lanes, int Alignment>
using Stored =
    typename Storage<sizeof(T) * Lanes, smaller(lowest_bit(sizeof(T) * Lanes), Alignment)>::type;

template <class T, int Lanes>
struct Pack {
  T lanes[Lanes];
};

// Packs whose loads are under way together. LLVM 21 would make a bare array of them one long
// vector, and wait for each load in turn to copy it into that vector.
template <class T, int Count>
struct InFlight {
  T packs[Count];
};

// A compiler must be told that an address is not in shared memory. Otherwise it uses slower
// instructions, which on AMD can be waited for only all at once.
template <class T = char>
UNIGPU_DETAIL_INLINE T* global_pointer(uint64_t address) {
#ifdef UNIGPU_HIP
  return (T*)reinterpret_cast<__attribute__((address_space(1))) T*>(address);
#else
  return reinterpret_cast<T*>(address);
#endif
}

// The same for a pointer that was kept across branches, where the compiler loses track of it.
UNIGPU_DETAIL_INLINE char* global_pointer(const char* address) {
#ifdef UNIGPU_HIP
  return global_pointer(reinterpret_cast<uint64_t>(address));
#else
#ifdef UNIGPU_CUDA
  __builtin_assume(__isGlobal(address));  // With __cvta_global_to_generic, NVRTC 13.0 can hang.
#endif
  return const_cast<char*>(address);
#endif
}

// The elements of a pack that was loaded earlier.
template <class T, int Lanes, class Loaded>
UNIGPU_DETAIL_INLINE Pack<T, Lanes> unpack(const Loaded& loaded) {
#ifdef UNIGPU_HIP
  if constexpr (!__is_class(Loaded) && sizeof(T) < 4) {
    // The compiler would separate narrow elements at the load, and so wait for it there.
    Loaded opaque = loaded;
    asm("" : "+v"(opaque));
    return bit_cast<Pack<T, Lanes>>(opaque);
  }
#endif
  return bit_cast<Pack<T, Lanes>>(loaded);
}

template <class T>
UNIGPU_DETAIL_INLINE T& at(const char* address) {
  return *reinterpret_cast<T*>(const_cast<char*>(address));
}

template <class T, int Alignment>
UNIGPU_DETAIL_APART void copy_large(void* to, const void* from) {
  using W = Word<smaller(smaller(int(alignof(T)), Alignment), 8)>;
#pragma unroll 1
  for (size_t i = 0; i < sizeof(T) / sizeof(W); ++i)
    static_cast<W*>(to)[i] = static_cast<const W*>(from)[i];
}

// A host takes any alignment, and its compiler vectorises a memcpy but not a struct of words.
template <class T, int Alignment>
UNIGPU_DETAIL_INLINE T load_small(const char* address) {
#ifdef UNIGPU_CPU
  T value;
  copy_bytes<sizeof(T)>(&value, address);
  return value;
#else
#ifdef UNIGPU_HIP
  if constexpr (sizeof(T) > kPackBytes && alignof(Stored<T, 1, Alignment>) == kPackBytes) {
    using Part = Stored<char, kPackBytes, kPackBytes>;
    Part parts[sizeof(T) / kPackBytes];
#pragma unroll
    for (size_t i = 0; i < sizeof(T) / kPackBytes; ++i)
      parts[i] = at<Part>(address + i * kPackBytes);
    return bit_cast<T>(parts);
  }
#endif
  const auto stored = at<Stored<T, 1, Alignment>>(address);
  return bit_cast<T>(stored);
#endif
}

template <class T, int Alignment>
UNIGPU_DETAIL_INLINE T load(const char* address) {
  if constexpr (kIsLarge<T>) {
    T value;
    copy_large<T, Alignment>(&value, address);
    return value;
  } else {
    return load_small<T, Alignment>(address);
  }
}

template <int Alignment, class T>
UNIGPU_DETAIL_INLINE void store(char* address, const T& value) {
#ifdef UNIGPU_CPU
  copy_bytes<sizeof(T)>(address, &value);
#else
  if constexpr (kIsLarge<T>) {
    copy_large<T, Alignment>(address, &value);
  } else {
    at<Stored<T, 1, Alignment>>(address) = bit_cast<Stored<T, 1, Alignment>>(value);
  }
#endif
}

template <class T>
UNIGPU_DETAIL_INLINE bool same_bits(const T& a, const T& b) {
  using Words = Stored<T, 1, 4>;
  const Words left = bit_cast<Words>(a), right = bit_cast<Words>(b);
  bool same = true;
  for (int i = 0; i < int(sizeof(T)) / Words::kWordBytes; ++i) {
    same &= left.words[i] == right.words[i];
  }
  return same;
}

// How far `address` lies past a multiple of `boundary`, which is a power of two.
UNIGPU_DETAIL_INLINE int misalignment(const char* address, int boundary) {
  return int(reinterpret_cast<uint64_t>(address)) & (boundary - 1);
}

UNIGPU_DETAIL_INLINE int bytes_until(const char* address, int boundary) {
  return -misalignment(address, boundary) & (boundary - 1);
}

// Divides `index` by `extent` and returns the remainder. GPUs divide 32 bits several times faster.
UNIGPU_DETAIL_INLINE int64_t split_off(int64_t& index, int64_t extent) {
  const int64_t quotient = (index | extent) >> 32 ? int64_t(uint64_t(index) / uint64_t(extent))
                                                  : int64_t(uint32_t(index) / uint32_t(extent));
  const int64_t remainder = index - quotient * extent;
  index = quotient;
  return remainder;
}

UNIGPU_DETAIL_INLINE int64_t divide_up(int64_t count, int64_t step) {
  return int64_t(uint64_t(count + step - 1) / uint64_t(step));
}

}  // namespace unigpu::detail::reduction
