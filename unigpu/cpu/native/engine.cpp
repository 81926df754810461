// The one translation unit of the engine: what kernels call, and then what Python calls.
#include "hooks.hpp"

#include "api/checking.hpp"
#include "api/devices.hpp"
#include "api/memory.hpp"
#include "api/modules.hpp"
#include "api/streams.hpp"
