// thrust::swap. NVRTC refuses NVIDIA's header, which also has swap_ranges for the host.
#pragma once

// With their overloads: the general swap would lose a value of a tuple of references.
#include <cuda/std/tuple>
#include <cuda/std/utility>

namespace thrust {
using ::cuda::std::swap;
}
