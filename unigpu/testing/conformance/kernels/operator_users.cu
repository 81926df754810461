// A library's own kernels, which call operators.
struct Tally {
  long long count;
  double total;
  int most;
  unsigned bits;
};

__global__ void deposit_tallies(Tally* bins, const int* index, const Tally* values, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) tally::apply<false>(bins[index[i]], values[i]);
}

__global__ void deposit_scaled(unsigned long long* bins, unsigned* folded, const unsigned* values) {
  scaled::apply<false>(bins[threadIdx.x % 3], values[threadIdx.x]);
  scaled::fold<false>(*folded, values[threadIdx.x]);
}

__global__ void deposit_complex(float2* total, const float2* values) {
  sum_complex64::apply<false>(*total, values[threadIdx.x]);
}

__global__ void count_bytes(int64_t* total, const uint8_t* values) {
  sum_int64_uint8::apply<false>(*total, values[threadIdx.x]);
}
