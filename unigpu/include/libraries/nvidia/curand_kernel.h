// cuRAND's device API for the generators XORWOW, Philox4_32_10 and Sobol. The states have NVIDIA's
// layout, and the integers and uniform numbers have NVIDIA's bits.
#pragma once

// Source files count on these, since NVIDIA's header includes them.
#include <cuda_runtime.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <unigpu/random/xorwow.h>
#include <unigpu/random/philox.h>
#include <unigpu/random/distributions.h>
#include <unigpu/random/sobol.h>
#include <unigpu/random/unsupported.h>
