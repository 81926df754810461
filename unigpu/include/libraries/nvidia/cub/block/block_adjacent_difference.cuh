#pragma once

#include <cub/version.cuh>
#include <unigpu/cub/block_adjacent_difference.h>
