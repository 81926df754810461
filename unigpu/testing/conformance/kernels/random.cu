// Kernels for test_device_random.py.
#include <curand_kernel.h>
#include <hiprand/hiprand_kernel.h>

static_assert(sizeof(curandState) == 48 && alignof(curandState) == 8);
static_assert(sizeof(curandStatePhilox4_32_10_t) == 64 &&
              alignof(curandStatePhilox4_32_10_t) == 16);

// In the order of CALLS in the test.
enum Call {
  skip,
  skip_sequence,
  skip_subsequence,
  word,
  uniform,
  uniform_double,
  normal,
  normal2,
  log_normal,
  log_normal2,
  normal_double,
  normal2_double,
  log_normal_double,
  log_normal2_double,
  word4,
  uniform4,
  uniform2_double,
  uniform4_double,
  normal4,
  log_normal4,
  normal4_double,
  log_normal4_double,
};

struct Start {
  unsigned long long seed, subsequence, offset;
};
struct Step {
  unsigned long long call, count;
  double mean, deviation;
};

template <class Pair>
__device__ void put2(double* out, Pair pair) {
  out[0] = pair.x;
  out[1] = pair.y;
}
template <class Four>
__device__ void put4(double* out, Four four) {
  put2(out, four);
  out[2] = four.z;
  out[3] = four.w;
}

// Each of hipRAND's names calls cuRAND's, so these test both.
template <class State>
__device__ void take_step(Step step, State* state, double* out) {
  double mean = step.mean, deviation = step.deviation;
  switch (step.call) {
    case skip:
      return skipahead(step.count, state);
    case skip_sequence:
      return skipahead_sequence(step.count, state);
    case skip_subsequence:
      return skipahead_subsequence(step.count, state);
    case word:
      *out = hiprand(state);
      return;
    case uniform:
      *out = hiprand_uniform(state);
      return;
    case uniform_double:
      *out = hiprand_uniform_double(state);
      return;
    case normal:
      *out = hiprand_normal(state);
      return;
    case normal2:
      return put2(out, hiprand_normal2(state));
    case log_normal:
      *out = hiprand_log_normal(state, mean, deviation);
      return;
    case log_normal2:
      return put2(out, hiprand_log_normal2(state, mean, deviation));
    case normal_double:
      *out = hiprand_normal_double(state);
      return;
    case normal2_double:
      return put2(out, hiprand_normal2_double(state));
    case log_normal_double:
      *out = hiprand_log_normal_double(state, mean, deviation);
      return;
    case log_normal2_double:
      return put2(out, hiprand_log_normal2_double(state, mean, deviation));
  }
  if constexpr (sizeof(State) == sizeof(hiprandStatePhilox4_32_10_t)) {
    switch (step.call) {
      case word4:
        return put4(out, hiprand4(state));
      case uniform4:
        return put4(out, hiprand_uniform4(state));
      case uniform2_double:
        return put2(out, hiprand_uniform2_double(state));
      case uniform4_double:
        return put4(out, hiprand_uniform4_double(state));
      case normal4:
        return put4(out, hiprand_normal4(state));
      case log_normal4:
        return put4(out, hiprand_log_normal4(state, mean, deviation));
      case normal4_double:
        return put4(out, hiprand_normal4_double(state));
      case log_normal4_double:
        return put4(out, hiprand_log_normal4_double(state, mean, deviation));
    }
  }
}

// Each thread takes `length` steps of its own, and has four places in `out` for each. With no
// `starts` it goes on from the state that it is given.
template <class State>
__global__ void walk(const Start* starts, State* states, const Step* steps, int length,
                     double* out) {
  int id = threadIdx.x;
  if (starts) hiprand_init(starts[id].seed, starts[id].subsequence, starts[id].offset, states + id);
  State state = states[id];
  for (int i = id * length; i < (id + 1) * length; ++i) take_step(steps[i], &state, out + 4 * i);
  states[id] = state;
}

template <class State>
__device__ void put_first_numbers(double* out) {
  State state;
  curand_init(1234, threadIdx.x, 0, &state);
  out[0] = curand(&state);
  out[1] = curand(&state);
  out[2] = curand_uniform(&state);
}
__global__ void first_numbers(double* out) {
  put_first_numbers<curandState>(out);
  put_first_numbers<curandStatePhilox4_32_10_t>(out + 3);
}

// Each thread starts at its own offset in one sequence, and skips ahead once.
template <class State, class Word, class... Constant>
__device__ void quasi_walk(Word* vectors, Word* words, double* reals, Constant... constant) {
  State state;
  curand_init(vectors, constant..., words[2 * threadIdx.x], &state);
  words[2 * threadIdx.x] = curand(&state);
  skipahead(words[2 * threadIdx.x + 1], &state);
  words[2 * threadIdx.x + 1] = curand(&state);
  reals += 6 * threadIdx.x;
  *reals++ = curand_uniform(&state);
  *reals++ = curand_uniform_double(&state);
  *reals++ = curand_normal(&state);
  *reals++ = curand_normal_double(&state);
  *reals++ = curand_log_normal(&state, 1, 0.5);
  *reals++ = curand_log_normal_double(&state, 1, 0.5);
}

#define SOBOL(bits, Word)                                                                 \
  __global__ void sobol##bits(Word* vectors, Word constant, Word* words, double* reals) { \
    if (constant) {                                                                       \
      quasi_walk<curandStateScrambledSobol##bits##_t>(vectors, words, reals, constant);   \
    } else {                                                                              \
      quasi_walk<curandStateSobol##bits##_t>(vectors, words, reals);                      \
    }                                                                                     \
  }
SOBOL(32, unsigned)
SOBOL(64, unsigned long long)
