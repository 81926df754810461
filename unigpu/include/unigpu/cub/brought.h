// What the vendors' umbrella headers bring with them, and real files therefore do not include.
#pragma once

#include <cfloat>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <cuda_fp16.h>
