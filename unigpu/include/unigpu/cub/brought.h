// The headers that the vendors' cub.cuh and hipcub.hpp include. Real files rely on that, and do not
// include them themselves.
#pragma once

#include <cfloat>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <cuda_fp16.h>
