// thrust::swap. NVRTC refuses NVIDIA's header, which also has swap_ranges for the host.
#pragma once

// These bring their own overloads of swap. The general one would lose a value when it swapped
// tuples of references.
#include <cuda/std/tuple>
#include <cuda/std/utility>

namespace thrust {
using ::cuda::std::swap;
}
