// Thrust's complex numbers. NVRTC refuses NVIDIA's header, which needs the host's streams.
#pragma once

#include <unigpu/complex/thrust.h>

#include <complex>
