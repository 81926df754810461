// Small pieces of work for the tests of streams, arrays and lifetime.

__device__ inline long long first_index() {
  return blockIdx.x * (long long)blockDim.x + threadIdx.x;
}
__device__ inline long long grid_size() { return gridDim.x * (long long)blockDim.x; }

__global__ void iota(int* out, int first, long long count) {
  for (long long i = first_index(); i < count; i += grid_size()) out[i] = first + int(i);
}

// out = 3 * out + in, so that the result shows the order of the launches.
__global__ void mix(unsigned* out, const unsigned* in, long long count) {
  for (long long i = first_index(); i < count; i += grid_size()) out[i] = 3 * out[i] + in[i];
}

__global__ void increment(int* counter) { atomicAdd(counter, 1); }

struct Pointers {
  int* out;
  const int* in;
};

__global__ void copy_first(Pointers pointers) { *pointers.out = *pointers.in; }
