// CUB at warp and block level. NVIDIA's header of this name has host code too, and refuses NVRTC.
// Those below are NVIDIA's on cuda if they are installed, and else unigpu's.
#pragma once

#include <unigpu/cub/brought.h>

#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/thread/thread_operators.cuh>
#include <cub/util_ptx.cuh>
#include <cub/util_type.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#if !defined(UNIGPU_OWN_CUB)
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/thread/thread_load.cuh>
#include <cub/thread/thread_store.cuh>
#include <cub/warp/warp_exchange.cuh>
#include <cub/warp/warp_load.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_store.cuh>
#elif __has_include(<cuda/functional>)
// NVIDIA's CUB includes this, and source for CUB 3 uses cuda::maximum and its like as operators.
#include <cuda/functional>
#endif
