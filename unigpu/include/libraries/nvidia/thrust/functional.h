// Thrust's functors. Most are cuda::std's.
#pragma once

#include <cuda/functional>

namespace thrust {

using ::cuda::maximum;
using ::cuda::minimum;
using ::cuda::std::bit_and;
using ::cuda::std::bit_or;
using ::cuda::std::bit_xor;
using ::cuda::std::divides;
using ::cuda::std::equal_to;
using ::cuda::std::greater;
using ::cuda::std::greater_equal;
using ::cuda::std::less;
using ::cuda::std::less_equal;
using ::cuda::std::logical_and;
using ::cuda::std::logical_not;
using ::cuda::std::logical_or;
using ::cuda::std::minus;
using ::cuda::std::modulus;
using ::cuda::std::multiplies;
using ::cuda::std::negate;
using ::cuda::std::not_equal_to;
using ::cuda::std::not_fn;
using ::cuda::std::plus;

template <class Type = void>
struct square {
  constexpr Type operator()(const Type& x) const { return x * x; }
};
template <>
struct square<void> {
  template <class Type>
  constexpr auto operator()(const Type& x) const {
    return x * x;
  }
};

#define UNIGPU_PROJECTION(name, chosen)                                                          \
  template <class First = void, class Second = void>                                             \
  struct name {                                                                                  \
    constexpr const auto& operator()([[maybe_unused]] const First& a,                            \
                                     [[maybe_unused]] const Second& b) const {                   \
      return chosen;                                                                             \
    }                                                                                            \
  };                                                                                             \
  template <>                                                                                    \
  struct name<void, void> {                                                                      \
    template <class First, class Second>                                                         \
    constexpr auto&& operator()([[maybe_unused]] First&& a, [[maybe_unused]] Second&& b) const { \
      return static_cast<decltype(chosen)>(chosen);                                              \
    }                                                                                            \
  };
UNIGPU_PROJECTION(project1st, a)
UNIGPU_PROJECTION(project2nd, b)
#undef UNIGPU_PROJECTION

}  // namespace thrust
