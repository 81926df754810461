#pragma once

#include <hipcub/hipcub_version.hpp>
#include <unigpu/cub/operators.h>
