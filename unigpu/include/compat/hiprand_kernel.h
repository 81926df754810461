// Where older releases of ROCm keep this header.
#pragma once

#include <hiprand/hiprand_kernel.h>
