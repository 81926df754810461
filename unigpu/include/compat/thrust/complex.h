// Thrust's complex numbers. NVRTC refuses NVIDIA's header, which needs the host's streams, so this
// must come first even if the toolkit's folder is among the user's.
#pragma once

// On cuda, CuPy's own folder gives its own cupy/complex.cuh, which defines this class too.
#if defined(UNIGPU_CUDA) && __has_include(<cupy/complex/complex.h>)
#include <cupy/complex/complex.h>
#else
#include <unigpu/complex/thrust.h>

#include <complex>
#endif
