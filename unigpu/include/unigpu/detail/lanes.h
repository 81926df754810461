// Sets of lanes, and the guards that keep 32-bit ones out of a module with 64 lanes.
#pragma once

namespace unigpu {
namespace detail {

constexpr mask_t full_mask = ~mask_t(0);

// A mask of `count` lanes from lane 0 up.
__device__ __forceinline__ mask_t low_lanes(unsigned count) {
  return count < UNIGPU_WARP_SIZE ? (mask_t(1) << count) - 1 : ~mask_t(0);
}

// The compiler layer looks for the start of this message, and then gives the module 32-lane warps.
template <class Mask>
__device__ __forceinline__ void require_whole_mask() {
  static_assert(sizeof(Mask) >= sizeof(mask_t),
                "unigpu: 32-bit warp mask in a module with 64 lanes; compile with warp_size=32, "
                "or use a 64-bit mask such as ~0ull");
}

template <class Mask>
__device__ __forceinline__ mask_t checked_mask(Mask mask) {
  require_whole_mask<Mask>();
  return mask_t(mask);
}

#if UNIGPU_WARP_SIZE == 64
// A set of lanes as a warp function returns it. It acts as an unsigned long long, but does not
// narrow unasked: `unsigned votes = __ballot(p)` would lose half of the votes.
class Lanes {
 public:
  Lanes() = default;
  __device__ __forceinline__ explicit Lanes(mask_t bits) : bits_(bits) {}

  template <class T, class = enable_if_t<is_number<T>::value>>
  __device__ __forceinline__ operator T() const {
    require_whole_mask<conditional_t<is_one_of<T, bool, float>::value, mask_t, T>>();
    return T(bits_);
  }
  __device__ __forceinline__ explicit operator unsigned() const { return unsigned(bits_); }
  __device__ __forceinline__ explicit operator int() const { return int(bits_); }

  __device__ __forceinline__ mask_t operator~() const { return ~bits_; }
  __device__ __forceinline__ mask_t operator-() const { return -bits_; }

#define UNIGPU_LANES_ASSIGNMENT(op)                             \
  __device__ __forceinline__ Lanes& operator op(mask_t other) { \
    bits_ op other;                                             \
    return *this;                                               \
  }
  UNIGPU_LANES_ASSIGNMENT(=)
  UNIGPU_LANES_ASSIGNMENT(&=)
  UNIGPU_LANES_ASSIGNMENT(|=)
  UNIGPU_LANES_ASSIGNMENT(^=)
  UNIGPU_LANES_ASSIGNMENT(<<=)
  UNIGPU_LANES_ASSIGNMENT(>>=)
#undef UNIGPU_LANES_ASSIGNMENT

 private:
  mask_t bits_;
};

template <class A, class B, class Result>
using if_lanes_t = enable_if_t<is_one_of<Lanes, A, B>::value, Result>;

#define UNIGPU_LANES_OPERATOR(Result, op)                                     \
  template <class A, class B>                                                 \
  __device__ __forceinline__ if_lanes_t<A, B, Result> operator op(A a, B b) { \
    return mask_t(a) op mask_t(b);                                            \
  }
UNIGPU_LANES_OPERATOR(mask_t, &)
UNIGPU_LANES_OPERATOR(mask_t, |)
UNIGPU_LANES_OPERATOR(mask_t, ^)
UNIGPU_LANES_OPERATOR(mask_t, +)
UNIGPU_LANES_OPERATOR(mask_t, -)
UNIGPU_LANES_OPERATOR(mask_t, <<)
UNIGPU_LANES_OPERATOR(mask_t, >>)
UNIGPU_LANES_OPERATOR(bool, ==)
UNIGPU_LANES_OPERATOR(bool, !=)
UNIGPU_LANES_OPERATOR(bool, <)
UNIGPU_LANES_OPERATOR(bool, >)
#undef UNIGPU_LANES_OPERATOR

#define UNIGPU_LANES_UPDATE(op)                                       \
  template <class T>                                                  \
  __device__ __forceinline__ T& operator op(T& target, Lanes lanes) { \
    require_whole_mask<T>();                                          \
    return target op mask_t(lanes);                                   \
  }
UNIGPU_LANES_UPDATE(&=)
UNIGPU_LANES_UPDATE(|=)
UNIGPU_LANES_UPDATE(^=)
#undef UNIGPU_LANES_UPDATE
#else
using Lanes = mask_t;
#endif

// What a function returns that was given a `Mask`. HIP's sets of lanes have 64 bits on any warp.
template <class Mask>
using lanes_t = conditional_t<UNIGPU_WARP_SIZE == 32 && sizeof(Mask) == 8, uint64_t, Lanes>;

}  // namespace detail
}  // namespace unigpu
