// The operators that reductions and scans take.
#pragma once

#include <unigpu/cub/legacy.h>
#include <unigpu/cub/types.h>

namespace unigpu {
namespace cub_api {

using namespace cub_legacy;

// Of equal values, the one with the lower key wins.
#define UNIGPU_OPERATOR(Name, beats)                                                  \
  struct Name {                                                                       \
    template <class Key, class Value>                                                 \
    __host__ __device__ __forceinline__ KeyValuePair<Key, Value> operator()(          \
        const KeyValuePair<Key, Value>& a, const KeyValuePair<Key, Value>& b) const { \
      return b.value beats a.value || (b.value == a.value && b.key < a.key) ? b : a;  \
    }                                                                                 \
  };
UNIGPU_OPERATOR(ArgMax, >)
UNIGPU_OPERATOR(ArgMin, <)
#undef UNIGPU_OPERATOR

}  // namespace cub_api
}  // namespace unigpu
