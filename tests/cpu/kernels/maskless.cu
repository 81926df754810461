__device__ int sum_over(int value, int width) {
  for (int step = width / 2; step; step /= 2) value += __shfl_xor(value, step, width);
  return value;
}

// The upper lanes must wait at the second call, and not join the lower ones in the first.
__global__ void sums_twice(int* out) {
  int value = 1;
  if (threadIdx.x < 16) value = sum_over(value, 16);
  out[threadIdx.x] = sum_over(value, 32);
}
