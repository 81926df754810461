#pragma once

#include <cub/version.cuh>
#include <unigpu/cub/shuffles.h>
