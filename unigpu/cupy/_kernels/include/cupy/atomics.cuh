// The atomic functions that CuPy adds to CUDA's come with unigpu's own header and with float16.
#pragma once

#include <cupy/carray.cuh>
