// hipCUB at warp and block level.
#pragma once

#include <hip/hip_fp16.h>
#include <unigpu/cub/brought.h>

#include <hipcub/block/block_adjacent_difference.hpp>
#include <hipcub/block/block_exchange.hpp>
#include <hipcub/block/block_load.hpp>
#include <hipcub/block/block_radix_sort.hpp>
#include <hipcub/block/block_reduce.hpp>
#include <hipcub/block/block_scan.hpp>
#include <hipcub/block/block_store.hpp>
#include <hipcub/thread/thread_operators.hpp>
#include <hipcub/util_ptx.hpp>
#include <hipcub/util_type.hpp>
#include <hipcub/warp/warp_reduce.hpp>
#include <hipcub/warp/warp_scan.hpp>
