// Thread 0 waits for a later thread of its block, by each operation that can read a flag.
__device__ int look(int* flag, int how) {
  switch (how) {
    case 0:
      return atomicCAS(flag, 0, 0);
    case 1:
      return atomicMax(flag, 0);
    case 2:
      return atomicAnd(flag, 1);
    case 3:
      return __float_as_int(atomicMax(reinterpret_cast<float*>(flag), 0.0f));
    default:
      return __ldcv(flag);
  }
}

__global__ void polls(int* flag, int how, int* seen) {
  if (threadIdx.x == 32) atomicExch(flag, 1);
  if (threadIdx.x != 0) return;
  for (int tries = 0; tries < 1000000 && !*seen; ++tries) *seen = look(flag, how);
}
