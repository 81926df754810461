// The parts of `std` that CuPy makes up for under NVRTC.
#pragma once

#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>
