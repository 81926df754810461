// The class behind cupy/complex.cuh, without the global names.
#pragma once

#include <unigpu/complex/thrust.h>
