#pragma once

#include <cub/version.cuh>
#include <unigpu/cub/traits.h>
#include <unigpu/cub/types.h>
