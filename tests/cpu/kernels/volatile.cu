// Kernels whose threads talk through volatile data.

// The warp-synchronous tail of older reductions, which has no barrier.
__global__ void lockstep_sum(const int* in, int* out) {
  __shared__ int tile[64];
  const int lane = threadIdx.x;
  tile[lane] = in[blockIdx.x * 64 + lane];
  __syncthreads();
  volatile int* sums = tile;
  if (lane < 32) {
    for (int step = 32; step > 0; step /= 2) sums[lane] += sums[lane + step];
  }
  if (lane == 0) out[blockIdx.x] = sums[0];
}

// Each thread waits for the one after it.
__global__ void count_down(int* out) {
  __shared__ volatile int turn;
  const int rank = threadIdx.y * blockDim.x + threadIdx.x;
  if (rank == 0) turn = blockDim.x * blockDim.y - 1;
  __syncthreads();
  while (turn != rank) {
  }
  out[threadIdx.y * blockDim.x + threadIdx.x] = turn;
  turn = rank - 1;
}

__global__ void bare_latch(int* gate, int index) {
  volatile int* flags = gate;
  flags[1 + index] = 1;
  while (flags[0] == 0) {
  }
}
