// One kernel for each primitive whose mistakes only real AMD hardware would show: memory order,
// scope, and the registers that hold indices. It builds with AMD's header and with ours.
#define KERNEL(name, T, ...) \
  extern "C" __global__ void name(T* p, T value) { __VA_ARGS__; }

KERNEL(thread_index, unsigned, p[threadIdx.x] = threadIdx.y * value + threadIdx.z)
KERNEL(block_index, unsigned, p[blockIdx.x] = blockIdx.y * value + blockIdx.z)
KERNEL(block_shape, unsigned, p[blockDim.x] = blockDim.y * value + blockDim.z)
KERNEL(grid_shape, unsigned, p[gridDim.x] = gridDim.y * value + gridDim.z)

KERNEL(barrier, int, p[threadIdx.x] = value; __syncthreads(); p[0] = p[value])
KERNEL(block_fence, int, p[threadIdx.x] = value; __threadfence_block(); p[0] = p[value])
KERNEL(device_fence, int, p[threadIdx.x] = value; __threadfence(); p[0] = p[value])
KERNEL(system_fence, int, p[threadIdx.x] = value; __threadfence_system(); p[0] = p[value])

KERNEL(add_int, int, p[0] = atomicAdd(p + threadIdx.x, value))
KERNEL(add_wide, unsigned long long, p[0] = atomicAdd(p + threadIdx.x, value))
KERNEL(add_float, float, p[0] = atomicAdd(p + threadIdx.x, value))
KERNEL(add_double, double, p[0] = atomicAdd(p + threadIdx.x, value))
KERNEL(add_system, int, p[0] = atomicAdd_system(p + threadIdx.x, value))
KERNEL(least, int, p[0] = atomicMin(p + threadIdx.x, value))
KERNEL(greatest, unsigned, p[0] = atomicMax(p + threadIdx.x, value))
KERNEL(bitwise_or, unsigned, p[0] = atomicOr(p + threadIdx.x, value))
KERNEL(exchange, int, p[0] = atomicExch(p + threadIdx.x, value))
KERNEL(compare_exchange, int, p[0] = atomicCAS(p + threadIdx.x, 5, value))
KERNEL(compare_exchange_system, int, p[0] = atomicCAS_system(p + threadIdx.x, 5, value))

KERNEL(square_root, float, p[0] = sqrtf(value))
KERNEL(exponential, double, p[0] = exp(value))
KERNEL(fast_sine, float, p[0] = __sinf(value))
