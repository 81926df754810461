// The device API is always there. This adds the parts of the C library that nvcc brings with it.
#pragma once

#include <cuda_runtime_api.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
