#pragma once

#include <cub/version.cuh>
#include <unigpu/cub/warp_reduce.h>
