// Kernels whose results depend on how a wavefront runs.

__global__ void sum_assuming_32_lanes(const int* x, int* total) {
  int value = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (int distance = 16; distance; distance /= 2) value += __shfl_down(value, distance);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, value);
}

__global__ void sum_of_any_width(const int* x, int* total) {
  int value = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (int distance = warpSize / 2; distance; distance /= 2) value += __shfl_down(value, distance);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, value);
}

__device__ __attribute__((noinline)) int count_active() { return __popcll(__ballot(1)); }

// Each lane counts its company in a branch, in the turns of an uneven loop, and after both.
__global__ void diverge(const int* turns, int* counts) {
  int lane = threadIdx.x;
  int* mine = counts + 3 * lane;
  if (lane % 4 == 0) mine[0] = count_active();
  for (int turn = 0; turn < turns[lane]; ++turn) {
    mine[1] += __popcll(__ballot(1));
    if ((lane + turn) % 2) mine[1] += 100 * count_active();
  }
  mine[2] = count_active();
}

// Right only in lockstep: nothing but `volatile` orders the lanes.
__global__ void sum_through_volatile(const int* x, int* total) {
  __shared__ int slots[128];
  volatile int* partial = slots;
  int lane = threadIdx.x;
  partial[lane] = x[lane];
  partial[lane + warpSize] = 0;
  for (int distance = warpSize / 2; distance; distance /= 2) {
    partial[lane] = partial[lane] + partial[lane + distance];
  }
  if (lane == 0) *total = partial[0];
}

// The winner waits behind the loop for the losers, who wait for the winner, until they give up.
__global__ void take_lock_naively(int* lock, int* taken, int patience) {
  int tries = 0;
  while (atomicCAS(lock, 0, 1) != 0 && ++tries < patience) {
  }
  if (tries < patience) {
    atomicAdd(taken, 1);
    atomicExch(lock, 0);
  }
}

// The first wavefront spins until the last has run.
__global__ void wait_for_last_wavefront(volatile int* flags) {
  if (threadIdx.x == 0) {
    while (flags[0] == 0) {
    }
    flags[1] = flags[0] + 1;
  }
  if (threadIdx.x == blockDim.x - 1) flags[0] = 7;
}

__global__ void print_lanes() { printf("lane %d of %s %.1f\n", threadIdx.x, "many", 0.5); }

__global__ void write_at(int* array, long long index) { array[index] = 1; }

__global__ void give_up() { __trap(); }

__global__ void sine(const double* x, double* y, float* z) {
  y[threadIdx.x] = sin(x[threadIdx.x]);
  z[threadIdx.x] = sinf(float(x[threadIdx.x]));
}

__global__ void divide(const int* x, int* y) { y[threadIdx.x] = x[2] / x[threadIdx.x]; }
