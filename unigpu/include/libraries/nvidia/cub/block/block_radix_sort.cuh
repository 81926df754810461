#pragma once

#include <cub/version.cuh>
#include <unigpu/cub/block_radix_sort.h>
