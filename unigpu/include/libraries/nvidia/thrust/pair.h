// thrust::pair, which is cuda::std's.
#pragma once

#include <cuda/std/utility>

namespace thrust {
using ::cuda::std::get;
using ::cuda::std::make_pair;
using ::cuda::std::pair;
using ::cuda::std::tuple_element;
using ::cuda::std::tuple_size;
}  // namespace thrust
