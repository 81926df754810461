// One source for our library and for the real ones. It writes down every answer that it gets.
#if defined(AS_CUDA_STD)
#include <cuda/std/algorithm>
#include <cuda/std/array>
#include <cuda/std/bit>
#include <cuda/std/functional>
#include <cuda/std/iterator>
#include <cuda/std/limits>
#include <cuda/std/numeric>
#include <cuda/std/tuple>
#include <cuda/std/type_traits>
#include <cuda/std/utility>
namespace lib = cuda::std;
#else
#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <iterator>
#include <limits>
#include <numeric>
#include <tuple>
#include <type_traits>
#include <utility>
namespace lib = std;
#endif

// Each answer takes 64 bits. Floats keep theirs.
struct Answers {
  unsigned long long* next;

  template <class Type>
  __device__ void add(Type value) {
    *next = 0;
    memcpy(next++, &value, sizeof(value));
  }
  template <class... Types>
  __device__ void operator()(Types... values) {
    (add(values), ...);
  }
};

#include "traits.h"
#include "algorithms.h"
#include "containers.h"

// A row of `cases` has a length, a place within it, and 32 numbers. out[0] counts the answers.
extern "C" __global__ void answers(unsigned long long* out, const int* cases, int rows) {
  Answers put{out + 1};
  traits(put, Types(), Operands());
  for (const int* row = cases; row != cases + 34 * rows; row += 34) {
    algorithms(put, row + 2, row[0], row[1]);
    containers(put, row[2], row[3], row[4]);
    unsigned long long word = (0x9e3779b97f4a7c15ull * row[0] >> 2 * row[1]) - (row[2] == 1);
    bits(put, word, 9 * row[1] - 70), bits(put, unsigned(word), row[0] - 9),
        bits(put, (unsigned char)word, row[1] - 9);
  }
  out[0] = put.next - out - 1;
}
