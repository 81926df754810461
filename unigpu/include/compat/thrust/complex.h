// Thrust's complex numbers. NVRTC refuses NVIDIA's header, which needs the host's streams, so this
// must come first even if the toolkit's folder is among the user's.
#pragma once

#include <unigpu/complex/thrust.h>

#include <complex>
