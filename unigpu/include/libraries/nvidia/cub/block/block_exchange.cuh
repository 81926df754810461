#pragma once

#include <cub/version.cuh>
#include <unigpu/cub/block_exchange.h>
