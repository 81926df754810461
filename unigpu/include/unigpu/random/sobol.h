// Sobol's quasi-random numbers, in the Gray-code order of Antonov and Saleev. The caller supplies
// the direction vectors, and the constant of a scrambled sequence.
#pragma once

#include <unigpu/random/distributions.h>

namespace unigpu {
namespace detail {
namespace rng {

// The fields are NVIDIA's: the position, the next number, and the constant.
template <class Word>
struct Sobol {
  static constexpr int bits = 8 * sizeof(Word);
  Word i, x, c;
  Word direction_vectors[bits];

  __device__ void start(const Word* vectors, Word constant, Word offset) {
    for (int bit = 0; bit < bits; ++bit) direction_vectors[bit] = vectors[bit];
    c = constant;
    go_to(offset);
  }

  __device__ void go_to(Word position) {
    i = position;
    x = c;
    for (Word gray = i ^ i >> 1; gray; gray &= gray - 1) x ^= direction_vectors[__ffsll(gray) - 1];
  }

  __device__ Word next() {
    Word number = x;
    x ^= direction_vectors[++i ? __ffsll(i) - 1 : bits - 1];
    return number;
  }
};

// A word's place in (0, 1), from as many of its first bits as cuRAND uses for a Real.
template <class Real, class Word>
__device__ __forceinline__ Real middle_of_step(Word word) {
  constexpr int kept = sizeof(Real) == 8 && sizeof(Word) == 8 ? 53 : 32;
  constexpr Real step = Real(1) / (1ull << kept);
  return Real(word >> (8 * sizeof(Word) - kept)) * step + step / 2;
}

// Box and Muller's pairs would spoil the even spread, so this inverts the distribution. The upper
// half is mirrored, where there are more digits.
template <class Real, class Word>
__device__ __forceinline__ Real quasi_normal(Word word) {
  bool is_upper = word >> (8 * sizeof(Word) - 1);
  Real normal = ::normcdfinv(middle_of_step<Real>(is_upper ? Word(~word) : word));
  return is_upper ? -normal : normal;
}

}  // namespace rng
}  // namespace detail
}  // namespace unigpu

// Templates, so that they cost little in a kernel that uses another generator.
#define UNIGPU_SOBOL(State, Word)                                     \
  typedef struct State : unigpu::detail::rng::Sobol<Word> {           \
  } State##_t;                                                        \
  template <class = void>                                             \
  __device__ Word curand(State* state) {                              \
    return state->next();                                             \
  }                                                                   \
  template <class = void>                                             \
  __device__ void skipahead(Word count, State* state) {               \
    state->go_to(state->i + count);                                   \
  }                                                                   \
  template <class Real = float>                                       \
  __device__ Real curand_uniform(State* state) {                      \
    return unigpu::detail::rng::middle_of_step<Real>(state->next());  \
  }                                                                   \
  template <class Real = double>                                      \
  __device__ Real curand_uniform_double(State* state) {               \
    /* cuRAND takes the end of the step for a 32-bit word. */         \
    return unigpu::detail::rng::middle_of_step<Real>(state->next()) + \
           (sizeof(Word) == 4 ? 0x1p-33 : 0);                         \
  }                                                                   \
  UNIGPU_SOBOL_NORMALS(State, float, )                                \
  UNIGPU_SOBOL_NORMALS(State, double, _double)
#define UNIGPU_SOBOL_NORMALS(State, Type, suffix)                                   \
  template <class Real = Type>                                                      \
  __device__ Real curand_normal##suffix(State* state) {                             \
    return unigpu::detail::rng::quasi_normal<Real>(state->next());                  \
  }                                                                                 \
  template <class Real = Type>                                                      \
  __device__ Real curand_log_normal##suffix(State* state, Type mean, Type spread) { \
    return ::exp(::fma(curand_normal##suffix<Real>(state), spread, mean));          \
  }
#define UNIGPU_SOBOLS(bits, Word)                                                          \
  typedef Word curandDirectionVectors##bits##_t[bits];                                     \
  UNIGPU_SOBOL(curandStateSobol##bits, Word)                                               \
  UNIGPU_SOBOL(curandStateScrambledSobol##bits, Word)                                      \
  template <class = void>                                                                  \
  __device__ void curand_init(Word* vectors, Word offset, curandStateSobol##bits* state) { \
    state->start(vectors, 0, offset);                                                      \
  }                                                                                        \
  template <class = void>                                                                  \
  __device__ void curand_init(Word* vectors, Word constant, Word offset,                   \
                              curandStateScrambledSobol##bits* state) {                    \
    state->start(vectors, constant, offset);                                               \
  }
UNIGPU_SOBOLS(32, unsigned)
UNIGPU_SOBOLS(64, unsigned long long)
#undef UNIGPU_SOBOL
#undef UNIGPU_SOBOL_NORMALS
#undef UNIGPU_SOBOLS
