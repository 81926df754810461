// Kernels for test_findings.py. A comment marks each line that a finding names.

__global__ void three_bugs(int* flag, int* out) {
  *flag = 1;                                                        // flag
  out[blockIdx.x * 32 + threadIdx.x + 1] = 7;                       // overrun
  if (blockIdx.x == 1) atomicOr(flag + 1, 1 << (threadIdx.x + 1));  // shift
}

__global__ void same_flag(int* flag, int* out) {
  *flag = 1;  // harmless
  out[blockIdx.x * 32 + threadIdx.x] = 7;
}

__global__ void publish(int* x) {
  if (blockIdx.x == 0) {
    x[0] = 5;  // writer
  } else {
    x[1] = x[0];  // reader
  }
}

__global__ void wild(int* x) {
  x[1 << 28] = 1;  // wild
}

__global__ void endless(int* x) {
  while (atomicAdd(x, 2) != 0) {  // endless
  }
}

__global__ void race_then_trap(int* x) {
  *x = blockIdx.x;
  if (blockIdx.x == 1) __trap();
}

// Whichever thread is the writer, and so whether or not it was the first to read.
__global__ void write_after_reads(int* out, int writer) {
  __shared__ int value;
  value = 1;
  __syncthreads();
  const int seen = value;
  __syncwarp();
  for (int round = 0; round < 3; ++round) __syncwarp();
  __nanosleep(0);
  if (threadIdx.x == writer) value = 2;  // late write
  out[threadIdx.x] = seen;
}

__device__ __forceinline__ void inlined_barrier() { __syncthreads(); }
__device__ __noinline__ void called_barrier() { __syncthreads(); }

template <bool IsInlined>
__device__ __forceinline__ void barrier() {
  IsInlined ? inlined_barrier() : called_barrier();
}

template <bool IsInlined>
__global__ void two_branches(int* out, int divisor) {
  if (threadIdx.x / divisor) {
    out[threadIdx.x] = 1;
    barrier<IsInlined>();  // second branch
  } else {
    barrier<IsInlined>();  // first branch
    out[threadIdx.x] = 2;
  }
}

// A compiler may well copy this barrier into both branches.
__global__ void one_barrier_between_branches(int* out) {
  const bool is_odd = threadIdx.x % 2;
  if (is_odd) out[threadIdx.x] = 1;
  inlined_barrier();
  if (is_odd) out[threadIdx.x - 1] = 2;
}

__device__ int zeros[8], ones[8] = {1, 1, 1, 1, 1, 1, 1, 1};
__constant__ int constants[8] = {2};

__device__ __noinline__ int take(const int* from, int index) {
  return from[index];  // take
}

__global__ void read_variable(int* out, int which, int index) {
  *out = take(which == 0 ? zeros : which == 1 ? ones : constants, index);
}

__device__ void put(int* into, int index) {
  into[index] = index;  // put
}

__global__ void write_local(int* out, int index) {
  int local[4] = {};
  put(local, index);
  *out = local[index & 3];
}

__device__ unsigned retired;

__global__ void last_block_resets(int* parts, bool has_barrier) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) parts[blockIdx.x] = 1;
  __threadfence();
  if (has_barrier) __syncthreads();
  if (threadIdx.x == 0) is_last = atomicInc(&retired, gridDim.x) == gridDim.x - 1;
  __syncthreads();
  if (is_last && threadIdx.x == 0) {
    for (int i = 1; i < gridDim.x; ++i) parts[0] += parts[i];
    retired = 0;
  }
}

__global__ void highest_block_resets(unsigned* counter) {
  atomicAdd(counter, 1);
  if (blockIdx.x == gridDim.x - 1) *counter = 0;
}

template <int Bytes>
struct alignas(Bytes) Aligned {
  int value;
};

template <int Bytes>
__global__ void over_aligned(char before, Aligned<Bytes> given, int* out) {
  const int* volatile field = &given.value;
  *out = *field + before;
}

template <class T>
__global__ void copy_unwritten(const T* in, T* out, int written, int used) {
  __shared__ T first[32], second[32];
  if (threadIdx.x < written) first[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  second[31 - threadIdx.x] = first[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < used) out[threadIdx.x] = second[31 - threadIdx.x];  // use
}
