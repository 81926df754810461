// One of CuPy's 16-bit floats, which compute in float. There is no include guard: float16.cuh and
// bfloat16.cuh each include it after they define
//
//   UNIGPU_CLASS, UNIGPU_STORAGE   CuPy's name for the type, and the vendor's;
//   UNIGPU_TRAIT                   the trait by which a launch knows the type's dtype.

class UNIGPU_CLASS {
 public:
  UNIGPU_CLASS() = default;
  __device__ UNIGPU_CLASS(float value) : value_(value) {}
  __device__ explicit UNIGPU_CLASS(double value) : value_(value) {}
  __device__ explicit UNIGPU_CLASS(const UNIGPU_STORAGE& value) : value_(value) {}
  template <class Other, class = decltype(float(*static_cast<const Other*>(nullptr)))>
  __device__ explicit UNIGPU_CLASS(const Other& value) : value_(float(value)) {}

  __device__ operator float() const { return float(value_); }

  template <class Other>
  __device__ UNIGPU_CLASS& operator=(const Other& value) {
    return *this = UNIGPU_CLASS(value);
  }

#define UNIGPU_UPDATE(symbol)                                         \
  template <class Other>                                              \
  __device__ UNIGPU_CLASS& operator symbol## = (const Other& other) { \
    return *this = float(*this) symbol other;                         \
  }
  UNIGPU_UPDATE(+)
  UNIGPU_UPDATE(-)
  UNIGPU_UPDATE(*)
  UNIGPU_UPDATE(/)
#undef UNIGPU_UPDATE

  __device__ unsigned short to_bits() const {
    return unigpu::detail::bit_cast<unsigned short>(value_);
  }
  __device__ static UNIGPU_CLASS from_bits(unsigned short bits) {
    return UNIGPU_CLASS(unigpu::detail::bit_cast<UNIGPU_STORAGE>(bits));
  }

  __device__ int iszero() const { return float(*this) == 0; }
  __device__ int isnan() const { return ::isnan(float(*this)); }
  __device__ int isinf() const { return ::isinf(float(*this)); }
  __device__ int isfinite() const { return ::isfinite(float(*this)); }
  __device__ int signbit() const { return to_bits() >> 15; }

 private:
  UNIGPU_STORAGE value_;
};

template <>
struct unigpu::detail::UNIGPU_TRAIT<UNIGPU_CLASS> : unigpu::detail::flag<true> {};

#define UNIGPU_TEST(name) \
  __device__ inline int name(UNIGPU_CLASS value) { return value.name(); }
UNIGPU_TEST(iszero)
UNIGPU_TEST(isnan)
UNIGPU_TEST(isinf)
UNIGPU_TEST(isfinite)
UNIGPU_TEST(signbit)
#undef UNIGPU_TEST

#define UNIGPU_OF_TWO(name, of_floats)                                           \
  __device__ inline UNIGPU_CLASS name(UNIGPU_CLASS first, UNIGPU_CLASS second) { \
    return of_floats(first, second);                                             \
  }
UNIGPU_OF_TWO(min, fminf)
UNIGPU_OF_TWO(max, fmaxf)
UNIGPU_OF_TWO(fmin, fminf)
UNIGPU_OF_TWO(fmax, fmaxf)
UNIGPU_OF_TWO(copysign, copysignf)
#undef UNIGPU_OF_TWO

__device__ inline UNIGPU_CLASS nextafter(UNIGPU_CLASS from, UNIGPU_CLASS to) {
  if (from.isnan() || to.isnan() || from == to) return from.isnan() ? from : to;
  if (from.iszero()) return UNIGPU_CLASS::from_bits(to.signbit() << 15 | 1);
  bool grows = (to > from) != bool(from.signbit());
  return UNIGPU_CLASS::from_bits(from.to_bits() + (grows ? 1 : -1));
}

// A template, so that a source's own function wins over it.
template <class = void>
__device__ UNIGPU_CLASS atomicAdd(UNIGPU_CLASS* address, UNIGPU_CLASS value) {
  using namespace unigpu::detail;
  return atomic_by_swapping<Add, Scope::device>(address, value);
}

#undef UNIGPU_CLASS
#undef UNIGPU_STORAGE
#undef UNIGPU_TRAIT
