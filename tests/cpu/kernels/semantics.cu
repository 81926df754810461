// Code whose meaning on a GPU differs from what a host compiler would make of it.

template <class Real, class Integer>
__global__ void cast(const Real* __restrict__ in, Integer* __restrict__ out, int n) {
  for (int i = 0; i < n; ++i) out[i] = Integer(in[i]);
}

template <class T>
__global__ void divide(const T* dividends, const T* divisors, T* out) {
  out[2 * threadIdx.x] = dividends[threadIdx.x] / divisors[threadIdx.x];
  out[2 * threadIdx.x + 1] = dividends[threadIdx.x] % divisors[threadIdx.x];
}

__global__ void wraps(int value, int* out) { out[0] = value + 1 < value; }

__global__ void puns(int* word, float* same_word, int* out) {
  *word = 1;
  *same_word = 0.0f;
  *out = *word;
}

__global__ void leaves_shared_behind(float* out, bool writes) {
  __shared__ alignas(64) float fixed[8];
  extern __shared__ float dynamic[];
  if (writes) fixed[threadIdx.x] = dynamic[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = fixed[threadIdx.x];
  out[8 + threadIdx.x] = dynamic[threadIdx.x];
  out[16] = uintptr_t(fixed) % 64;
}

__device__ __noinline__ int through_shared(int value) {
  __shared__ int tile[100];
  tile[threadIdx.x] = value;
  __syncthreads();
  return tile[blockDim.x - 1 - threadIdx.x];
}

// Some threads exit early, and the rest keep a large frame across two barriers.
__global__ void large_frames(int* out, int n) {
  if (threadIdx.x % 3 == 1) return;
  int local[3000];
  for (int i = 0; i < n; ++i) local[i] = threadIdx.x * i;
  const int present = __syncthreads_count(1);
  out[blockIdx.x * blockDim.x + threadIdx.x] = local[n - 1 - threadIdx.x] + present;
  __syncthreads();
}

__global__ void reverses(int* out) { out[threadIdx.x] = through_shared(threadIdx.x); }

// Lanes that took a branch catch the others up before the next operation.
__global__ void reconverges(unsigned long long* out) {
  unsigned long long inside = 0;
  if (threadIdx.x % 4 == 0) {
    inside = __activemask();
  }
  out[2 * threadIdx.x] = inside;
  out[2 * threadIdx.x + 1] = __activemask();
}

// A restricted pointer says nothing of what other threads do during a barrier.
__global__ void swaps_restricted(int* __restrict__ scratch, int* __restrict out) {
  scratch[threadIdx.x] = threadIdx.x;
  __syncthreads();
  const int other = scratch[threadIdx.x ^ 1];
  __syncthreads();
  scratch[threadIdx.x] = 0;
  out[threadIdx.x] = other;
}
