// thrust::complex, which is CuPy's class too. It is left unset by default, and aligned like float2.
#pragma once

#include <unigpu/complex/storage.h>

#include <cmath>
#include <type_traits>

namespace thrust {
#define UNIGPU_COMPLEX_IS_ALIGNED true
#define UNIGPU_COMPLEX_IS_STANDARD false
#include <unigpu/complex/interface.h>
}  // namespace thrust
