#pragma once

#include <hipcub/hipcub_version.hpp>
#include <unigpu/cub/traits.h>
#include <unigpu/cub/types.h>
