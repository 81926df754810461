// Correct kernels that a careless checker would complain of.

// The idiom of NVIDIA's programming guide, which starts with a plain read.
__global__ void swap_loop(double* total) {
  unsigned long long* target = reinterpret_cast<unsigned long long*>(total);
  unsigned long long old = *target, assumed;
  do {
    assumed = old;
    old = atomicCAS(target, assumed, __double_as_longlong(__longlong_as_double(assumed) + 1));
  } while (old != assumed);
}

// Even bytes are updated through the word around them, and odd ones by plain stores.
__global__ void bytes_by_word(unsigned char* data) {
  unsigned char* byte = data + blockIdx.x;
  if (blockIdx.x % 2 == 1) {
    if (threadIdx.x == 0) *byte = 9;
    return;
  }
  unsigned* word = reinterpret_cast<unsigned*>(uintptr_t(byte) & ~uintptr_t(3));
  const unsigned shift = uintptr_t(byte) % 4 * 8;
  unsigned old = __atomic_load_n(word, __ATOMIC_RELAXED), assumed;
  do {
    assumed = old;
    const unsigned next = ((assumed >> shift) + 1 & 255) << shift;
    old = atomicCAS(word, assumed, (assumed & ~(255u << shift)) | next);
  } while (old != assumed);
}

// state[0] is the lock. A yield inside the critical section lets the block's other threads spin.
__global__ void locked_increment(int* state) {
  while (atomicCAS(state, 0, 1) != 0) {
  }
  __threadfence();
  const int seen = state[1];
  __nanosleep(1);
  state[1] = seen + 1;
  __threadfence();
  atomicExch(state, 0);
}

__global__ void locked_in_shared(int* out) {
  __shared__ int lock, total;
  if (threadIdx.x == 0) lock = total = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) {
  }
  __threadfence_block();
  total += 1;
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

// The last block to finish adds up what all have written.
__global__ void last_block_sums(int* partial, unsigned* finished, int* total) {
  __shared__ bool is_last;
  partial[blockIdx.x * blockDim.x + threadIdx.x] = blockIdx.x + threadIdx.x;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(finished, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  for (unsigned i = threadIdx.x; is_last && i < gridDim.x * blockDim.x; i += blockDim.x) {
    atomicAdd(total, partial[i]);
  }
}

// Every block waits for all the others.
__global__ void grid_barrier(int* arrived, int* values, int* out) {
  values[blockIdx.x] = blockIdx.x;
  __threadfence();
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < int(gridDim.x)) {
  }
  out[blockIdx.x] = values[(blockIdx.x + 1) % gridDim.x];
}

__global__ void halves_of_a_warp(int* out) {
  __shared__ int tile[32];
  tile[threadIdx.x] = threadIdx.x;
  __syncwarp(threadIdx.x < 16 ? 0xffff : 0xffff0000);
  out[threadIdx.x] = tile[threadIdx.x ^ 15];
}

struct Padded {
  char tag;
  double value;
};

__device__ __noinline__ Padded make_padded(int value) {
  Padded padded;
  padded.tag = 1;
  padded.value = value;
  return padded;
}

struct Empty {
  int value;
  __device__ Empty() {}
};

__global__ void structs_in_shared(double* out) {
  __shared__ Padded fields[32], whole[32];
  __shared__ Empty constructed[32];
  fields[threadIdx.x].tag = 1;
  fields[threadIdx.x].value = threadIdx.x;
  whole[threadIdx.x] = make_padded(threadIdx.x);
  constructed[threadIdx.x].value = threadIdx.x;
  __syncthreads();
  const Padded a = fields[31 - threadIdx.x], b = whole[31 - threadIdx.x];
  out[threadIdx.x] = a.value * a.tag + b.value + constructed[31 - threadIdx.x].value;
}

__global__ void on_the_heap(int* out) {
  int* values = new int[4];
  for (int i = 0; i < 4; ++i) atomicExch(values + i, threadIdx.x + i);
  out[threadIdx.x] = values[3];
  delete[] values;
}
