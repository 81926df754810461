// Device code gets all of this from <hip/hip_runtime.h>.
#pragma once

#include <hip/hip_runtime.h>
