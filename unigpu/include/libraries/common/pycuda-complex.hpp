// PyCUDA's complex numbers, which follow the standard's.
#pragma once

#include <unigpu/complex/storage.h>

namespace pycuda {
#define UNIGPU_COMPLEX_IS_ALIGNED false
#define UNIGPU_COMPLEX_IS_STANDARD true
#include <unigpu/complex/interface.h>
}  // namespace pycuda
