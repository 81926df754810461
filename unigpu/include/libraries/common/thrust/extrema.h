// thrust::min and max. NVRTC refuses NVIDIA's header, which also has algorithms for the host.
#pragma once

#include <unigpu/std/min_max.h>

namespace thrust {
using ::std::max;
using ::std::min;
}  // namespace thrust
